// The program that makes one request:
//
//   plugbench-download PARENT_ID URL SILENCE_SECONDS [FIRST_BYTE TOTAL_BYTES]
//
// Without the last two it asks only for the headers. It writes the bytes to standard output, the
// headers to `answer_descriptor`, and any failure to standard error. It is a program of its own so
// that libcurl is not in plugbench's workers, whose peak memory is a published result.
#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <system_error>

#include "core/base/system/files/io.hpp"
#include "core/base/system/process/child.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/text/strings.hpp"
#include "core/tools/fetch/transfer.hpp"

namespace plugbench {
namespace {

constexpr long connect_seconds = 30;
constexpr long most_redirects = 10;

struct Request {
  const char* url;
  long longest_silence_seconds;
  int64_t first_byte = 0;
  std::optional<int64_t> total_bytes;  // none for the headers alone
};

struct WrongRange : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Sink {
  uint64_t room_bytes;
  bool overflowed = false;
  int write_error = 0;
};

struct HeaderSink {
  bool stops_at_link;
  bool has_link = false;
  bool stopped = false;
};

size_t receive_header(char* bytes, size_t /*one*/, size_t count, void* self) {
  HeaderSink& sink = *static_cast<HeaderSink*>(self);
  const std::string_view line(bytes, count);
  // A large file's address may be signed for GET alone.
  sink.has_link = sink.has_link || lower_case(line).starts_with("x-linked-size:");
  sink.stopped = sink.stops_at_link && sink.has_link && trimmed(line).empty();
  return write_all(answer_descriptor, line) && !sink.stopped ? count : 0;
}

size_t receive(char* bytes, size_t /*one*/, size_t count, void* self) {
  Sink& sink = *static_cast<Sink*>(self);
  if (count > sink.room_bytes) {
    sink.overflowed = true;
    return 0;
  }
  if (!write_all(STDOUT_FILENO, {bytes, count})) {
    sink.write_error = errno;
    return 0;
  }
  sink.room_bytes -= count;
  return count;
}

void check(CURLcode code) {
  if (code != CURLE_OK) {
    throw std::runtime_error(std::string("libcurl: ") + curl_easy_strerror(code));
  }
}

// A libcurl that an install carries still names the certificates of the toolchain that it came
// from.
std::string certificates(CURL* curl) {
  // The curl program reads these variables, and the library does not.
  for (const char* name : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (std::string bundle = variable(name); !bundle.empty()) {
      return bundle;
    }
  }
  char* built_in = nullptr;
  check(curl_easy_getinfo(curl, CURLINFO_CAINFO, &built_in));
  if (built_in == nullptr || access(built_in, R_OK) == 0) {
    return "";
  }
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (access(file, R_OK) == 0) {
      return file;
    }
  }
  return "";
}

void download(const Request& request) {
  Sink sink{static_cast<uint64_t>(request.total_bytes.value_or(0) - request.first_byte)};
  HeaderSink headers{.stops_at_link = !request.total_bytes};
  std::array<char, CURL_ERROR_SIZE> reason{};
  check(curl_global_init(CURL_GLOBAL_DEFAULT));
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  check(curl ? CURLE_OK : CURLE_FAILED_INIT);
  const auto set = [&](CURLoption option, auto value) {
    check(curl_easy_setopt(curl.get(), option, value));
  };
  set(CURLOPT_URL, request.url);
  set(CURLOPT_USERAGENT, "plugbench/" PLUGBENCH_VERSION);
  set(CURLOPT_PROTOCOLS_STR, "http,https,file");
  set(CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, most_redirects);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_CONNECTTIMEOUT, connect_seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, request.longest_silence_seconds);
  set(CURLOPT_ERRORBUFFER, reason.data());
  set(CURLOPT_WRITEFUNCTION, receive);
  set(CURLOPT_WRITEDATA, &sink);
  set(CURLOPT_HEADERFUNCTION, receive_header);
  set(CURLOPT_HEADERDATA, &headers);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_NOBODY, request.total_bytes ? 0L : 1L);
  set(CURLOPT_RESUME_FROM_LARGE, curl_off_t{request.first_byte});
  // From 7.83 on, libcurl keeps this from a redirect to another scheme, host or port.
  if (const std::string token = variable(download_token_variable); !token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, token.c_str());
  }
  if (const std::string bundle = certificates(curl.get()); !bundle.empty()) {
    set(CURLOPT_CAINFO, bundle.c_str());
  }

  const CURLcode code = curl_easy_perform(curl.get());
  if (sink.overflowed) {
    throw WrongRange("it is longer than the " + std::to_string(request.total_bytes.value_or(0)) +
                     " bytes that it should have");
  }
  if (code == CURLE_RANGE_ERROR) {
    throw WrongRange("the server sends another part of it than was asked for");
  }
  if (sink.write_error != 0) {
    throw std::system_error(sink.write_error, std::generic_category(), "it cannot be stored");
  }
  long status = 0;
  check(curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status));
  if (code != CURLE_OK && (!headers.stopped || status >= 400)) {
    throw std::runtime_error(reason[0] != '\0' ? reason.data() : curl_easy_strerror(code));
  }
}

}  // namespace
}  // namespace plugbench

int main(int argc, char** argv) {
  try {
    if (argc != 4 && argc != 6) {
      throw std::runtime_error("this program is a part of `plugbench fetch`; call that");
    }
    plugbench::die_with_parent(std::stoi(argv[1]));
    plugbench::Request request{argv[2], std::stol(argv[3])};
    if (argc == 6) {
      request.first_byte = std::stoll(argv[4]);
      request.total_bytes = std::stoll(argv[5]);
    }
    plugbench::download(request);
    return 0;
  } catch (const plugbench::WrongRange& fault) {
    std::fputs(fault.what(), stderr);
    return plugbench::wrong_range_exit_code;
  } catch (const std::exception& fault) {
    std::fputs(fault.what(), stderr);
    return 1;
  }
}

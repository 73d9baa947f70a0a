// `plugbench-download PARENT_ID` makes the one request in `download_variable`. It writes the bytes
// to standard output, and answers with a Transfer.
#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <memory>
#include <system_error>

#include "core/base/formats/json.hpp"
#include "core/base/system/files/io.hpp"
#include "core/base/system/process/child.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/text/strings.hpp"
#include "core/tools/fetch/transfer.hpp"

namespace plugbench {
namespace {

constexpr long connect_seconds = 30;
constexpr long most_redirects = 10;
constexpr double day_seconds = 86400;

struct Receiver {
  const DownloadRequest& request;
  int64_t next_byte = request.first_byte;
  bool stopped_at_link = false;
  Transfer transfer;
};

// A server may repeat what it was sent. A short token is a stand-in, which any hash may hold.
std::string without_token(const std::string& text, const DownloadRequest& request) {
  return request.token.size() < 8 ? text : replaced(text, request.token, "(token)");
}

size_t receive_header(char* bytes, size_t /*one*/, size_t count, void* self) {
  Receiver& receiver = *static_cast<Receiver*>(self);
  std::map<std::string, std::string>& headers = receiver.transfer.headers;
  const std::string line = trimmed(without_token({bytes, count}, receiver.request));
  if (line.starts_with("HTTP/")) {
    // These two were about the body of a redirect.
    headers.erase("content-length");
    headers.erase("etag");
  } else if (const size_t colon = line.find(':'); colon != std::string::npos) {
    headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
  }
  // A large file's address may be signed for GET alone.
  receiver.stopped_at_link =
      line.empty() && !receiver.request.total_bytes && headers.contains("x-linked-size");
  return receiver.stopped_at_link ? 0 : count;
}

size_t receive(char* bytes, size_t /*one*/, size_t count, void* self) {
  Receiver& receiver = *static_cast<Receiver*>(self);
  Transfer& transfer = receiver.transfer;
  receiver.next_byte += static_cast<int64_t>(count);
  if (const int64_t total = receiver.request.total_bytes.value_or(0); receiver.next_byte > total) {
    transfer.wrong_range = true;
    transfer.fault =
        "it is longer than the " + std::to_string(total) + " bytes that it should have";
  } else if (!write_all(STDOUT_FILENO, {bytes, count})) {
    transfer.fault = "it cannot be stored: " + std::generic_category().message(errno);
  }
  return transfer.fault.empty() ? count : 0;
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

Transfer download(const DownloadRequest& request) {
  Receiver receiver{request};
  std::array<char, CURL_ERROR_SIZE> reason{};
  check(curl_global_init(CURL_GLOBAL_DEFAULT));
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  check(curl ? CURLE_OK : CURLE_FAILED_INIT);
  const auto set = [&](CURLoption option, auto value) {
    check(curl_easy_setopt(curl.get(), option, value));
  };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_USERAGENT, "plugbench/" PLUGBENCH_VERSION);
  set(CURLOPT_PROTOCOLS_STR, "http,https,file");
  set(CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, most_redirects);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_CONNECTTIMEOUT, connect_seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME,
      std::lround(std::clamp(request.longest_silence_seconds, 1.0, day_seconds)));
  set(CURLOPT_ERRORBUFFER, reason.data());
  set(CURLOPT_WRITEFUNCTION, receive);
  set(CURLOPT_WRITEDATA, &receiver);
  set(CURLOPT_HEADERFUNCTION, receive_header);
  set(CURLOPT_HEADERDATA, &receiver);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_NOBODY, request.total_bytes ? 0L : 1L);
  set(CURLOPT_RESUME_FROM_LARGE, curl_off_t{request.first_byte});
  // From 7.83 on, libcurl keeps this from a redirect to another scheme, host or port.
  if (!request.token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  if (const std::string bundle = certificates(curl.get()); !bundle.empty()) {
    set(CURLOPT_CAINFO, bundle.c_str());
  }

  const CURLcode code = curl_easy_perform(curl.get());
  Transfer& transfer = receiver.transfer;
  check(curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &transfer.status));
  transfer.wrong_range = transfer.wrong_range || code == CURLE_RANGE_ERROR;
  if (code != CURLE_OK && transfer.fault.empty() &&
      (!receiver.stopped_at_link || transfer.status >= 400)) {
    transfer.fault =
        without_token(reason[0] != '\0' ? reason.data() : curl_easy_strerror(code), request);
  }
  return transfer;
}

}  // namespace
}  // namespace plugbench

int main(int argc, char** argv) {
  using namespace plugbench;
  try {
    if (argc != 2 || variable(download_variable).empty()) {
      throw std::runtime_error("this program is a part of `plugbench fetch`; call that");
    }
    die_with_parent(std::stoi(argv[1]));
    const auto request = decode_message<DownloadRequest>(variable(download_variable));
    return write_all(answer_descriptor, encode_message(download(request))) ? 0 : 1;
  } catch (const std::exception& fault) {
    std::fputs(fault.what(), stderr);
    return 1;
  }
}

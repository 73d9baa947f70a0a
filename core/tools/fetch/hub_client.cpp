#include "core/tools/fetch/hub_client.hpp"

#include <algorithm>
#include <format>

#include "core/base/formats/yaml/option.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/text/number.hpp"
#include "core/base/text/refusal.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/text_file.hpp"

namespace plugbench {
namespace {

constexpr std::string_view plain_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

std::string percent_encoded(std::string_view text, const char* also_kept) {
  const std::string kept = std::string(plain_characters) + also_kept;
  std::string encoded;
  for (const char letter : text) {
    encoded += kept.find(letter) != std::string::npos
                   ? std::string(1, letter)
                   : std::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return encoded;
}

// A URL may hold a password, as in https://me:secret@host/.
std::string without_credentials(std::string url) {
  const size_t scheme_end = url.find("://");
  const size_t host = scheme_end == std::string::npos ? 0 : scheme_end + 3;
  if (const size_t at = url.rfind('@'); at != std::string::npos && at >= host) {
    url.erase(host, at + 1 - host);
  }
  return url;
}

std::string read_endpoint(const std::optional<std::string>& mirror) {
  std::string endpoint = trimmed(mirror.value_or(variable("HF_ENDPOINT")));
  if (endpoint.empty() && !mirror) {
    return "https://huggingface.co";
  }
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  if (const std::string lower = lower_case(endpoint);
      !lower.starts_with("https://") && !lower.starts_with("http://")) {
    throw Refusal(std::format("{} must be the https:// or http:// URL of a hub, not {}",
                              mirror ? "--from" : "HF_ENDPOINT",
                              in_quotes(without_credentials(endpoint))));
  }
  return endpoint;
}

std::string checked_token(const std::string& text, const std::string& source) {
  std::string token = trimmed(text);
  if (!std::ranges::all_of(token, [](char letter) { return letter > ' ' && letter <= '~'; })) {
    throw Refusal("the token in " + printable(source) +
                  " holds a space, a line break, or another character that no token has; copy it "
                  "there again");
  }
  return token;
}

std::string read_token() {
  if (parse_boolean(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")).value_or(false)) {
    return "";
  }
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (std::string token = checked_token(variable(name), name); !token.empty()) {
      return token;
    }
  }
  const std::filesystem::path file = hub_token_file();
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) {
    return "";
  }
  return checked_token(read_text_file(file, place_in({file.string()})), file.string());
}

}  // namespace

HubClient::HubClient(HubName name, const std::optional<std::string>& mirror,
                     std::filesystem::path program)
    : name_(std::move(name)),
      program_(std::move(program)),
      is_mirror_(mirror.has_value()),
      endpoint_(read_endpoint(mirror)),
      token_(is_mirror_ ? "" : read_token()) {
  const std::string file = "config.json";
  const Transfer transfer = run_downloads(program_, {request_for(file)}, Signals()).front();
  if (!transfer.fault.empty()) {
    fail(file, explain(transfer));
  }
  const std::string commit = transfer.header("x-repo-commit");
  if (commit.empty()) {
    fail(file,
         "the answer names no commit, so it is not a hub's; check HF_ENDPOINT, and any proxy or "
         "login page of this network");
  }
  if (!is_commit_id(commit) || (is_commit_id(name_.revision) && commit != name_.revision)) {
    fail(file, "the server gives the wrong commit id " + in_quotes(commit));
  }
  config_ = read_file_headers(file, transfer);
  commit_ = commit;
}

std::vector<HubFile> HubClient::find(const std::vector<std::string>& names) const {
  std::vector<DownloadRequest> requests(names.size());
  std::ranges::transform(names, requests.begin(), std::bind_front(&HubClient::request_for, this));
  const std::vector<Transfer> transfers = run_downloads(program_, requests, Signals());
  std::vector<HubFile> files;
  for (size_t i = 0; i < names.size(); ++i) {
    if (transfers[i].fault.empty()) {
      files.push_back(read_file_headers(names[i], transfers[i]));
    } else if (transfers[i].status != 404) {
      fail(names[i], explain(transfers[i]));
    }
  }
  return files;
}

Transfer HubClient::get(const HubFile& file, int64_t first_byte, int descriptor,
                        const std::function<void()>& on_tick) const {
  DownloadRequest request = request_for(file.name);
  request.total_bytes = file.bytes;
  request.first_byte = first_byte;
  return run_downloads(program_, {request}, Signals(), descriptor, on_tick).front();
}

void HubClient::fail(const std::string& file, const std::string& cause) const {
  throw std::runtime_error(std::format("cannot fetch {} of {} from {}: {}", file, name_.repository,
                                       without_credentials(endpoint_), cause));
}

std::string HubClient::explain(const Transfer& transfer) const {
  const long status = transfer.status;
  const std::string code = transfer.header("x-error-code");
  const std::string remark = transfer.header("x-error-message");
  const std::string answer = std::format("the server answered {}", status) +
                             (remark.empty() ? "" : ", " + in_quotes(remark));
  if (status == 401 || status == 403) {
    return answer +
           (code == "GatedRepo" ? "\nThe model is gated: accept its terms on its page at the hub. "
                                : "\nThe model is private or gated, or its name is mistyped. ") +
           (is_mirror_       ? "--from gets no token; name a mirror that needs one in HF_ENDPOINT."
            : token_.empty() ? "Set HF_TOKEN to a token that may read it, or run `hf auth login`."
                             : "Check that your token, from HF_TOKEN or `hf auth login`, is valid "
                               "and may read it.");
  }
  if (status == 404) {
    return answer + "\n" +
           (code == "RevisionNotFound" ? "The model has no revision " + in_quotes(name_.revision)
            : code == "EntryNotFound"  ? "The repository has no such file, so it holds no model "
                                         "that plugbench can read"
                                       : "That model, revision or file was not found; check the "
                                         "name, and for a private model HF_TOKEN") +
           ".";
  }
  if (status >= 400) {
    return answer + "\nTry again later.";
  }
  return transfer.fault +
         (status != 0 ? ""
                      : "\nCheck the network, any proxy, and HF_ENDPOINT. A model that was fetched "
                        "before runs without them.");
}

DownloadRequest HubClient::request_for(const std::string& file) const {
  return {.url = std::format("{}/{}/resolve/{}/{}", endpoint_, name_.repository,
                             percent_encoded(commit_.empty() ? name_.revision : commit_, "."),
                             percent_encoded(file, "./")),
          .token = token_,
          .longest_silence_seconds = seconds_variable("HF_HUB_DOWNLOAD_TIMEOUT", 30)};
}

// A large file lies on another server, and the hub describes it in the redirect that leads there.
HubFile HubClient::read_file_headers(const std::string& name, const Transfer& transfer) const {
  constexpr int64_t largest_bytes = int64_t{1} << 46;
  constexpr size_t longest_etag = 128;
  const auto header = [&](const char* linked, const char* own) {
    return transfer.header(transfer.headers.contains(linked) ? linked : own);
  };
  const std::string etag = header("x-linked-etag", "etag");
  HubFile file{name, replaced(etag.substr(etag.starts_with("W/") ? 2 : 0), "\"", ""),
               parse_integer(header("x-linked-size", "content-length")).value_or(-1)};
  if (file.etag.empty() || file.etag.size() > longest_etag ||
      file.etag.find_first_not_of(plain_characters) != std::string::npos) {
    fail(name, "the server gives the etag " + in_quotes(file.etag) +
                   ", which cannot name a file in the cache");
  }
  if (file.bytes < 0 || file.bytes > largest_bytes) {
    fail(name, "the server gives no size for it that a file could have");
  }
  return file;
}

}  // namespace plugbench

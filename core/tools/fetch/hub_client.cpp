#include "core/tools/fetch/hub_client.hpp"

#include <algorithm>
#include <format>

#include "core/base/system/files/io.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/text/number.hpp"
#include "core/base/text/refusal.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/text_file.hpp"

namespace plugbench {
namespace {

constexpr const char* hidden_token = "(token)";
constexpr std::string_view plain_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";

std::string percent_encoded(std::string_view text, bool keeps_slashes) {
  std::string encoded;
  for (const char letter : text) {
    const bool kept =
        plain_characters.find(letter) != std::string_view::npos || (keeps_slashes && letter == '/');
    encoded +=
        kept ? std::string(1, letter) : std::format("%{:02X}", static_cast<unsigned char>(letter));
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
  if (is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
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

// It names a file in the cache.
bool is_safe_etag(const std::string& etag) {
  constexpr size_t longest = 128;
  return !etag.empty() && etag.size() <= longest &&
         etag.find_first_not_of(plain_characters) == std::string::npos &&
         etag.find('.') == std::string::npos;
}

}  // namespace

bool is_switched_on(const char* variable_name) {
  const std::string value = lower_case(variable(variable_name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

HubClient::HubClient(HubName name, const std::optional<std::string>& mirror,
                     const std::filesystem::path& program)
    : name_(std::move(name)),
      is_mirror_(mirror.has_value()),
      endpoint_(read_endpoint(mirror)),
      token_(is_mirror_ ? "" : read_token()),
      downloader_(program, token_, seconds_variable("HF_HUB_DOWNLOAD_TIMEOUT", 30)) {
  const std::string file = "config.json";
  const Transfer transfer = downloader_.head({url_of(file)}).front();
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
    fail(file, "the server gives the wrong commit id " + quoted_without_token(commit));
  }
  config_ = read_file_headers(file, transfer);
  commit_ = commit;
}

std::vector<HubFile> HubClient::find(const std::vector<std::string>& names) const {
  std::vector<std::string> urls(names.size());
  std::ranges::transform(names, urls.begin(),
                         [this](const std::string& name) { return url_of(name); });
  const std::vector<Transfer> transfers = downloader_.head(urls);
  std::vector<HubFile> files;
  for (size_t i = 0; i < names.size(); ++i) {
    if (transfers[i].fault.empty()) {
      files.push_back(read_file_headers(names[i], transfers[i]));
    } else if (transfers[i].status() != 404) {
      fail(names[i], explain(transfers[i]));
    }
  }
  return files;
}

Transfer HubClient::get(const HubFile& file, int64_t first_byte, int descriptor,
                        const std::function<void()>& on_tick) const {
  return downloader_.get(url_of(file.name), first_byte, file.bytes, descriptor, Signals(), on_tick);
}

void HubClient::fail(const std::string& file, const std::string& cause) const {
  const std::string message = std::format("cannot fetch {} of {} from {}: {}", file,
                                          name_.repository, without_credentials(endpoint_), cause);
  // A server may repeat what it was sent.
  throw std::runtime_error(token_.empty() ? message : replaced(message, token_, hidden_token));
}

std::string HubClient::explain(const Transfer& transfer) const {
  const int status = transfer.status();
  const std::string code = transfer.header("x-error-code");
  const std::string remark = transfer.header("x-error-message");
  const std::string answer = std::format("the server answered {}", status) +
                             (remark.empty() ? "" : ", " + quoted_without_token(remark));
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

std::string HubClient::url_of(const std::string& file) const {
  return std::format("{}/{}/resolve/{}/{}", endpoint_, name_.repository,
                     percent_encoded(commit_.empty() ? name_.revision : commit_, false),
                     percent_encoded(file, true));
}

// A large file lies on another server, and the hub describes it in the redirect that leads there.
HubFile HubClient::read_file_headers(const std::string& name, const Transfer& transfer) const {
  constexpr int64_t largest_bytes = int64_t{1} << 46;
  const auto header = [&](const char* linked, const char* own) {
    const std::string value = transfer.header(linked);
    return !value.empty() || transfer.status() != 200
               ? value
               : Transfer{{transfer.responses.back()}}.header(own);
  };
  const std::string etag = header("x-linked-etag", "etag");
  HubFile file{name, replaced(etag.substr(etag.starts_with("W/") ? 2 : 0), "\"", ""),
               parse_integer(header("x-linked-size", "content-length")).value_or(-1)};
  if (!is_safe_etag(file.etag)) {
    fail(name, "the server gives the etag " + quoted_without_token(file.etag) +
                   ", which cannot name a file in the cache");
  }
  if (file.bytes < 0 || file.bytes > largest_bytes) {
    fail(name, "the server gives no size for it that a file could have");
  }
  return file;
}

// Quoting may cut a text short, and the part of a token would no longer be found.
std::string HubClient::quoted_without_token(const std::string& text) const {
  return in_quotes(token_.empty() ? text : replaced(text, token_, hidden_token));
}

}  // namespace plugbench

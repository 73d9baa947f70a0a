#include "core/base/formats/hub_cache.hpp"

#include <pwd.h>

#include <algorithm>

#include "core/base/system/files/io.hpp"
#include "core/base/system/process/environment.hpp"
#include "core/base/text/refusal.hpp"
#include "core/base/text/strings.hpp"

namespace plugbench {
namespace {

constexpr size_t commit_id_digits = 40;
constexpr std::string_view word_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// Whether it has from 1 to `longest` characters, each of a word or among `others`.
bool is_spelt_with(std::string_view text, const char* others, size_t longest) {
  return !text.empty() && text.size() <= longest &&
         text.find_first_not_of(std::string(word_characters) + others) == std::string_view::npos;
}

// An owner, or a model's own name. "--" stands for the slash in a folder's name.
bool is_hub_word(std::string_view word) {
  return is_spelt_with(word, "-.", 96) && word.find_first_of("-.") != 0 &&
         word.find_last_of("-.") != word.size() - 1 && word.find("--") == std::string_view::npos &&
         word.find("..") == std::string_view::npos;
}

bool is_repository_id(std::string_view text) {
  const size_t slash = text.find('/');
  return !text.ends_with(".git") && is_hub_word(text.substr(0, slash)) &&
         (slash == std::string_view::npos || is_hub_word(text.substr(slash + 1)));
}

// A branch, a tag or a commit, as in "refs/pr/3". It names a file below `refs`.
bool is_revision(const std::string& text) {
  const std::string enclosed = "/" + text + "/";
  return is_spelt_with(text, "-.+/", 200) && enclosed.find("//") == std::string::npos &&
         enclosed.find("/.") == std::string::npos;
}

std::string home_folder() {
  if (std::string home = variable("HOME"); !home.empty()) {
    return home;
  }
  const passwd* account = getpwuid(getuid());
  if (account == nullptr) {
    throw Refusal("cannot find the Hugging Face cache with no home folder; set HF_HOME");
  }
  return account->pw_dir;
}

// As Python expands a path: a leading `~`, then $NAME and ${NAME}, which stay if they are not set.
std::filesystem::path expanded_like_python(std::string text) {
  if (text == "~" || text.starts_with("~/")) {
    text.replace(0, 1, home_folder());
  }
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
    const bool braced = text[at + 1] == '{';
    const size_t first = at + (braced ? 2 : 1);
    const size_t last = std::min(text.find_first_not_of(word_characters, first), text.size());
    const char* value = std::getenv(text.substr(first, last - first).c_str());
    if (value == nullptr || (braced && text[last] != '}')) {
      ++at;
      continue;
    }
    text.replace(at, last + (braced ? 1 : 0) - at, value);
    at += std::string_view(value).size();
  }
  return std::filesystem::absolute(text);
}

// `child` in the folder that HF_HOME names, unless one of `variables` says where it is.
std::filesystem::path hub_path(std::initializer_list<const char*> variables, const char* child) {
  for (const char* name : variables) {
    if (const std::string value = variable(name); !value.empty()) {
      return expanded_like_python(value);
    }
  }
  if (const std::string home = variable("HF_HOME"); !home.empty()) {
    return expanded_like_python(home) / child;
  }
  const std::string caches = variable("XDG_CACHE_HOME");
  return expanded_like_python(caches.empty() ? "~/.cache" : caches) / "huggingface" / child;
}

}  // namespace

std::optional<HubName> parse_hub_name(const std::string& text) {
  const size_t at = text.find('@');
  HubName name{text.substr(0, at)};
  if (at != std::string::npos) {
    name.revision = text.substr(at + 1);
  }
  const bool valid = is_repository_id(name.repository) && is_revision(name.revision);
  return valid ? std::optional(name) : std::nullopt;
}

bool is_commit_id(const std::string& text) {
  return text.size() == commit_id_digits &&
         text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::filesystem::path hub_token_file() {
  return hub_path({"HF_TOKEN_PATH"}, "token");
}

std::filesystem::path hub_repository_folder(const HubName& name) {
  return hub_path({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, "hub") /
         ("models--" + replaced(name.repository, "/", "--"));
}

std::optional<std::filesystem::path> find_hub_snapshot(const HubName& name) {
  const std::filesystem::path folder = hub_repository_folder(name);
  const std::string commit =
      is_commit_id(name.revision)
          ? name.revision
          : trimmed(read_if_present(folder / "refs" / name.revision, 2 * commit_id_digits));
  const std::filesystem::path snapshot = folder / "snapshots" / commit;
  std::error_code ignored;
  const bool found = is_commit_id(commit) && std::filesystem::is_directory(snapshot, ignored);
  return found ? std::optional(snapshot) : std::nullopt;
}

std::filesystem::path path_or_hub_snapshot(const std::string& value) {
  if (value.starts_with('/')) {
    return value;
  }
  const std::optional<HubName> name = parse_hub_name(value);
  return name ? find_hub_snapshot(*name).value_or("") : "";
}

}  // namespace plugbench

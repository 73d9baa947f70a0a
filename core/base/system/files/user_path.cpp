#include "core/base/system/files/user_path.hpp"

#include <algorithm>

#include "core/base/system/process/environment.hpp"

namespace plugbench {
namespace {

constexpr size_t longest_path_bytes = 4096;

std::string required_variable(const std::string& name, const std::string& text,
                              const Place& place) {
  std::string value = variable(name.c_str());
  // An empty one would quietly turn ${DATA}/mnist into /mnist.
  if (value.empty()) {
    refuse(place, in_quotes(text) + " needs the environment variable " + in_quotes(name) +
                      ", which is not set; set it, or write the path out");
  }
  return value;
}

bool starts_at_home(const std::string& text) {
  return text == "~" || text.starts_with("~/");
}

}  // namespace

// Only the file system knows where `link/..` leads.
std::filesystem::path tidied(const std::filesystem::path& path) {
  if (std::find(path.begin(), path.end(), "..") == path.end()) {
    return path.lexically_normal();
  }
  std::error_code error;
  std::filesystem::path real = std::filesystem::weakly_canonical(path, error);
  return error ? path : real;
}

std::string expand_variables(const std::string& text, const Place& place) {
  std::string expanded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.compare(i, 2, "${") != 0) {
      expanded += text[i];
    } else if (const size_t end = text.find('}', i); end != std::string::npos) {
      expanded += required_variable(text.substr(i + 2, end - i - 2), text, place);
      i = end;
    } else {
      refuse(place, in_quotes(text) + " has a '${' with no '}'");
    }
    if (expanded.size() > longest_path_bytes) {
      refuse(place, in_quotes(text) + " is longer than the 4096 bytes that a path may have");
    }
  }
  if (!is_utf8(expanded)) {
    refuse(place, in_quotes(expanded) + " is not valid UTF-8, so results cannot record it");
  }
  return expanded;
}

std::filesystem::path resolve_path(const std::string& text, const Place& place) {
  const std::string expanded =
      expand_variables(starts_at_home(text) ? "${HOME}" + text.substr(1) : text, place);
  std::error_code error;
  std::filesystem::path path =
      tidied(std::filesystem::absolute(place.source->folder / expanded, error));
  if (error) {
    refuse(place,
           "cannot find " + in_quotes(text) + " from the current folder: " + error.message());
  }
  if (!is_utf8(path.native())) {
    refuse(place, in_quotes(path.native()) + " is not valid UTF-8, so results cannot record it");
  }
  return path;
}

std::string with_variables_kept(const std::string& text, const Place& place) {
  if (starts_at_home(text)) {
    return expand_variables("${HOME}", place) + text.substr(1);
  }
  return expand_variables(text, place).starts_with('/')
             ? text
             : (resolve_path(".", place) / text).string();
}

std::filesystem::path xdg_path(const char* name, const char* under_home, const char* child) {
  if (const std::filesystem::path folder = variable(name); folder.is_absolute()) {
    return folder / child;
  }
  const std::filesystem::path home = variable("HOME");
  return home.is_absolute() ? home / under_home / child : std::filesystem::path();
}

}  // namespace plugbench

#include "core/cli/scaffold.hpp"

#include <sys/stat.h>

#include <map>
#include <system_error>

#include "core/cli/bundle.hpp"
#include "core/experiment/experiment.hpp"
#include "core/experiment/printable.hpp"
#include "core/process/files.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;
using Texts = std::map<std::string, std::string>;

// For a place between double quotes.
std::string cmake_escaped(const std::string& text) {
  std::string escaped;
  for (const char letter : text) {
    const bool special = letter == '\\' || letter == '"' || letter == '$' || letter == ';';
    escaped.append(special ? "\\" : "").push_back(letter);
  }
  return escaped;
}

std::string filled_template(const fs::path& file, const Texts& values) {
  std::string text = read_if_present(file);
  if (text.empty()) {
    throw std::runtime_error("the template " + printable(file.string()) +
                             " cannot be read; install plugbench again");
  }
  for (const auto& [mark, value] : values) {
    for (size_t at = text.find(mark); at != std::string::npos; at = text.find(mark, at)) {
      text.replace(at, mark.size(), value);
      at += value.size();
    }
  }
  return text;
}

// A plugin is refused in a folder that anyone can write to, whatever the umask says.
void make_folder(const fs::path& folder) {
  if (mkdir(folder.c_str(), S_IRWXU | S_IRWXG | S_IROTH | S_IXOTH) == 0) {
    return;
  }
  if (errno == EEXIST) {
    throw Refusal(in_quotes(folder.string()) + " already exists; move it, or choose another name");
  }
  throw std::system_error(errno, std::generic_category(), "cannot make " + folder.string());
}

}  // namespace

void write_scaffold(const std::string& kind, const std::string& name) {
  const Texts values{{"@KIND@", kind},
                     {"@NAME@", name},
                     {"@PREFIX@", cmake_escaped(install_prefix().string())},
                     {"@VERSION@", PLUGBENCH_VERSION}};
  const auto filled = [&](const std::string& file) {
    return filled_template(bundled_folder("sdk/templates") / file, values);
  };
  const Texts files{{".gitignore", filled("project/gitignore")},
                    {"CMakeLists.txt", filled("project/CMakeLists.txt")},
                    {"README.md", filled("project/README.md")},
                    {"experiment.yaml", filled(kind + "/experiment.yaml")},
                    {name + ".cpp", filled(kind + "/plugin.cpp")}};

  const fs::path folder = name;
  make_folder(folder);
  try {
    for (const auto& [file, text] : files) {
      replace_file(folder / file, text, Durability::process_crash);
    }
  } catch (const std::exception&) {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
    throw;
  }
}

}  // namespace plugbench

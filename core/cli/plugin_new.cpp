#include <plugbench/abi/plugin.h>

#include <algorithm>
#include <array>
#include <format>
#include <sstream>

#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"
#include "core/cli/scaffold.hpp"
#include "core/experiment/printable.hpp"
#include "core/experiment/suggestion.hpp"
#include "core/process/variable.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

void check_kind(const std::string& kind) {
  const std::vector<std::string> kinds{PB_KIND_MODEL, PB_KIND_DATASET, PB_KIND_OPTIMIZER};
  if (std::ranges::find(kinds, kind) == kinds.end()) {
    throw Refusal("unknown kind " + in_quotes(kind) + suggestion(kind, kinds));
  }
}

// The name becomes a folder, a CMake target and a YAML value, but never a C++ identifier.
void check_name(const std::string& name) {
  constexpr size_t most_letters = 64;
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  if (name.empty() || name.size() > most_letters || !std::ranges::all_of(name, allowed) ||
      std::isalpha(static_cast<unsigned char>(name.front())) == 0) {
    throw Refusal(std::format(
        "{} cannot be a plugin's name, which starts with a letter and has up to {} letters, "
        "digits, '_' and '-'. Its folder is made in the current one.",
        in_quotes(name), most_letters));
  }
  constexpr auto reserved = std::to_array<std::string_view>(
      {"all", "clean", "depend", "help", "install", "preinstall", "edit_cache", "rebuild_cache",
       "default_target", "cmake_force", "cmake_check_build_system", "cmakefiles", "makefile",
       "null", "true", "false"});
  if (std::ranges::find(reserved, lower_case(name)) != reserved.end()) {
    throw Refusal(in_quotes(name) + " has a meaning of its own in CMake or YAML; choose another");
  }
}

// The new component would hide a bundled one, or be mistaken for it.
void check_not_bundled(const std::string& name, Search search) {
  std::erase_if(search.folders,
                [](const SearchFolder& folder) { return folder.origin != "bundled"; });
  for (const ComponentInfo& component : discover(search).components) {
    if (component.name == name) {
      throw Refusal(std::format("there is already a bundled {}; choose another name, such as my_{}",
                                title_of(component.kind, name), name));
    }
  }
}

// What starts this program from a shell.
std::string command_for(const fs::path& program) {
  std::istringstream folders(variable("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::error_code absent;
    if (const fs::path found = fs::canonical(fs::path(folder) / "plugbench", absent); !absent) {
      if (found == program) {
        return "plugbench";
      }
      break;
    }
  }
  std::string text;
  for (const char letter : program.string()) {
    const bool special =
        std::string_view(" !\"#$&'()*;<>?[\\]`{|}").find(letter) != std::string_view::npos;
    text.append(special ? "\\" : "").push_back(letter);
  }
  return printable(text);
}

}  // namespace

int plugin_new_command(const Arguments& arguments, const Search& search) {
  const std::string& kind = arguments.operands.at(0);
  const std::string& name = arguments.operands.at(1);
  check_kind(kind);
  check_name(name);
  check_not_bundled(name, search);
  write_scaffold(kind, name);
  print_result(
      std::format("Wrote the {0} {1}/{1}.cpp, and its project. To build, check and run it:\n\n"
                  "  cmake -S {1} -B {1}/build && cmake --build {1}/build\n"
                  "  {2} plugin check {1}/build/{1}.so\n"
                  "  {2} run {1}/experiment.yaml --plugin-dir {1}/build\n",
                  kind, name, command_for(search.program)));
  return 0;
}

}  // namespace plugbench

#include "core/cli/bundled_config.hpp"

#include <algorithm>
#include <vector>

#include "core/cli/bundle.hpp"
#include "core/cli/console.hpp"
#include "core/experiment/experiment.hpp"
#include "core/experiment/printable.hpp"
#include "core/experiment/suggestion.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> configs_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent)) {
    if (entry.path().extension() == ".yaml") {
      names.push_back(entry.path().stem().string());
    }
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

fs::path file_or_bundled_config(const std::string& operand) {
  fs::path given = operand;
  std::error_code ignored;
  const fs::file_type type = fs::symlink_status(given, ignored).type();
  // A folder may be called after the config whose results it holds.
  if (type != fs::file_type::not_found && !fs::is_directory(given, ignored)) {
    return given;
  }
  const fs::path folder = bundled_folder("configs");
  const std::vector<std::string> names = configs_in(folder);
  if (std::ranges::binary_search(names, operand)) {
    fs::path file = fs::canonical(folder / (operand + ".yaml"));
    print_message("Using the bundled config " + printable(file.string()) + "\n");
    return file;
  }
  if (type != fs::file_type::not_found || names.empty()) {
    return given;
  }
  if (const std::string stem = given.stem().string(); std::ranges::binary_search(names, stem)) {
    throw Refusal(printable(operand) + ": there is no such file; for the bundled config, give " +
                  in_quotes(stem));
  }
  if (given.has_parent_path() || given.has_extension()) {
    return given;
  }
  const std::optional<std::string> near = nearest(operand, names);
  throw Refusal(in_quotes(operand) + " is neither a file nor a bundled config" +
                (near ? "; did you mean " + in_quotes(*near) + "?" : "") +
                "\nThe bundled configs are " + printable(joined(names)) + ".");
}

}  // namespace plugbench

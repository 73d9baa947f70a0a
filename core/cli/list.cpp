#include <plugbench/abi/plugin.h>

#include <algorithm>
#include <array>

#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"
#include "core/registry/absent_library.hpp"
#include "core/registry/plugin_json.hpp"

namespace plugbench {
namespace {

// Grouped by folder, so that each line has room for a summary.
std::string components_text(const Registry& registry) {
  std::vector<std::filesystem::path> folders;
  std::map<std::filesystem::path, std::vector<Row>> rows;
  for (const ComponentInfo& component : registry.components) {
    const std::filesystem::path folder = component.file.parent_path();
    if (!rows.contains(folder)) {
      folders.push_back(folder);
    }
    rows[folder].push_back(
        {component.kind, component.name, component.file.filename().string(), component.summary});
  }
  const auto rank = [](const Row& row) {
    constexpr std::array<std::string_view, 3> kinds{PB_KIND_MODEL, PB_KIND_DATASET,
                                                    PB_KIND_OPTIMIZER};
    return std::pair(std::ranges::find(kinds, row[0]) - kinds.begin(), row);
  };
  std::string text;
  for (const std::filesystem::path& folder : folders) {
    std::ranges::sort(rows[folder], {}, rank);
    text += (text.empty() ? "" : "\n") + paragraph("In ", folder.string());
    text += table_text({{"kind"}, {"name"}, {"file"}, {"summary"}}, rows[folder], 2);
  }
  return text.empty() ? "No components were found.\n" : text;
}

}  // namespace

std::string registry_problems(const Registry& registry) {
  std::string broken;
  std::string unused;
  for (const PluginFile& plugin : registry.files) {
    if (const std::string need = absent_library(plugin); !need.empty()) {
      unused += paragraph("  ", plugin.path.filename().string() + " " + need);
    } else if (!plugin.broken.empty()) {
      broken += paragraph("  " + plugin.path.string() + ": ", plugin.broken);
    }
  }
  std::string notes;
  for (const auto& [title, clash] : registry.clashes) {
    notes += paragraph("  ", clash);
  }
  for (const std::string& note : registry.notes) {
    notes += paragraph("  ", note);
  }
  return (unused.empty() ? "" : "\nNot in use on this machine\n" + unused) +
         (broken.empty() ? "" : "\nThese plugin files are broken\n" + broken) +
         (notes.empty() ? "" : "\nNotes\n" + notes);
}

int list_command(const Arguments& arguments, const Search& search) {
  const Registry registry = discover(search);
  print_result(arguments.json ? registry_json(registry)
                              : components_text(registry) + registry_problems(registry));
  return 0;
}

}  // namespace plugbench

#include "core/tools/listing/listing.hpp"

#include <plugbench/abi/plugin.h>

#include <algorithm>
#include <array>
#include <plugbench/tensor.hpp>

#include "core/base/text/strings.hpp"
#include "core/base/text/suggestion.hpp"
#include "core/base/text/terminal.hpp"
#include "core/base/text/units.hpp"
#include "core/host/experiment_schema/case.hpp"

namespace plugbench {
namespace {

std::string option_type_name(int32_t type) {
  constexpr std::array names{"boolean", "integer",          "real",         "text",
                             "path",    "list of integers", "list of reals"};
  return names.at(static_cast<size_t>(type - PB_VALUE_BOOLEAN));
}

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
        {component.kind, component.name,
         trimmed(component.summary + " (" + component.file.filename().string() + ")")});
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
    text += table_text({{"kind"}, {"name"}, {"summary (file)"}}, rows[folder], 2);
  }
  return text.empty() ? "No components were found.\n" : text;
}

std::string allowed_text(const OptionSchema& option) {
  const auto has = [&](uint32_t flag) { return (option.flags & flag) != 0; };
  std::vector<std::string> limits;
  if (has(PB_OPTION_HAS_MINIMUM)) {
    limits.push_back((has(PB_OPTION_EXCLUDES_MINIMUM) ? "above " : "at least ") +
                     exact_text(option.minimum));
  }
  if (has(PB_OPTION_HAS_MAXIMUM)) {
    limits.push_back((has(PB_OPTION_EXCLUDES_MAXIMUM) ? "below " : "at most ") +
                     exact_text(option.maximum));
  }
  if (!option.choices.empty()) {
    return "one of " + joined(option.choices);
  }
  const bool or_name = option.type == PB_VALUE_PATH && has(PB_OPTION_PATH_OR_NAME);
  limits.insert(limits.begin(), or_name ? "path or name" : option_type_name(option.type));
  return joined(limits);
}

std::string options_text(const ComponentInfo& component) {
  if (component.options.empty()) {
    return "It has no options.\n";
  }
  std::vector<Row> rows;
  for (const OptionSchema& option : component.options) {
    std::string values = allowed_text(option);
    if ((option.flags & PB_OPTION_REQUIRED) != 0) {
      values += "; required";
    } else if (option.default_value) {
      values += "; default " + *option.default_value;
    }
    rows.push_back({option.name, values});
    if (!option.help.empty()) {
      rows.push_back({"", option.help});
    }
  }
  return "Options\n" + table_text({{}, {}}, rows, 2);
}

std::string component_text(const ComponentInfo& component, const PluginFile& plugin) {
  std::vector<Row> facts{{"file", plugin.path.string()},
                         {"plugin", plugin.name + " " + plugin.version},
                         {"sha256", plugin.sha256},
                         {"interfaces", joined(component.interfaces)}};
  if (!component.usual_shape.empty()) {
    facts.push_back({"usual input", pb::to_string(component.usual_shape)});
  }
  if (component.usual_classes != 0) {
    facts.push_back({"classes", "usually " + count_text(component.usual_classes)});
  }
  if (!component.defaults.empty()) {
    facts.push_back({"defaults", component.defaults});
  }
  for (const Download& file : component.downloads.files) {
    facts.push_back({"download", file.name + ", " + bytes_text(file.bytes)});
  }
  if (!component.downloads.files.empty()) {
    facts.push_back({"from", component.downloads.address});
  }
  return wrapped(title_of(component.kind, component.name) + ": ", component.summary, 4) +
         table_text({{}, {}}, facts, 2) + "\n" + options_text(component);
}

Json option_json(const OptionSchema& option) {
  const auto bound = [&](uint32_t flag, double value) {
    return (option.flags & flag) != 0 ? Json(value) : Json();
  };
  Json json;
  json["name"] = option.name;
  json["help"] = option.help;
  json["type"] = option_type_name(option.type);
  json["required"] = (option.flags & PB_OPTION_REQUIRED) != 0;
  json["default"] = pack(option.default_value);
  json["minimum"] = bound(PB_OPTION_HAS_MINIMUM, option.minimum);
  json["maximum"] = bound(PB_OPTION_HAS_MAXIMUM, option.maximum);
  json["choices"] = option.choices;
  json["type_code"] = option.type;
  json["flags"] = option.flags;
  return json;
}

Json options_json(std::span<const OptionSchema> options) {
  Json json = Json::array();
  for (const OptionSchema& option : options) {
    json.push_back(option_json(option));
  }
  return json;
}

Json component_json(const ComponentInfo& component) {
  Json json;
  json["kind"] = component.kind;
  json["name"] = component.name;
  json["summary"] = component.summary;
  json["file"] = component.file.string();
  json["interfaces"] = component.interfaces;
  json["defaults"] = component.defaults;
  json["usual_shape"] = component.usual_shape;
  json["usual_classes"] = component.usual_classes;
  json["downloads"] = component.downloads.files.empty() ? Json() : pack(component.downloads);
  json["options"] = options_json(component.options);
  return json;
}

}  // namespace

std::string listing_text(const Registry& registry) {
  return components_text(registry) + problems_text(registry);
}

std::string problems_text(const Registry& registry) {
  std::string broken;
  std::string unused;
  for (const PluginFile& plugin : registry.files) {
    if (const std::string need = absent_library(plugin); !need.empty()) {
      unused += wrapped("  ", plugin.path.filename().string() + " " + need, 4);
    } else if (!plugin.broken.empty()) {
      broken += paragraph("  ", plugin.path.string()) + wrapped("    ", plugin.broken, 4);
    }
  }
  std::string notes;
  for (const auto& [title, clash] : registry.clashes) {
    notes += wrapped("  ", clash, 4);
  }
  for (const std::string& note : registry.notes) {
    notes += wrapped("  ", note, 4);
  }
  return (unused.empty() ? "" : "\nNot in use on this machine\n" + unused) +
         (broken.empty() ? "" : "\nThese plugin files are broken\n" + broken) +
         (notes.empty() ? "" : "\nNotes\n" + notes);
}

std::string listing_json(const Registry& registry) {
  Json json{{"components", Json::array()}, {"plugins", Json::array()}};
  for (const ComponentInfo& component : registry.components) {
    json["components"].push_back(component_json(component));
  }
  for (const PluginFile& plugin : registry.files) {
    if (plugin.broken.empty()) {
      json["plugins"].push_back({{"name", plugin.name},
                                 {"version", plugin.version},
                                 {"sha256", plugin.sha256},
                                 {"file", plugin.path.string()}});
    }
  }
  json.update(problems_json(registry));
  json["keys"] = options_json(host_keys());
  return terminal_json(json);
}

Json problems_json(const Registry& registry) {
  Json json{{"broken", Json::array()}, {"unavailable", Json::array()}, {"clashes", Json::array()}};
  for (const PluginFile& plugin : registry.files) {
    if (!plugin.broken.empty()) {
      json[absent_library(plugin).empty() ? "broken" : "unavailable"].push_back(
          {{"reason", plugin.broken}, {"file", plugin.path.string()}});
    }
  }
  for (const auto& [title, clash] : registry.clashes) {
    json["clashes"].push_back(clash);
  }
  json["notes"] = registry.notes;
  return json;
}

std::string terminal_json(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

std::string description_text(const Registry& registry, const std::string& name) {
  std::string text;
  std::vector<std::string> names;
  for (const ComponentInfo& component : registry.components) {
    names.push_back(component.name);
    if (component.name == name) {
      text += (text.empty() ? "" : "\n") + component_text(component, registry.file(component.file));
    }
  }
  if (text.empty()) {
    throw Refusal("unknown component " + in_quotes(name) + suggestion(name, names) +
                  "\nSee `plugbench list`." + registry.broken_hint());
  }
  return text;
}

}  // namespace plugbench

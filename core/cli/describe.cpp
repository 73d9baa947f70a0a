#include <plugbench/tensor.hpp>

#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"
#include "core/experiment/printable.hpp"
#include "core/experiment/suggestion.hpp"
#include "core/registry/plugin_json.hpp"
#include "core/report/units.hpp"

namespace plugbench {
namespace {

std::string joined(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) {
    text.append(text.empty() ? "" : ", ").append(word);
  }
  return text;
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
  limits.insert(limits.begin(), option_type_name(option.type));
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
    facts.push_back({"usual classes", count_text(component.usual_classes)});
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
  return paragraph(title_of(component.kind, component.name) + ": ", component.summary) +
         table_text({{}, {}}, facts, 2) + "\n" + options_text(component);
}

}  // namespace

int describe_command(const Arguments& arguments, const Search& search) {
  const Registry registry = discover(search);
  std::string text;
  std::vector<std::string> names;
  for (const ComponentInfo& component : registry.components) {
    names.push_back(component.name);
    if (component.name == arguments.operand) {
      text += (text.empty() ? "" : "\n") + component_text(component, registry.file(component.file));
    }
  }
  if (text.empty()) {
    throw Refusal("unknown component " + in_quotes(arguments.operand) +
                  suggestion(arguments.operand, names) + "\nSee `plugbench list`." +
                  registry.broken_hint());
  }
  print_result(text);
  return 0;
}

}  // namespace plugbench

#include "core/registry/plugin_json.hpp"

#include <plugbench/abi/options.h>

#include <array>
#include <nlohmann/json.hpp>

#include "core/registry/absent_library.hpp"

namespace plugbench {
namespace {

using Json = nlohmann::ordered_json;

// `flags` and `type_code` repeat what the readable keys say, for decode_plugin.
Json option_json(const OptionSchema& option) {
  const auto bound = [&](uint32_t flag, double value) {
    return (option.flags & flag) != 0 ? Json(value) : Json();
  };
  Json json;
  json["name"] = option.name;
  json["help"] = option.help;
  json["type"] = option_type_name(option.type);
  json["required"] = (option.flags & PB_OPTION_REQUIRED) != 0;
  json["default"] = option.default_value ? Json(*option.default_value) : Json();
  json["minimum"] = bound(PB_OPTION_HAS_MINIMUM, option.minimum);
  json["maximum"] = bound(PB_OPTION_HAS_MAXIMUM, option.maximum);
  json["choices"] = option.choices;
  json["type_code"] = option.type;
  json["flags"] = option.flags;
  return json;
}

OptionSchema option_from(const Json& json) {
  OptionSchema option;
  json.at("name").get_to(option.name);
  json.at("help").get_to(option.help);
  json.at("type_code").get_to(option.type);
  json.at("flags").get_to(option.flags);
  if (!json.at("default").is_null()) {
    option.default_value = json.at("default").get<std::string>();
  }
  option.minimum = json.at("minimum").is_null() ? 0 : json.at("minimum").get<double>();
  option.maximum = json.at("maximum").is_null() ? 0 : json.at("maximum").get<double>();
  json.at("choices").get_to(option.choices);
  return option;
}

Json downloads_json(const Downloads& downloads) {
  Json json;
  for (const Download& file : downloads.files) {
    json["address"] = downloads.address;
    json["files"].push_back({{"name", file.name}, {"bytes", file.bytes}, {"sha256", file.sha256}});
  }
  return json;
}

Downloads downloads_from(const Json& json) {
  Downloads downloads;
  if (!json.is_null()) {
    json.at("address").get_to(downloads.address);
    for (const Json& file : json.at("files")) {
      downloads.files.push_back({file.at("name").get<std::string>(),
                                 file.at("bytes").get<int64_t>(),
                                 file.at("sha256").get<std::string>()});
    }
  }
  return downloads;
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
  json["downloads"] = downloads_json(component.downloads);
  json["options"] = Json::array();
  for (const OptionSchema& option : component.options) {
    json["options"].push_back(option_json(option));
  }
  return json;
}

ComponentInfo component_from(const Json& json) {
  ComponentInfo component;
  json.at("kind").get_to(component.kind);
  json.at("name").get_to(component.name);
  json.at("summary").get_to(component.summary);
  json.at("interfaces").get_to(component.interfaces);
  json.at("defaults").get_to(component.defaults);
  json.at("usual_shape").get_to(component.usual_shape);
  json.at("usual_classes").get_to(component.usual_classes);
  component.downloads = downloads_from(json.at("downloads"));
  for (const Json& option : json.at("options")) {
    component.options.push_back(option_from(option));
  }
  return component;
}

Json components_json(const std::vector<ComponentInfo>& components) {
  Json json = Json::array();
  for (const ComponentInfo& component : components) {
    json.push_back(component_json(component));
  }
  return json;
}

Json identity_json(const PluginFile& plugin) {
  Json json;
  json["name"] = plugin.name;
  json["version"] = plugin.version;
  json["sha256"] = plugin.sha256;
  return json;
}

}  // namespace

std::string encode_plugin(const PluginFile& plugin) {
  Json json = identity_json(plugin);
  json["broken"] = plugin.broken;
  json["components"] = components_json(plugin.components);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

PluginFile decode_plugin(const std::string& text) {
  const Json json = Json::parse(text);
  PluginFile plugin;
  json.at("name").get_to(plugin.name);
  json.at("version").get_to(plugin.version);
  json.at("sha256").get_to(plugin.sha256);
  json.at("broken").get_to(plugin.broken);
  for (const Json& component : json.at("components")) {
    plugin.components.push_back(component_from(component));
  }
  return plugin;
}

std::string registry_json(const Registry& registry) {
  Json json;
  json["components"] = components_json(registry.components);
  json["plugins"] = Json::array();
  json["broken"] = Json::array();
  json["unavailable"] = Json::array();
  for (const PluginFile& plugin : registry.files) {
    Json entry = plugin.broken.empty() ? identity_json(plugin) : Json{{"reason", plugin.broken}};
    entry["file"] = plugin.path.string();
    const char* unusable = absent_library(plugin).empty() ? "broken" : "unavailable";
    json[plugin.broken.empty() ? "plugins" : unusable].push_back(entry);
  }
  json["clashes"] = Json::array();
  for (const auto& [title, reason] : registry.clashes) {
    json["clashes"].push_back(reason);
  }
  json["notes"] = registry.notes;
  // ASCII only, so that no control character of a plugin's reaches a terminal.
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

std::string option_type_name(int32_t type) {
  constexpr std::array names{"boolean", "integer",          "real",         "text",
                             "path",    "list of integers", "list of reals"};
  return names.at(static_cast<size_t>(type - PB_VALUE_BOOLEAN));
}

}  // namespace plugbench

#include "core/host/experiment/resolve.hpp"

#include <algorithm>
#include <format>
#include <set>

#include "core/base/system/files/user_path.hpp"
#include "core/base/text/suggestion.hpp"

namespace plugbench {
namespace {

constexpr double default_seconds = 2;
constexpr size_t longest_file_name_bytes = 255;

const OptionSchema* option_of(const ComponentInfo& component, const std::string& name) {
  // Every model, dataset and optimizer has this option besides its own.
  static const OptionSchema pin{"sha256", "of the plugin file", PB_VALUE_TEXT};
  return name == pin.name ? &pin : find_option(component.options, name);
}

// Refuses a name or a value that the component does not take. Paths wait until they are used.
void check_option(const Setting& setting, const ComponentInfo& component) {
  const std::string name = split_key(setting.key).second;
  if (const OptionSchema* schema = option_of(component, name)) {
    check_value(*setting.value, *schema, setting.key);
    return;
  }
  std::vector<std::string> known{"type"};
  for (const OptionSchema& option : component.options) {
    known.push_back(option.name);
  }
  if (nearest(name, {"sha256"})) {
    known.emplace_back("sha256");
  }
  refuse(setting.place, "unknown option " + in_quotes(name) + " for the " + component.kind + " " +
                            in_quotes(component.name) + suggestion(name, known));
}

// The host has keys of its own under "optimizer".
bool is_for_component(const Setting& setting, std::string_view prefix) {
  return setting.key.starts_with(prefix) && find_option(host_keys(), setting.key) == nullptr;
}

struct Chosen {
  const Setting* type = nullptr;
  std::vector<const Setting*> options;  // later ones win
};

Chosen choose(const std::string& kind, const Layers& layers, const Catalog& catalog) {
  const std::string prefix = kind + ".";
  const std::string type_key = prefix + "type";
  const auto component_of = [&](const Setting* type) {
    return type == nullptr ? nullptr : catalog.find(kind, type->value->text);
  };
  Chosen chosen;
  for (const Layer* layer : layers) {
    const Setting* type = find_setting(*layer, type_key);
    const ComponentInfo* old = component_of(chosen.type);
    if (type != nullptr && chosen.type != nullptr && component_of(type) != old) {
      // What the old type never took is still a mistake, and would otherwise vanish here.
      std::erase_if(chosen.options, [old](const Setting* option) {
        if (!option->outlasts_type && old != nullptr) {
          check_option(*option, *old);
        }
        return !option->outlasts_type;
      });
    }
    chosen.type = type != nullptr ? type : chosen.type;
    for (const Setting& setting : *layer) {
      if (&setting != type && is_for_component(setting, prefix)) {
        chosen.options.push_back(&setting);
      }
    }
  }
  return chosen;
}

// Whether the first layer that speaks of the optimizer gives its type. Such an optimizer stands on
// its own, so that `{type: sgd, learning_rate: 0.1}` means the same beside every model.
bool names_own_optimizer(const Layers& layers) {
  const auto first = std::ranges::find_if(layers, [](const Layer* layer) {
    return std::ranges::any_of(
        *layer, [](const Setting& setting) { return is_for_component(setting, "optimizer."); });
  });
  return first != layers.end() && find_setting(**first, "optimizer.type") != nullptr;
}

void store(Resolved& resolved, const std::string& key, Value value, const OptionSchema& schema,
           const Node& node) {
  resolved.values[key] = std::move(value);
  if (schema.type == PB_VALUE_PATH && !node.verbatim && node.text.find("${") != std::string::npos) {
    resolved.written_paths[key] = with_variables_kept(node.text, node.place);
  }
}

const ComponentInfo* resolve_component(Resolved& resolved, const Catalog& catalog,
                                       const std::string& kind, const Layers& layers,
                                       const Place& place) {
  const Chosen chosen = choose(kind, layers, catalog);
  if (chosen.type == nullptr) {
    refuse(place, "no model is named; add 'model: NAME', with a name from 'plugbench list'");
  }
  const ComponentInfo& component = catalog.require(kind, *chosen.type->value);
  resolved.components[kind] = &component;
  std::map<std::string, NodePointer> given;
  for (const Setting* option : chosen.options) {
    check_option(*option, component);
    given[option->key] = option->value;
    if (is_pin_key(option->key)) {
      resolved.pins[kind] = *option;
      resolved.values.erase(option->key);
      if (const std::optional<std::string> sha256 = read_pin(*option)) {
        resolved.values[option->key] = *sha256;
      }
    }
  }
  for (const OptionSchema& schema : component.options) {
    const std::string key = kind + "." + schema.name;
    NodePointer node = given[key];
    if (!node && schema.default_value) {
      const std::string& text = *schema.default_value;
      node = parse_value(text.empty() ? "''" : text, place_of_defaults(component));
    }
    if (!node && (schema.flags & PB_OPTION_REQUIRED) != 0) {
      refuse(chosen.type->place, "the " + kind + " " + in_quotes(component.name) + " needs " +
                                     in_quotes(key) + ", " + allowed_values(schema) + ": " +
                                     schema.help);
    }
    if (std::optional<Value> value = node ? read_value(*node, schema, key) : std::nullopt) {
      store(resolved, key, std::move(*value), schema, *node);
    }
  }
  resolved.values[kind + ".type"] = component.name;
  return &component;
}

// None where the value switches saving off.
std::optional<Value> file_name(const Node& node, const std::string& key) {
  std::string name = expand_variables(node.text, node.place);
  if (means_nothing(name) || parse_boolean(name) == false) {
    return std::nullopt;
  }
  if (parse_boolean(name)) {
    refuse(node.place, in_quotes(key) + " must name the file, as in end.safetensors, and " +
                           in_quotes(name) + " is a boolean");
  }
  if (name.empty() || name == "." || name == ".." || name.size() > longest_file_name_bytes ||
      name.find_first_of("/\\") != std::string::npos) {
    refuse(node.place, in_quotes(key) + " must be a plain file name, as in end.safetensors, not " +
                           in_quotes(name) + "; the file goes in the case's own folder");
  }
  if (name.ends_with(".json") || name.ends_with(".jsonl") || name.ends_with(".log")) {
    refuse(node.place, in_quotes(key) + " cannot be " + in_quotes(name) +
                           ", because the run's own files end like that; end it in .safetensors");
  }
  return name;
}

// Where the winning value of one of the host's keys comes from. A later layer has a higher rank.
struct Origin {
  Place place;
  ptrdiff_t rank = 0;
};
using Origins = std::map<std::string, Origin>;

// Also drops the keys of a type of schedule that a later layer has replaced.
void check_schedule(pb::Options::Map& values, const Origins& origins) {
  const std::string prefix = "optimizer.schedule.";
  const std::string type_key = prefix + "type";
  const bool typed = values.contains(type_key);
  const std::string type = typed ? value_to_text(values.at(type_key)) : name_of(Schedule().type);
  for (const OptionSchema& schema : host_keys()) {
    const std::string& key = schema.name;
    const std::string_view wanted = rules_of(key).only_for;
    if (wanted.empty() || wanted == type || !values.contains(key)) {
      continue;
    }
    if (!typed || origins.at(key).rank >= origins.at(type_key).rank) {
      refuse(origins.at(key).place, in_quotes(key) + " is for a schedule of the type " +
                                        in_quotes(wanted) + ", and this one is " + in_quotes(type));
    }
    values.erase(key);
  }
  if (type == "step" && !values.contains(prefix + "step_size")) {
    refuse(origins.at(type_key).place,
           "a schedule of the type 'step' needs 'optimizer.schedule.step_size', the number of "
           "updates after which the learning rate drops");
  }
  const auto total = values.find(prefix + "total_steps");
  const auto warm_up = values.find(prefix + "warmup_steps");
  if (total != values.end() && warm_up != values.end() &&
      std::get<int64_t>(total->second) <= std::get<int64_t>(warm_up->second)) {
    refuse(origins.at(total->first).place, in_quotes(total->first) + " includes " +
                                               in_quotes(warm_up->first) + ", so make it larger");
  }
}

void check_target(const pb::Options::Map& values, const Origins& origins) {
  const std::string metric = "measure.until.metric";
  const std::string bound =
      values.contains("measure.until.at_most") ? "measure.until.at_most" : "measure.until.at_least";
  if (!values.contains(metric) && !values.contains(bound)) {
    return;
  }
  const Place& place = origins.at(values.contains(metric) ? metric : bound).place;
  if (!values.contains(metric) || !values.contains(bound)) {
    refuse(place,
           "'measure.until' needs 'metric' and one of 'at_least' and 'at_most', as in "
           "{metric: accuracy, at_least: 0.97}");
  }
  if (std::get<std::string>(values.at("phase")) != "train") {
    refuse(place, "'measure.until' needs 'phase: train', since inference learns nothing");
  }
  if (!std::get<bool>(values.at("measure.evaluate")) &&
      std::get<std::string>(values.at(metric)) != "loss") {
    refuse(place, "'measure.until' needs 'measure.evaluate: true', for any metric but 'loss'");
  }
}

// A soak repeats one step on one batch, and learns nothing. A plugin's defaults make way for it.
void settle_soak(pb::Options::Map& values, const Origins& origins, ptrdiff_t default_layers) {
  if (!std::get<bool>(values.at("measure.soak"))) {
    return;
  }
  for (const char* key : {"measure.until.metric", "measure.epochs", "measure.eval_every",
                          "weights.save", "pipeline.mode"}) {
    if (values.contains(key) && origins.at(key).rank > default_layers &&
        !(key == std::string("pipeline.mode") && value_to_text(values.at(key)) == "resident")) {
      refuse(
          origins.at(key).place,
          "'measure.soak' repeats one step on one resident batch, so leave out " + in_quotes(key));
    }
    values.erase(key);
  }
  std::erase_if(values, [](const auto& one) { return one.first.starts_with("measure.until."); });
  values["pipeline.mode"] = std::string("resident");
  values["measure.evaluate"] = false;
}

void check_devices(const pb::Options::Map& values, const Origins& origins) {
  const bool picks = values.contains("devices");
  if (picks) {
    const auto& devices = std::get<std::vector<int64_t>>(values.at("devices"));
    if (devices.empty() || std::set(devices.begin(), devices.end()).size() != devices.size()) {
      refuse(origins.at("devices").place,
             "'devices' must name a different GPU for each replica, as in [0, 2]");
    }
  }
  const auto& device = std::get<std::string>(values.at("device"));
  if ((picks || std::get<int64_t>(values.at("replicas")) > 1) &&
      (device == all_gpus || device_named(device).index)) {
    refuse(origins.at(picks ? "devices" : "replicas").place,
           in_quotes("device: " + device) + " gives a case one GPU, so it cannot go with " +
               (picks ? "'devices'" : "'replicas' above 1") +
               "; write 'device: cuda', and pick the GPUs as in 'devices: [0, 2]'");
  }
}

}  // namespace

const OptionSchema* Resolved::schema(const std::string& key) const {
  if (const OptionSchema* own = find_option(host_keys(), key)) {
    return own;
  }
  const auto [first, rest] = split_key(key);
  const auto component = components.find(first);
  return component == components.end() ? nullptr : option_of(*component->second, rest);
}

void Resolved::check_pins() const {
  for (const auto& [kind, pin] : pins) {
    const ComponentInfo& component = *components.at(kind);
    if (const auto pinned = read_pin(pin); pinned && *pinned != component.sha256) {
      refuse(pin.place,
             std::format("the {} {} is pinned to the SHA-256 {}, but comes from {}, which has {}; "
                         "use the pinned file, or change {} if you trust this one",
                         kind, in_quotes(component.name), *pinned, component.file.string(),
                         component.sha256, in_quotes(pin.key)));
    }
  }
}

Case Resolved::to_case() const {
  Case config = case_from_values(values);
  config.written_paths = written_paths;
  return config;
}

Resolver::Resolver(std::span<const ComponentInfo> components, DefaultThreads default_threads,
                   FileDefaults file_defaults)
    : catalog_(components),
      default_threads_(std::move(default_threads)),
      file_defaults_(std::move(file_defaults)) {
  const Place place = place_in({"the built-in defaults"});
  const auto add = [&](const std::string& key, const std::string& text) {
    add_entry(host_defaults_, {key, place, parse_value(text, place)});
  };
  add("dataset", "synthetic");
  add("optimizer", "sgd");
  for (const OptionSchema& schema : host_keys()) {
    if (schema.default_value) {
      add(schema.name, *schema.default_value);
    }
  }
}

Resolved Resolver::resolve(Layers layers, const Place& place) {
  Resolved resolved;
  const ComponentInfo& model = *resolve_component(resolved, catalog_, "model", layers, place);
  const Layers given = layers;
  const Defaults& defaults = catalog_.defaults(model);
  for (const Defaults::Branch& branch : std::views::reverse(defaults.branches)) {
    const auto value = resolved.values.find(branch.key);
    if (value != resolved.values.end() && value_to_text(value->second) == branch.choice) {
      layers.insert(layers.begin(), &branch.settings);
    }
  }
  if (layers != given) {
    resolved = {};
    resolve_component(resolved, catalog_, "model", layers, place);
  }
  const Layer of_file = file_defaults_ ? file_defaults_(resolved) : Layer();
  layers.insert(layers.end() - std::ssize(given), &of_file);
  layers.insert(layers.begin(), {&host_defaults_, &defaults.always});
  const ComponentInfo& dataset = *resolve_component(resolved, catalog_, "dataset", layers, place);
  resolve_component(resolved, catalog_, "optimizer", names_own_optimizer(given) ? given : layers,
                    place);
  layers.insert(layers.begin() + 1, &catalog_.defaults(dataset).always);
  resolve_host_keys(resolved, layers, std::ssize(layers) - std::ssize(given));
  return resolved;
}

std::optional<Value> Resolver::read(const Setting& setting, const OptionSchema& schema) const {
  if (is_pin_key(setting.key)) {
    return read_pin(setting);
  }
  std::optional<Value> value = read_value(*setting.value, schema, setting.key);
  if (value && setting.key == "device") {
    return catalog_.device(*setting.value);
  }
  if (value && (setting.key == "weights.save" || setting.key == "outputs.save")) {
    return file_name(*setting.value, setting.key);
  }
  return value;
}

std::string Resolver::type_name(const Setting& setting) const {
  const ComponentInfo* component = catalog_.find(split_key(setting.key).first, setting.value->text);
  return component != nullptr ? component->name : setting.value->text;
}

void Resolver::resolve_host_keys(Resolved& resolved, const Layers& layers,
                                 ptrdiff_t default_layers) const {
  pb::Options::Map& values = resolved.values;
  Origins origins;
  for (const OptionSchema& schema : host_keys()) {
    const auto last = std::find_if(layers.rbegin(), layers.rend(), [&](const Layer* layer) {
      return overrides_key(*layer, schema.name);
    });
    const Setting* setting = last == layers.rend() ? nullptr : find_setting(**last, schema.name);
    if (std::optional<Value> value = setting != nullptr ? read(*setting, schema) : std::nullopt) {
      store(resolved, schema.name, std::move(*value), schema, *setting->value);
      origins[schema.name] = {setting->place, layers.rend() - last};
    }
  }
  // The rules among several keys, which no one key's row can state.
  check_schedule(values, origins);
  settle_soak(values, origins, default_layers);
  check_target(values, origins);
  check_devices(values, origins);
  values.try_emplace("threads", default_threads_(std::get<int64_t>(values.at("replicas"))));
  if (!values.contains("measure.steps") && !values.contains("measure.epochs")) {
    values.try_emplace("measure.seconds", default_seconds);
  }
  // Warm-up steps are real updates, and their number varies, so they would change what is learnt.
  if (values.contains("measure.epochs") || values.contains("measure.until.metric") ||
      values.contains("weights.save")) {
    values.try_emplace("measure.warmup_steps", int64_t{0});
  }
}

}  // namespace plugbench

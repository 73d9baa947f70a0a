#include "core/host/experiment/experiment.hpp"

#include <algorithm>
#include <set>

#include "core/base/text/strings.hpp"
#include "core/base/text/suggestion.hpp"
#include "core/host/experiment/outline.hpp"
#include "core/host/experiment/resolve.hpp"

namespace plugbench {
namespace {

// Each value has one spelling, so that ids match across files. Paths stay as typed, so that they
// match across machines.
std::string spelling(const Setting& setting, const Resolved& resolved, const Resolver& resolver) {
  if (split_key(setting.key).second == "type") {
    return resolver.type_name(setting);
  }
  const OptionSchema* schema = resolved.schema(setting.key);
  if (schema == nullptr || schema->type == PB_VALUE_PATH) {
    return as_typed(*setting.value);
  }
  try {
    const std::optional<Value> read = resolver.read(setting, *schema);
    return read ? value_to_text(*read) : "null";
  } catch (const Refusal&) {
    // The case resolved, so this is a value that a later layer replaced.
    return as_typed(*setting.value);
  }
}

// Sets `id` and `swept`, from what sets the case apart.
void name_case(Case& named, const CaseEntry& entry, const Layers& point, const Resolved& resolved,
               const Resolver& resolver) {
  // An id leaves pins out where it can, so that `compare` still matches a case after a rebuild.
  const auto is_pin = [](const Setting& setting) { return is_pin_key(setting.key); };
  const auto spell = [&](const Setting& setting) { return spelling(setting, resolved, resolver); };
  named.id = entry.label.value_or(named.model.type);
  for (const Setting& setting : entry.settings) {
    if (!entry.label && setting.key != "model.type" && !is_pin(setting)) {
      const auto [first, rest] = split_key(setting.key);
      named.id += " " + (rest == "type" ? first : setting.key) + "=" + spell(setting);
    }
  }
  for (size_t i = 0; i < point.size(); ++i) {
    const std::string& key = entry.sweep[i]->key;
    Layer settings = *point[i];
    if (!std::ranges::all_of(settings, is_pin)) {
      std::erase_if(settings, is_pin);
    }
    std::vector<std::string> parts;  // of a map, as in "{type:sgd,momentum:0.9}"
    for (const Setting& setting : settings) {
      parts.push_back(split_key(setting.key).second + ":" + spell(setting));
    }
    const bool lone =
        parts.size() == 1 && (settings[0].key == key || settings[0].key == key + ".type");
    named.swept.emplace_back(key, lone ? spell(settings[0]) : "{" + joined(parts, ",") + "}");
    named.id += " " + key + "=" + named.swept.back().second;
  }
}

// Names one of the cases that `device: all` stands for as if `device` were swept.
void name_device(Case& named) {
  const std::string all = std::string(" device=") + all_gpus;
  const std::string device = name_of(named.device);
  const size_t at = std::min((named.id + " ").rfind(all + " "), named.id.size());
  named.id.replace(at, all.size(), " device=" + device);
  const auto axis = std::ranges::find(named.swept, "device", [](auto& one) { return one.first; });
  (axis != named.swept.end() ? *axis : named.swept.emplace_back()) = {"device", device};
}

// A layer for each GPU, or one that sets nothing where there is none.
std::vector<Layer> gpu_layers(const std::vector<std::string>& gpus) {
  const Place place = place_in({"device: all"});
  std::vector<Layer> layers(std::max<size_t>(gpus.size(), 1));
  for (size_t i = 0; i < gpus.size(); ++i) {
    add_entry(layers[i], {"device", place, parse_value(gpus[i], place)});
  }
  return layers;
}

[[noreturn]] void refuse_same_id(const std::string& id, const CaseEntry& first,
                                 const CaseEntry& second) {
  const std::string cause = "two cases have the id " + in_quotes(id);
  if (&first == &second) {
    refuse(first.sweep.front()->place, cause + "; remove the value that the sweep repeats");
  }
  refuse(second.place, cause + ", here and at " + first.place.text() + "; give each its own label");
}

bool matches(const Setting& setting, const Resolved& resolved, const Resolver& resolver) {
  const auto held = resolved.values.find(setting.key);
  const bool is_set = held != resolved.values.end();
  if (split_key(setting.key).second == "type") {
    return is_set && held->second == Value(resolver.type_name(setting));
  }
  const OptionSchema* schema = resolved.schema(setting.key);
  try {
    return schema != nullptr &&
           resolver.read(setting, *schema) == (is_set ? std::optional(held->second) : std::nullopt);
  } catch (const Refusal&) {
    // Another case's component may take what this one's does not.
    return false;
  }
}

// `--only`: keeps the cases that match every key given, and for each key any of its values.
class Selection {
 public:
  explicit Selection(const std::vector<std::string>& arguments) {
    for (const std::string& argument : arguments) {
      Condition condition{.written = parse_assignment("--only", argument)};
      std::string key = condition.written.key;
      if (key != "id" && key != "label") {
        add_entry(condition.settings, condition.written, {"id", "label"});
        if (condition.settings.empty()) {
          refuse_blank_assignment(condition.written);
        }
        key = condition.settings.front().key;
      }
      filters_[key].conditions.push_back(std::move(condition));
    }
  }

  // Also notes what the case has, for check_something_matched.
  bool keeps(const std::string& id, const std::optional<std::string>& label,
             const Resolved& resolved, const Resolver& resolver) {
    const auto holds = [&](const Setting& setting) { return matches(setting, resolved, resolver); };
    bool kept = true;
    for (auto& [key, filter] : filters_) {
      std::optional<std::string> own = key == "id" ? id : key == "label" ? label : std::nullopt;
      if (const auto held = resolved.values.find(key); held != resolved.values.end()) {
        own = value_to_text(held->second);
      }
      if (own && filter.seen.size() <= most_listed) {
        filter.seen.insert(*own);
      }
      bool any = false;
      for (auto& [written, settings, matched] : filter.conditions) {
        if (settings.empty() ? own == written.value->text : std::ranges::all_of(settings, holds)) {
          any = matched = true;
        }
      }
      if (const auto part = resolved.components.find(split_key(key).first);
          part != resolved.components.end()) {
        for (const OptionSchema& option : part->second->options) {
          option_keys_.insert(part->first + "." + option.name);
        }
      }
      kept = kept && any;
    }
    return kept;
  }

  // Refuses an argument that no case matched.
  void check_something_matched() const {
    for (const auto& [key, filter] : filters_) {
      const auto missed = std::ranges::find(filter.conditions, false, &Condition::matched);
      if (missed == filter.conditions.end()) {
        continue;
      }
      std::vector<std::string> seen;
      seen.reserve(filter.seen.size());
      for (const std::string& value : filter.seen) {
        seen.push_back(seen.size() < most_listed ? in_quotes(value) : "and more");
      }
      const bool unknown = is_component_key(split_key(key).first) && !option_keys_.contains(key);
      refuse(
          missed->written.place,
          !seen.empty()
              ? "no case matches; the cases have " + joined(seen)
              : "no case matches, since none has " + in_quotes(key) +
                    (unknown ? suggestion(key, {option_keys_.begin(), option_keys_.end()}) : ""));
    }
  }

 private:
  static constexpr size_t most_listed = 12;

  struct Condition {
    Entry written;
    Layer settings;  // empty for `id` and `label`
    bool matched = false;
  };
  struct Filter {
    std::vector<Condition> conditions;
    std::set<std::string> seen;  // the values that the cases have
  };

  std::map<std::string, Filter> filters_;  // by key
  std::set<std::string> option_keys_;
};

}  // namespace

Experiment read_experiment(const std::filesystem::path& file, const Overrides& overrides,
                           std::span<const ComponentInfo> components) {
  const Outline outline = read_outline(file, overrides);
  const std::string stem = file.stem().string();
  Experiment experiment{.name = outline.name.value_or(is_utf8(stem) ? stem : printable(stem))};
  const auto default_threads = [&](int64_t replicas) {
    const int64_t shares =
        overrides.replicas_share_threads ? replicas_per_machine(replicas, overrides.machines) : 1;
    return std::max<int64_t>(1, overrides.default_threads / shares);
  };
  Resolver resolver(components, default_threads, overrides.file_defaults);
  Selection selection(overrides.only);
  std::vector<Layer> gpus;  // asked for at most once
  std::map<std::string, const CaseEntry*> ids;
  for_each_point(outline, [&](const CaseEntry& entry, const Layers& point, const Layer& swept) {
    const auto resolve = [&](const Layer& device, const Layer& last) {
      return resolver.resolve(
          {&outline.file, &entry.settings, &swept, &outline.quick, &outline.set, &device, &last},
          entry.place);
    };
    const Resolved given = resolve({}, {});
    const bool on_all = overrides.gpus && value_to_text(given.values.at("device")) == all_gpus;
    if (on_all && gpus.empty()) {
      gpus = gpu_layers(overrides.gpus());
    }
    for (const Layer& device : on_all ? gpus : std::vector<Layer>(1)) {
      const Resolved resolved = device.empty() ? given : resolve(device, {});
      Case named = resolved.to_case();
      name_case(named, entry, point, given, resolver);
      if (!device.empty()) {
        name_device(named);
      }
      if (const auto [first, is_new] = ids.emplace(named.id, &entry); !is_new) {
        refuse_same_id(named.id, *first->second, entry);
      }
      const bool kept = selection.keeps(named.id, entry.label, resolved, resolver);
      if (outline.side_b.empty()) {
        resolved.check_pins();
      } else if (kept) {
        const Resolved changed = resolve(device, outline.side_b);
        changed.check_pins();
        Case side_a = std::exchange(named, changed.to_case());
        named.id = std::move(side_a.id);
        named.swept = std::move(side_a.swept);
      }
      if (kept) {
        experiment.cases.push_back(std::move(named));
      }
    }
  });
  selection.check_something_matched();
  if (experiment.cases.empty()) {
    refuse(place_in({"--only"}), "no case matches all of the keys at once; remove one");
  }
  return experiment;
}

}  // namespace plugbench

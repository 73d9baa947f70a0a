#include "core/experiment/case_id.hpp"

#include <algorithm>

#include "core/experiment/names.hpp"
#include "core/experiment/pins.hpp"
#include "core/experiment/suggestion.hpp"

namespace plugbench {
namespace {

std::string as_typed(const Node& node) {
  std::vector<std::string> parts;
  parts.reserve(node.items.size());
  for (const NodePointer& item : node.items) {
    parts.push_back(as_typed(*item));
  }
  return node.is_scalar() ? node.text : "[" + joined(parts, ",") + "]";
}

// An id leaves pins out where it can, so that `compare` still matches a case after a rebuild.
bool is_pin(const Setting& setting) {
  return is_pin_key(setting.key);
}

class Speller {
 public:
  Speller(const Resolved& resolved, const Resolver& resolver)
      : resolved_(resolved), resolver_(resolver) {}

  // Paths stay as typed, so that an id is the same on every machine.
  [[nodiscard]] std::string value(const Setting& setting) const {
    if (split_key(setting.key).second == "type") {
      return resolver_.type_name(setting);
    }
    const OptionSchema* schema = resolved_.schema(setting.key);
    if (schema == nullptr || schema->type == PB_VALUE_PATH) {
      return as_typed(*setting.value);
    }
    try {
      const std::optional<Value> read = resolver_.read(setting, *schema);
      return read ? value_to_text(*read) : "null";
    } catch (const Refusal&) {
      // The case resolved, so this is a value that a later layer replaced.
      return as_typed(*setting.value);
    }
  }

  // A map's settings are spelt as in "{type:sgd,momentum:0.9}".
  [[nodiscard]] std::string value(Layer settings, const std::string& key) const {
    if (!std::ranges::all_of(settings, is_pin)) {
      std::erase_if(settings, is_pin);
    }
    if (settings.size() == 1 && (settings[0].key == key || settings[0].key == key + ".type")) {
      return value(settings[0]);
    }
    std::vector<std::string> parts;
    for (const Setting& setting : settings) {
      parts.push_back(split_key(setting.key).second + ":" + value(setting));
    }
    return "{" + joined(parts, ",") + "}";
  }

 private:
  const Resolved& resolved_;
  const Resolver& resolver_;
};

}  // namespace

void name_case(Case& named, const CaseEntry& entry, std::span<const size_t> point,
               const Resolved& resolved, const Resolver& resolver) {
  const Speller spell(resolved, resolver);
  std::vector<std::string> parts{entry.label.value_or(named.model.type)};
  for (const Setting& setting : entry.settings) {
    if (!entry.label && setting.key != "model.type" && !is_pin(setting)) {
      const auto [first, rest] = split_key(setting.key);
      parts.push_back((rest == "type" ? first : setting.key) + "=" + spell.value(setting));
    }
  }
  for (size_t i = 0; i < point.size(); ++i) {
    const Axis& axis = *entry.sweep[i];
    named.swept.emplace_back(axis.key, spell.value(axis.values[point[i]], axis.key));
    parts.push_back(axis.key + "=" + named.swept.back().second);
  }
  named.id = joined(parts, " ");
}

void name_device(Case& named) {
  const std::string all = std::string(" device=") + all_gpus;
  const std::string device = name_of(named.device);
  if (const size_t at = (named.id + " ").rfind(all + " "); at != std::string::npos) {
    named.id.replace(at, all.size(), " device=" + device);
  } else {
    named.id += " device=" + device;
  }
  const auto axis = std::ranges::find(named.swept, "device", [](auto& one) { return one.first; });
  if (axis != named.swept.end()) {
    axis->second = device;
  } else {
    named.swept.emplace_back("device", device);
  }
}

}  // namespace plugbench

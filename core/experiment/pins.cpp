#include "core/experiment/pins.hpp"

#include "core/experiment/suggestion.hpp"

namespace plugbench {

const OptionSchema& pin_schema() {
  static const OptionSchema schema{"sha256", "of the plugin file", PB_VALUE_TEXT};
  return schema;
}

bool is_pin_key(std::string_view key) {
  const auto [kind, name] = split_key(key);
  return is_component_key(kind) && name == pin_schema().name;
}

std::optional<std::string> read_pin(const Setting& setting) {
  constexpr size_t digit_count = 64;
  const Node& node = *setting.value;
  if (node.is_null()) {
    return std::nullopt;
  }
  std::string digits = lower_case(node.text);
  const bool hexadecimal =
      !digits.empty() && digits.find_first_not_of("0123456789abcdef") == std::string::npos;
  if (!node.is_scalar() || !hexadecimal || digits.size() != digit_count) {
    refuse(node.place, in_quotes(setting.key) + " must be 64 hexadecimal digits, not " +
                           (hexadecimal ? std::to_string(digits.size()) : node.description()) +
                           "; `sha256sum FILE.so` prints them");
  }
  return digits;
}

void check_pin(const Setting& setting, const ComponentInfo& component) {
  const std::optional<std::string> pinned = read_pin(setting);
  if (pinned && *pinned != component.sha256) {
    refuse(setting.place, "the " + component.kind + " " + in_quotes(component.name) +
                              " is pinned to the SHA-256 " + *pinned + ", but comes from " +
                              component.file.string() + ", which has " + component.sha256 +
                              "; use the pinned file, or change " + in_quotes(setting.key) +
                              " if you trust this one");
  }
}

std::optional<Pin> certain_pin(const std::string& kind, const std::vector<const Layer*>& layers) {
  std::string type;
  const Setting* pin = nullptr;
  for (const Layer* layer : layers) {
    if (const Setting* named = find_setting(*layer, kind + ".type")) {
      // A dataset or an optimizer that is not named yet has a default, which this one may replace.
      const bool may_replace = type.empty() ? kind != "model" : named->value->text != type;
      pin = may_replace && pin != nullptr && !pin->outlasts_type ? nullptr : pin;
      type = named->value->text;
    }
    if (const Setting* given = find_setting(*layer, kind + "." + pin_schema().name)) {
      pin = given;
    }
  }
  const std::optional<std::string> sha256 = pin != nullptr ? read_pin(*pin) : std::nullopt;
  return sha256 ? std::optional(Pin{kind, type, *sha256, pin->place.text()}) : std::nullopt;
}

}  // namespace plugbench

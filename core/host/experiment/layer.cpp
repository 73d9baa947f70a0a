#include "core/host/experiment/layer.hpp"

#include <algorithm>

#include "core/base/text/strings.hpp"
#include "core/base/text/suggestion.hpp"
#include "core/host/experiment_schema/case.hpp"

namespace plugbench {
namespace {

constexpr size_t most_settings = 256;

bool is_section(const std::string& key) {
  return std::ranges::any_of(host_keys(), [prefix = key + "."](const OptionSchema& schema) {
    return schema.name.starts_with(prefix);
  });
}

// The sections that are off by default, and that `null` or `false` switches off again.
bool is_optional_section(std::string_view key) {
  return key == "measure.until" || key == "optimizer.schedule" || key == "weights" ||
         key == "outputs";
}

// Whether a setting switches off the other keys of this group of rivals.
bool excludes(const Setting& setting, std::string_view rivals) {
  return !rivals.empty() && rules_of(setting.key).rivals == rivals && !setting.value->is_null();
}

[[noreturn]] void refuse_unknown(const Entry& entry, const std::vector<std::string>& other_keys) {
  std::vector<std::string> known(component_keys.begin(), component_keys.end());
  known.insert(known.end(), other_keys.begin(), other_keys.end());
  for (const OptionSchema& schema : host_keys()) {
    if (const std::string section = split_key(schema.name).first;
        section != schema.name && std::ranges::count(known, section) == 0) {
      known.push_back(section);
    }
    known.push_back(schema.name);
  }
  // A slip in the first part of "optimiser.momentum" is the one to point out.
  const auto [first, rest] = split_key(entry.key);
  const bool in_section = !rest.empty() && is_section(first);
  const std::string& typed = in_section ? entry.key : first;
  const std::string parent = entry.key.substr(0, entry.key.rfind('.'));
  if (is_optional_section(parent)) {
    std::erase_if(known, [&](const std::string& name) { return !name.starts_with(parent + "."); });
  } else if (!nearest(typed, known)) {
    std::erase_if(known, [level = in_section ? first + "." : ""](const std::string& name) {
      return name.substr(0, name.find('.') + 1) != level;
    });
  }
  refuse(entry.place, "unknown key " + in_quotes(entry.key) + suggestion(typed, known));
}

}  // namespace

void add_entry(Layer& layer, const Entry& entry, const std::vector<std::string>& other_keys) {
  const auto& [key, place, value] = entry;
  const auto [first, rest] = split_key(key);
  check_key(entry);
  if (is_pin_key(key)) {
    read_pin({key, place, value});
    add_setting(layer, {key, place, value});
  } else if (value->is_map() && (is_component_key(key) || is_section(key))) {
    for (const Entry& child : value->entries) {
      add_entry(layer, {key + "." + child.key, child.place, child.value});
    }
  } else if (is_component_key(first) && (key == first || rest == "type")) {
    if (const std::string advice = separator_advice(value->text);
        !value->is_scalar() || value->text.empty() || !advice.empty()) {
      refuse(place,
             in_quotes(key) + " must name one " + first + ", not " + value->description() + advice);
    }
    add_setting(layer, {first + ".type", place, value});
  } else if (is_optional_section(key) && (value->is_null() || means_nothing(value->text))) {
    const auto null = std::make_shared<const Node>(Node{.place = value->place, .text = "null"});
    for (const OptionSchema& part : host_keys()) {
      if (part.name.starts_with(key)) {
        add_setting(layer, {part.name, place, null});
      }
    }
  } else if (key == "optimizer.schedule") {
    add_entry(layer, {key + ".type", place, value});
  } else if (is_component_key(first) && find_option(host_keys(), key) == nullptr &&
             !key.starts_with("optimizer.schedule.")) {
    add_setting(layer, {key, place, value});
  } else if (const OptionSchema* schema = find_option(host_keys(), key)) {
    check_value(*value, *schema, key);
    add_setting(layer, {key, place, value});
  } else if (!is_section(key)) {
    refuse_unknown(entry, other_keys);
  } else if (!value->is_blank()) {
    refuse(place, in_quotes(key) + " must be a map of keys and values, not " +
                      value->description() + separator_advice(value->text));
  }
}

void add_setting(Layer& layer, Setting setting) {
  const std::string rivals(setting.value->is_null() ? "" : rules_of(setting.key).rivals);
  for (const Setting& earlier : layer) {
    if (earlier.key == setting.key) {
      refuse(setting.place, in_quotes(setting.key) + " is given twice, here and at " +
                                earlier.place.text() + "; remove one");
    }
    if (excludes(earlier, rivals)) {
      refuse(setting.place, in_quotes(setting.key) + " conflicts with " + in_quotes(earlier.key) +
                                " at " + earlier.place.text() + "; give only one of " + rivals);
    }
  }
  if (layer.size() == most_settings) {
    refuse(setting.place, "more than 256 keys are set in one place");
  }
  layer.push_back(std::move(setting));
}

const Setting* find_setting(const Layer& layer, std::string_view key) {
  const auto found = std::ranges::find(layer, key, &Setting::key);
  return found == layer.end() ? nullptr : &*found;
}

bool overrides_key(const Layer& layer, std::string_view key) {
  return std::ranges::any_of(layer, [key, rivals = rules_of(key).rivals](const Setting& setting) {
    return setting.key == key || excludes(setting, rivals);
  });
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

Entry parse_assignment(const std::string& option, const std::string& argument) {
  const Place place = place_in({option + " " + in_quotes(argument)});
  const size_t equals = argument.find('=');
  if (equals == 0 || equals == std::string::npos) {
    refuse(place, "write it as key=value, as in " + option + " batch_size=64");
  }
  const std::string key = argument.substr(0, equals);
  const std::string text = argument.substr(equals + 1);
  if (is_utf8(text) && (key == "name" || key == "label" || key == "id")) {
    return {key, place, std::make_shared<const Node>(Node{.place = place, .text = text})};
  }
  return {key, place, parse_value(text, place)};
}

}  // namespace plugbench

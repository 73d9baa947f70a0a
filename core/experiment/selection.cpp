#include "core/experiment/selection.hpp"

#include <algorithm>

#include "core/experiment/suggestion.hpp"

namespace plugbench {
namespace {

constexpr size_t most_listed_values = 12;

bool matches(const Setting& setting, const Resolved& resolved, const Resolver& resolver) {
  const auto held = resolved.values.find(setting.key);
  const bool is_set = held != resolved.values.end();
  if (split_key(setting.key).second == "type") {
    return is_set && held->second == Value(resolver.type_name(setting));
  }
  const OptionSchema* schema = resolved.schema(setting.key);
  if (schema == nullptr) {
    return false;
  }
  try {
    const std::optional<Value> wanted = resolver.read(setting, *schema);
    return is_set ? wanted == held->second : !wanted;
  } catch (const Refusal&) {
    // Another case's component may take what this one's does not.
    return false;
  }
}

std::optional<std::string> value_in_case(const Layer& settings, const Resolved& resolved) {
  const auto held = resolved.values.find(settings.front().key);
  return held == resolved.values.end() ? std::nullopt : std::optional(value_to_text(held->second));
}

std::string listed(const std::set<std::string>& values) {
  std::vector<std::string> parts;
  for (const std::string& value : values) {
    if (parts.size() == most_listed_values) {
      parts.emplace_back("and more");
      break;
    }
    parts.push_back(in_quotes(value));
  }
  return joined(parts);
}

}  // namespace

Selection::Selection(const std::vector<std::string>& arguments) {
  const std::vector<std::string> own_keys{"id", "label"};
  for (const std::string& argument : arguments) {
    Condition condition{.written = parse_assignment("--only", argument)};
    std::string key = condition.written.key;
    if (std::ranges::find(own_keys, key) == own_keys.end()) {
      add_entry(condition.settings, condition.written, own_keys);
      if (condition.settings.empty()) {
        refuse(condition.written.place, in_quotes(key) + " needs a value after the '='");
      }
      key = condition.settings.front().key;
    }
    conditions_[key].push_back(std::move(condition));
  }
}

bool Selection::keeps(const std::string& id, const std::optional<std::string>& label,
                      const Resolved& resolved, const Resolver& resolver) {
  bool kept = true;
  for (auto& [key, alternatives] : conditions_) {
    bool any = false;
    for (Condition& condition : alternatives) {
      const Layer& settings = condition.settings;
      const std::optional<std::string> own = key == "id"      ? id
                                             : key == "label" ? label
                                                              : value_in_case(settings, resolved);
      const bool match = settings.empty() ? own == condition.written.value->text
                                          : std::ranges::all_of(settings, [&](const Setting& one) {
                                              return matches(one, resolved, resolver);
                                            });
      if (own && condition.seen.size() <= most_listed_values) {
        condition.seen.insert(*own);
      }
      condition.matched = condition.matched || match;
      any = any || match;
    }
    if (const auto part = resolved.components.find(split_key(key).first);
        part != resolved.components.end()) {
      for (const OptionSchema& option : part->second->options) {
        option_keys_.insert(part->first + "." + option.name);
      }
    }
    kept = kept && any;
  }
  kept_any_ = kept_any_ || kept;
  return kept;
}

void Selection::check_something_matched() const {
  for (const auto& [key, alternatives] : conditions_) {
    for (const Condition& condition : alternatives) {
      if (condition.matched) {
        continue;
      }
      const Place& place = condition.written.place;
      if (!condition.seen.empty()) {
        refuse(place, "no case matches; the cases have " + listed(condition.seen));
      }
      const bool unknown = is_component_key(split_key(key).first) && !option_keys_.contains(key);
      refuse(place,
             "no case matches, since none has " + in_quotes(key) +
                 (unknown ? suggestion(key, {option_keys_.begin(), option_keys_.end()}) : ""));
    }
  }
  if (!kept_any_) {
    refuse(place_in({"--only"}), "no case matches all of the keys at once; remove one");
  }
}

}  // namespace plugbench

// The schema of one option, and the reading of a YAML value against it. A refusal says what the
// option takes, and points out the usual slips.
#pragma once

#include <optional>
#include <plugbench/options.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/formats/yaml/yaml.hpp"

namespace plugbench {

// A copy of a PbOption.
struct OptionSchema {
  std::string name;
  std::string help;
  int32_t type = 0;    // PB_VALUE_*
  uint32_t flags = 0;  // PB_OPTION_*
  std::optional<std::string> default_value;
  double minimum = 0;
  double maximum = 0;
  std::vector<std::string> choices;
};

using Value = pb::Options::Value;

// Null where there is none.
const OptionSchema* find_option(std::span<const OptionSchema> options, std::string_view name);

// None for `null` where the option may be absent, and for a path also for what `means_nothing`.
// `key` is what a refusal calls the option.
std::optional<Value> read_value(const Node& node, const OptionSchema& schema,
                                const std::string& key);

// Refuses what read_value would, but lets any path pass: it may need a variable that only some
// machines set, so it is checked only when it is used.
void check_value(const Node& node, const OptionSchema& schema, const std::string& key);

// Whether it could be a name for PB_OPTION_PATH_OR_NAME. `./x`, `~/x`, `/x`, `x/` and `${NAME}/x`
// are always paths.
bool is_written_as_name(std::string_view text);

// Takes `true`, `yes`, `on`, `y`, `1` and their opposites, in any letter case.
std::optional<bool> parse_boolean(std::string_view text);

// `null`, `none`, `false`, `no` or `off`, in any letter case: how people switch a feature off.
bool means_nothing(std::string_view text);

// What the option takes, as in "a whole number from 1 to 1024".
std::string allowed_values(const OptionSchema& schema);

// One spelling for each value, with no spaces of its own.
std::string value_to_text(const Value& value);

// "measure" and "repeats" for "measure.repeats". The second is empty where there is no dot.
std::pair<std::string, std::string> split_key(std::string_view key);

}  // namespace plugbench

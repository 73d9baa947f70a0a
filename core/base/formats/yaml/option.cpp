#include "core/base/formats/yaml/option.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/system/files/user_path.hpp"
#include "core/base/text/characters.hpp"
#include "core/base/text/number.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/suggestion.hpp"

namespace plugbench {
namespace {

struct Synonym {
  std::string_view typed;
  std::string_view meant;
};

// Each applies wherever its meaning is among an option's choices.
constexpr std::array<Synonym, 12> synonyms{{{"float32", "fp32"},
                                            {"f32", "fp32"},
                                            {"float", "fp32"},
                                            {"tensorfloat32", "tf32"},
                                            {"bfloat16", "bf16"},
                                            {"float16", "fp16"},
                                            {"f16", "fp16"},
                                            {"half", "fp16"},
                                            {"training", "train"},
                                            {"inference", "infer"},
                                            {"channels_first", "nchw"},
                                            {"channels_last", "nhwc"}}};

bool has_flag(const OptionSchema& schema, uint32_t flag) {
  return (schema.flags & flag) != 0;
}

// A long double holds every int64_t exactly.
bool in_range(long double value, const OptionSchema& schema) {
  const bool low = has_flag(schema, PB_OPTION_EXCLUDES_MINIMUM) ? value <= schema.minimum
                                                                : value < schema.minimum;
  const bool high = has_flag(schema, PB_OPTION_EXCLUDES_MAXIMUM) ? value >= schema.maximum
                                                                 : value > schema.maximum;
  return !(low && has_flag(schema, PB_OPTION_HAS_MINIMUM)) &&
         !(high && has_flag(schema, PB_OPTION_HAS_MAXIMUM));
}

std::string range_text(const OptionSchema& schema) {
  const bool has_minimum = has_flag(schema, PB_OPTION_HAS_MINIMUM);
  const bool has_maximum = has_flag(schema, PB_OPTION_HAS_MAXIMUM);
  const bool above = has_flag(schema, PB_OPTION_EXCLUDES_MINIMUM);
  const bool below = has_flag(schema, PB_OPTION_EXCLUDES_MAXIMUM);
  const std::string minimum = real_to_text(schema.minimum);
  const std::string maximum = real_to_text(schema.maximum);
  if (has_minimum && has_maximum && !above && !below) {
    return " from " + minimum + " to " + maximum;
  }
  std::string text = !has_minimum ? "" : (above ? " above " : " of at least ") + minimum;
  if (has_maximum) {
    text += has_minimum ? " and" : below ? "" : " of";
    text += (below ? " below " : " at most ") + maximum;
  }
  return text;
}

std::string with_digits_for_letters(std::string text) {
  for (char& letter : text) {
    letter = letter == 'O' || letter == 'o' ? '0' : letter == 'l' || letter == 'I' ? '1' : letter;
  }
  return text;
}

class ValueReader {
 public:
  ValueReader(const OptionSchema& schema, const std::string& key) : schema_(schema), key_(key) {}

  [[nodiscard]] Value read(const Node& node) const {
    if (node.is_list() && schema_.type != PB_VALUE_INTEGERS && schema_.type != PB_VALUE_REALS) {
      reject(node, "; for a case with each value, put the key under 'sweep'");
    }
    switch (schema_.type) {
      case PB_VALUE_BOOLEAN: return boolean(node);
      case PB_VALUE_INTEGER: return number(node, parse_integer);
      case PB_VALUE_REAL: return number(node, parse_real);
      case PB_VALUE_TEXT: return schema_.choices.empty() ? text(node) : choice(node);
      case PB_VALUE_PATH: return path(node);
      case PB_VALUE_INTEGERS: return numbers(node, parse_integer);
      case PB_VALUE_REALS:
        return node.is_scalar() && parse_real(node.text) ? std::vector{number(node, parse_real)}
                                                         : numbers(node, parse_real);
      default: refuse(node.place, in_quotes(key_) + " has a type that needs a newer plugbench");
    }
  }

 private:
  template <class Number>
  using Parse = std::optional<Number> (*)(std::string_view);

  [[noreturn]] void reject(const Node& node, const std::string& advice = "") const {
    refuse(node.place, in_quotes(key_) + " must be " + allowed_values(schema_) + ", not " +
                           node.description() + advice);
  }

  [[nodiscard]] std::string text(const Node& node) const {
    if (!node.is_scalar() || node.is_blank()) {
      reject(node);
    }
    return node.text;
  }

  [[nodiscard]] std::string path(const Node& node) const {
    if (text(node).empty()) {
      reject(node);
    }
    if (node.verbatim) {
      return node.text;
    }
    const std::filesystem::path path = resolve_path(node.text, node.place);
    std::error_code ignored;
    if (std::filesystem::exists(path, ignored)) {
      return path.string();
    }
    refuse_misspelt_path(node);
    const bool is_name = has_flag(schema_, PB_OPTION_PATH_OR_NAME) &&
                         is_written_as_name(node.text) &&
                         !std::filesystem::is_symlink(path, ignored);
    return is_name ? node.text : path.string();
  }

  // Whoever opens a path reports that it is missing, but would not show these causes.
  void refuse_misspelt_path(const Node& node) const {
    // One letter or digit is a likely name for a folder.
    if (means_nothing(node.text) || (node.text.size() > 1 && parse_boolean(node.text))) {
      reject(node, "; no file or folder has that name");
    }
    std::string cause = characters::remark_on(node.text, characters::Deceptive::punctuation);
    if (node.text.starts_with('$') && !node.text.starts_with("${")) {
      cause = "; a variable needs braces, as in ${DATA}";
    }
    // As when the variable comes from a file with Windows line ends.
    if (expand_variables(node.text, node.place).find_first_of("\r\n") != std::string::npos) {
      cause = "; it, or a variable in it, holds a carriage return or a line break";
    }
    if (!cause.empty()) {
      refuse(node.place,
             in_quotes(key_) + " is " + in_quotes(node.text) + ", which does not exist" + cause);
    }
  }

  [[nodiscard]] bool boolean(const Node& node) const {
    const std::optional<bool> value = parse_boolean(text(node));
    if (!value) {
      reject(node);
    }
    return *value;
  }

  [[nodiscard]] std::string choice(const Node& node) const {
    const std::vector<std::string>& choices = schema_.choices;
    if (std::ranges::find(choices, text(node)) != choices.end()) {
      return node.text;
    }
    const std::string word = lower_case(node.text);
    const auto* synonym = std::ranges::find(synonyms, word, &Synonym::typed);
    for (const std::string& allowed : choices) {
      if (lower_case(allowed) == word || (synonym != synonyms.end() && allowed == synonym->meant)) {
        return allowed;
      }
    }
    const std::optional<std::string> closest = nearest(word, choices);
    reject(node, closest ? "; did you mean " + in_quotes(*closest) + "?" : "");
  }

  template <class Number>
  [[nodiscard]] Number number(const Node& node, Parse<Number> parse) const {
    const std::optional<Number> value = parse(text(node));
    if (value && in_range(static_cast<long double>(*value), schema_)) {
      return *value;
    }
    if (node.text.find(',') != std::string::npos) {
      reject(node, "; write 0.05 or 1024 with no comma, and a space after each comma of a list");
    }
    if (const size_t at = node.text.find_first_of("OolI");
        at != std::string::npos && parse_real(with_digits_for_letters(node.text))) {
      reject(node, "; its " + in_quotes(node.text.substr(at, 1)) + " is a letter, not a digit");
    }
    if (schema_.type == PB_VALUE_REAL && node.text.ends_with('%')) {
      reject(node, "; write a fraction, as 0.97 for 97%");
    }
    const bool too_wide = !value && !has_flag(schema_, PB_OPTION_HAS_MAXIMUM) &&
                          std::abs(parse_real(node.text).value_or(0)) >= 0x1p63;
    reject(node, too_wide ? "; the largest is 9223372036854775807" : "");
  }

  template <class Number>
  [[nodiscard]] std::vector<Number> numbers(const Node& node, Parse<Number> parse) const {
    if (!node.is_list()) {
      reject(node, node.quoted && node.text.starts_with('[')
                       ? "; remove the quotes"
                       : "; write a list in brackets, as in [64, 32]");
    }
    std::vector<Number> values;
    values.reserve(node.items.size());
    for (const NodePointer& item : node.items) {
      values.push_back(number(*item, parse));
    }
    return values;
  }

  const OptionSchema& schema_;
  const std::string& key_;
};

struct ToText {
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(int64_t value) const { return std::to_string(value); }
  std::string operator()(double value) const { return real_to_text(value); }
  std::string operator()(const std::string& value) const { return value; }
  template <class Number>
  std::string operator()(const std::vector<Number>& values) const {
    std::vector<std::string> parts(values.size());
    std::ranges::transform(values, parts.begin(), *this);
    return "[" + joined(parts, ",") + "]";
  }
};

}  // namespace

const OptionSchema* find_option(std::span<const OptionSchema> options, std::string_view name) {
  const auto found = std::ranges::find(options, name, &OptionSchema::name);
  return found == options.end() ? nullptr : &*found;
}

std::optional<Value> read_value(const Node& node, const OptionSchema& schema,
                                const std::string& key) {
  const bool absent = node.is_null() || (schema.type == PB_VALUE_PATH && means_nothing(node.text));
  if (absent && !schema.default_value && !has_flag(schema, PB_OPTION_REQUIRED)) {
    return std::nullopt;
  }
  return ValueReader(schema, key).read(node);
}

void check_value(const Node& node, const OptionSchema& schema, const std::string& key) {
  if (schema.type != PB_VALUE_PATH) {
    read_value(node, schema, key);
  }
}

bool is_written_as_name(std::string_view text) {
  return !text.empty() && text.find_first_of("./~") != 0 && !text.ends_with('/') &&
         text.find("${") == std::string_view::npos;
}

std::optional<bool> parse_boolean(std::string_view text) {
  const std::string word = lower_case(text);
  const bool yes = word == "true" || word == "yes" || word == "on" || word == "y" || word == "1";
  const bool no = word == "false" || word == "no" || word == "off" || word == "n" || word == "0";
  return yes || no ? std::optional(yes) : std::nullopt;
}

bool means_nothing(std::string_view text) {
  const std::string word = lower_case(text);
  return word == "null" || word == "none" || word == "false" || word == "no" || word == "off";
}

std::string allowed_values(const OptionSchema& schema) {
  switch (schema.type) {
    case PB_VALUE_BOOLEAN: return "true or false";
    case PB_VALUE_INTEGER: return "a whole number" + range_text(schema);
    case PB_VALUE_REAL: return "a number" + range_text(schema);
    case PB_VALUE_TEXT: return schema.choices.empty() ? "text" : "one of " + joined(schema.choices);
    case PB_VALUE_PATH:
      return has_flag(schema, PB_OPTION_PATH_OR_NAME) ? "a path or a name" : "a path";
    case PB_VALUE_INTEGERS: return "a list of whole numbers" + range_text(schema);
    case PB_VALUE_REALS: return "a list of numbers" + range_text(schema);
    default: return "a type that needs a newer plugbench";
  }
}

std::string value_to_text(const Value& value) {
  return std::visit(ToText{}, value);
}

std::pair<std::string, std::string> split_key(std::string_view key) {
  const size_t dot = std::min(key.find('.'), key.size());
  return {std::string(key.substr(0, dot)), std::string(key.substr(std::min(dot + 1, key.size())))};
}

}  // namespace plugbench

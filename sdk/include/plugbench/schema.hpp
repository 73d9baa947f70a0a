// Declares a component's options:
//
//   pb::real("momentum", "the share of the last update that is kept").at_least(0).defaults_to("0")
#pragma once

#include <plugbench/abi/options.h>

#include <utility>
#include <vector>

namespace pb {

// Keeps the pointers that it is given, so give it literals.
class Option {
 public:
  Option(int32_t type, const char* name, const char* help, std::vector<const char*> choices = {})
      : choices_(std::move(choices)) {
    raw_.size = PB_OPTION_SIZE;
    raw_.name = name;
    raw_.help = help;
    raw_.type = type;
  }

  // As a user would write it in YAML.
  Option& defaults_to(const char* value) {
    raw_.default_value = value;
    return *this;
  }
  Option& required() { return flag(PB_OPTION_REQUIRED); }
  // For a path: see PB_OPTION_PATH_OR_NAME.
  Option& or_name() { return flag(PB_OPTION_PATH_OR_NAME); }
  Option& at_least(double minimum) {
    raw_.minimum = minimum;
    return flag(PB_OPTION_HAS_MINIMUM);
  }
  Option& at_most(double maximum) {
    raw_.maximum = maximum;
    return flag(PB_OPTION_HAS_MAXIMUM);
  }
  Option& above(double minimum) { return at_least(minimum).flag(PB_OPTION_EXCLUDES_MINIMUM); }
  Option& below(double maximum) { return at_most(maximum).flag(PB_OPTION_EXCLUDES_MAXIMUM); }

  // Valid while this object stays where it is.
  const PbOption* publish() {
    raw_.choice_count = static_cast<int64_t>(choices_.size());
    raw_.choices = choices_.data();
    return &raw_;
  }

 private:
  Option& flag(uint32_t bit) {
    raw_.flags |= bit;
    return *this;
  }

  PbOption raw_{};
  std::vector<const char*> choices_;
};

inline Option boolean(const char* name, const char* help) {
  return {PB_VALUE_BOOLEAN, name, help};
}
inline Option integer(const char* name, const char* help) {
  return {PB_VALUE_INTEGER, name, help};
}
inline Option real(const char* name, const char* help) {
  return {PB_VALUE_REAL, name, help};
}
inline Option text(const char* name, const char* help) {
  return {PB_VALUE_TEXT, name, help};
}
inline Option choice(const char* name, const char* help, std::vector<const char*> choices) {
  return {PB_VALUE_TEXT, name, help, std::move(choices)};
}
inline Option path(const char* name, const char* help) {
  return {PB_VALUE_PATH, name, help};
}
inline Option integers(const char* name, const char* help) {
  return {PB_VALUE_INTEGERS, name, help};
}
inline Option reals(const char* name, const char* help) {
  return {PB_VALUE_REALS, name, help};
}

}  // namespace pb

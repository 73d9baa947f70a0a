// Typed values by name: a component's options, or an op's attributes.
#pragma once

#include <plugbench/abi/options.h>

#include <functional>
#include <map>
#include <plugbench/error.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace pb {

class Options {
 public:
  using Value =
      std::variant<bool, int64_t, double, std::string, std::vector<int64_t>, std::vector<double>>;
  using Map = std::map<std::string, Value, std::less<>>;

  Options() = default;
  // Copies the values, of which there may be none.
  explicit Options(const PbValues* values) {
    for (int64_t i = 0; values != nullptr && i < values->count; ++i) {
      values_[values->items[i]->name] = copy(*values->items[i]);
    }
  }

  template <class T>
  Options& set(const std::string& name, T value) {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      values_[name] = static_cast<int64_t>(value);
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      values_[name] = std::string(std::move(value));
    } else {
      values_[name] = std::move(value);
    }
    return *this;
  }

  [[nodiscard]] bool has(std::string_view name) const { return values_.count(name) != 0; }
  [[nodiscard]] bool boolean(std::string_view name) const { return get<bool>(name, "a boolean"); }
  [[nodiscard]] int64_t integer(std::string_view name) const {
    return get<int64_t>(name, "an integer");
  }
  [[nodiscard]] double real(std::string_view name) const { return get<double>(name, "a real"); }
  // Paths are text too.
  [[nodiscard]] std::string text(std::string_view name) const {
    return get<std::string>(name, "text");
  }
  [[nodiscard]] std::vector<int64_t> integers(std::string_view name) const {
    return get<std::vector<int64_t>>(name, "a list of integers");
  }
  [[nodiscard]] std::vector<double> reals(std::string_view name) const {
    return get<std::vector<double>>(name, "a list of reals");
  }
  [[nodiscard]] const Map& all() const { return values_; }

 private:
  static Value copy(const PbValue& value) {
    switch (value.type) {
      case PB_VALUE_BOOLEAN: return value.integer != 0;
      case PB_VALUE_INTEGER: return value.integer;
      case PB_VALUE_REAL: return value.real;
      case PB_VALUE_TEXT:
      case PB_VALUE_PATH: return std::string(value.text);
      case PB_VALUE_INTEGERS:
        return std::vector<int64_t>(value.integers, value.integers + value.count);
      case PB_VALUE_REALS: return std::vector<double>(value.reals, value.reals + value.count);
      default: throw Error("'" + std::string(value.name) + "' has a type that is not known");
    }
  }

  template <class T>
  [[nodiscard]] T get(std::string_view name, const char* kind) const {
    const auto found = values_.find(name);
    if (found == values_.end()) {
      throw Error("'" + std::string(name) + "' has no value; set it");
    }
    if (const T* value = std::get_if<T>(&found->second)) {
      return *value;
    }
    throw Error("'" + std::string(name) + "' must be " + kind);
  }

  Map values_;
};

// Options in the form that crosses the ABI.
class PackedOptions {
 public:
  explicit PackedOptions(Options options) : options_(std::move(options)) {
    for (const auto& [name, value] : options_.all()) {
      PbValue packed{};
      packed.size = PB_VALUE_SIZE;
      packed.name = name.c_str();
      std::visit([&packed](const auto& held) { pack(held, packed); }, value);
      items_.push_back(packed);
    }
    for (const PbValue& item : items_) {
      pointers_.push_back(&item);
    }
    values_ = {static_cast<int64_t>(pointers_.size()), pointers_.data()};
  }
  PackedOptions(const PackedOptions&) = delete;
  PackedOptions& operator=(const PackedOptions&) = delete;

  [[nodiscard]] const PbValues* get() const { return &values_; }

 private:
  template <class T>
  static void pack(const T& held, PbValue& packed) {
    if constexpr (std::is_integral_v<T>) {
      packed.type = std::is_same_v<T, bool> ? PB_VALUE_BOOLEAN : PB_VALUE_INTEGER;
      packed.integer = static_cast<int64_t>(held);
    } else if constexpr (std::is_same_v<T, double>) {
      packed.type = PB_VALUE_REAL;
      packed.real = held;
    } else if constexpr (std::is_same_v<T, std::string>) {
      packed.type = PB_VALUE_TEXT;
      packed.text = held.c_str();
    } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
      packed.type = PB_VALUE_INTEGERS;
      packed.integers = held.data();
      packed.count = static_cast<int64_t>(held.size());
    } else {
      packed.type = PB_VALUE_REALS;
      packed.reals = held.data();
      packed.count = static_cast<int64_t>(held.size());
    }
  }

  Options options_;
  std::vector<PbValue> items_;
  std::vector<const PbValue*> pointers_;
  PbValues values_{};
};

}  // namespace pb

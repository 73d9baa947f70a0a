// Checked access to a JSON file that someone else wrote. A fault names the way to its value.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "core/experiment/printable.hpp"
#include "core/report/stored_results.hpp"

namespace plugbench {

struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Each reading throws Damage. The JSON must outlive its fields.
class StoredField {
 public:
  explicit StoredField(const nlohmann::json& top) : value_(&top) {}

  void require(bool holds, const std::string& wanted) const {
    if (!holds) {
      throw Damage((path_.empty() ? "its top level" : in_quotes(path_)) +
                   (value_ == nullptr ? " is missing" : " is not " + wanted));
    }
  }

  [[nodiscard]] bool is_empty() const { return json().is_null(); }

  // Empty where the key is absent, or this field is itself empty.
  [[nodiscard]] StoredField operator[](const std::string& key) const {
    require(is_empty() || json().is_object(), "an object");
    const auto found = json().find(key);
    return {found == json().end() ? nullptr : &*found, path_.empty() ? key : path_ + "." + key};
  }

  [[nodiscard]] std::string text() const {
    require(json().is_string(), "text");
    return json().get<std::string>();
  }

  [[nodiscard]] bool truth() const {
    require(json().is_boolean(), "true or false");
    return json().get<bool>();
  }

  [[nodiscard]] double number() const {
    require(json().is_number(), "a number");
    return json().get<double>();
  }

  [[nodiscard]] double amount() const {
    require(is_amount(json()), "a number from 0 to 1e30");
    return json().get<double>();
  }

  [[nodiscard]] double positive() const {
    require(is_amount(json()) && json().get<double>() >= 1 / largest_amount, "a number above 0");
    return json().get<double>();
  }

  [[nodiscard]] int64_t count() const {
    require(is_whole_from(0), "a whole number from 0 up");
    return json().get<int64_t>();
  }

  [[nodiscard]] int64_t positive_count() const {
    require(is_whole_from(1), "a whole number above 0");
    return json().get<int64_t>();
  }

  // The readings below give an empty result for an empty field.

  template <class Read>
  [[nodiscard]] auto maybe(Read read) const {
    using Value = std::invoke_result_t<Read, StoredField>;
    return is_empty() ? std::optional<Value>() : std::optional<Value>(std::invoke(read, *this));
  }

  template <class Read>
  [[nodiscard]] auto or_blank(Read read) const {
    return is_empty() ? std::invoke_result_t<Read, StoredField>() : std::invoke(read, *this);
  }

  template <class Read>
  [[nodiscard]] auto list(Read read) const {
    require(is_empty() || json().is_array(), "a list");
    std::vector<std::invoke_result_t<Read, StoredField>> items;
    items.reserve(json().size());
    for (const nlohmann::json& item : json()) {
      const std::string path = path_ + "[" + std::to_string(items.size()) + "]";
      items.push_back(std::invoke(read, StoredField(&item, path)));
    }
    return items;
  }

  // Without the keys whose value is null.
  template <class Read>
  [[nodiscard]] auto map(Read read) const {
    require(is_empty() || json().is_object(), "an object");
    std::map<std::string, std::invoke_result_t<Read, StoredField>> items;
    for (auto item = json().begin(); item != json().end(); ++item) {
      if (!item->is_null()) {
        items[item.key()] = std::invoke(read, (*this)[item.key()]);
      }
    }
    return items;
  }

  // A run holds millions of these, so no path is made for each.
  [[nodiscard]] std::vector<double> amounts() const {
    require(is_empty() || (json().is_array() && std::ranges::all_of(json(), is_amount)),
            "a list of numbers from 0 to 1e30");
    return is_empty() ? std::vector<double>() : json().get<std::vector<double>>();
  }

  [[nodiscard]] std::vector<double> numbers_or_nan() const {
    require(is_empty() || json().is_array(), "a list of numbers");
    std::vector<double> numbers;
    numbers.reserve(json().size());
    for (const nlohmann::json& item : json()) {
      if (!item.is_number()) {
        require(item.is_null(), "a list of numbers");
      }
      numbers.push_back(item.is_null() ? std::numeric_limits<double>::quiet_NaN()
                                       : item.get<double>());
    }
    return numbers;
  }

  [[nodiscard]] StoredTexts settings(const std::vector<std::string>& left_out = {}) const {
    require(is_empty() || json().is_object(), "an object");
    StoredTexts flat;
    for (auto item = json().begin(); item != json().end(); ++item) {
      if (std::ranges::find(left_out, item.key()) == left_out.end()) {
        (*this)[item.key()].flatten(item.key(), 1, flat);
      }
    }
    return flat;
  }

 private:
  // Far beyond any time, size or rate, and small enough that sums of squares stay finite.
  static constexpr double largest_amount = 1e30;
  static constexpr int deepest_setting = 8;

  StoredField(const nlohmann::json* value, std::string path)
      : value_(value), path_(std::move(path)) {}

  static bool is_amount(const nlohmann::json& value) {
    return value.is_number() && value.get<double>() >= 0 && value.get<double>() <= largest_amount;
  }

  // JSON has one kind of number, so a tool that rewrites the file may spell 64 as 64.0.
  [[nodiscard]] bool is_whole_from(double least) const {
    const double value = json().is_number() ? json().get<double>() : -1;
    return value >= least && value < 0x1p63 && value == std::floor(value);
  }

  [[nodiscard]] const nlohmann::json& json() const {
    static const nlohmann::json null;
    return value_ != nullptr ? *value_ : null;
  }

  void flatten(const std::string& key, int depth, StoredTexts& flat) const {
    if (json().is_object() && depth < deepest_setting) {
      for (auto item = json().begin(); item != json().end(); ++item) {
        (*this)[item.key()].flatten(key + "." + item.key(), depth + 1, flat);
      }
    } else if (!is_empty()) {
      require(std::all_of(json().begin(), json().end(), std::mem_fn(&nlohmann::json::is_primitive)),
              "a setting");
      flat[key] = json().is_string() ? text() : json().dump();
    }
  }

  const nlohmann::json* value_;  // null for a key that is absent
  std::string path_;
};

}  // namespace plugbench

// Whether a check that passed could have failed. Zeros, constants, values that overflowed and
// changes that are smaller than their rounding agree with almost any kernel.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "plugins/backends/graph/estimate.hpp"

namespace oracle {

using engine::Estimate;
using engine::few_units;
using engine::fp32_unit;
using engine::Precision;
using engine::Sum;
using engine::unit_of;

// Results by their names in messages, such as "the bias's gradient".
using ResultNames = std::set<std::string>;

class Evidence {
 public:
  void add(const std::string& result, Estimate compared) { results_[result].push_back(compared); }

  // The results in which even an error of a half would have shown nowhere.
  [[nodiscard]] ResultNames blind() const { return lacking(0.5, 0); }
  // Those in which a small error would have shown in few elements, or only in equal ones.
  [[nodiscard]] ResultNames weak(const Precision& precision) const {
    return lacking(std::clamp(128 * precision.unit(), 1.0 / 128, 0.5), 0.25);
  }

 private:
  [[nodiscard]] ResultNames lacking(double error_share, double elements_share) const {
    ResultNames names;
    for (const auto& [name, estimates] : results_) {
      std::set<double> telling;
      for (const Estimate& each : estimates) {
        if (each.tolerance < error_share * std::abs(each.value - each.before)) {
          telling.insert(each.value);
        }
      }
      if (telling.empty() || static_cast<double>(telling.size()) <
                                 elements_share * static_cast<double>(estimates.size())) {
        names.insert(name);
      }
    }
    return names;
  }

  std::map<std::string, std::vector<Estimate>> results_;
};

// The reason that a kernel with these blind results is not verified.
inline std::string blindness_text(const ResultNames& blind) {
  return "no operands that were tried could show an error in " + *blind.begin();
}

}  // namespace oracle

// A linear map along one axis whose weights are known while the model loads, such as interpolation.
#pragma once

#include "plugins/workloads/onnx/value.hpp"

namespace onnx_model {

class Taps {
 public:
  // For `results` places of at most `most_each` taps. Refuses a table that would be too large.
  Taps(Builder& builder, int64_t results, int64_t most_each);

  // Adds a share of the input's place `index` to the current result.
  void add(int64_t index, double weight);
  // Scales the current result's weights to a sum of 1.
  void normalize();
  void end_result() { starts_.push_back(indices_.size()); }

  // Takes the cheapest form: nothing, a gather, or a weighted sum.
  [[nodiscard]] Value applied(const Value& x, int64_t axis) const;

 private:
  std::vector<size_t> starts_{0};
  Shape indices_;
  std::vector<double> weights_;
};

}  // namespace onnx_model

// The elementwise functions, over runs of floats of any length and alignment.
#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "plugins/backends/cpu/simd/sums.hpp"
#include "plugins/backends/graph/functions.hpp"

namespace cpu {

struct Operation {
  engine::Function function;
  float parameter = 0;
  bool gradient = false;  // the second argument times the function's slope at the first
};

// Arguments that the function does not take are null. The result may be at the address of any.
void apply(Operation operation, const std::array<const float*, 3>& arguments, float* result,
           int64_t count);

// An activation in two parts: bounds, which a kernel applies in its registers at almost no cost,
// and whatever they cannot express, as a pass over values that are still in cache.
struct SplitActivation {
  float least = -std::numeric_limits<float>::infinity();
  float most = std::numeric_limits<float>::infinity();
  engine::Activation rest;

  SplitActivation() = default;
  explicit SplitActivation(engine::Activation whole) {
    if (whole.kind == engine::Function::relu || whole.kind == engine::Function::relu6) {
      least = 0;
      most = whole.kind == engine::Function::relu ? most : 6;
    } else {
      rest = whole;
    }
  }
  [[nodiscard]] bool has_bounds() const { return least == 0; }
  void apply_rest(float* values, int64_t count) const {
    if (rest) {
      apply({rest.kind, static_cast<float>(rest.parameter)}, {values}, values, count);
    }
  }
};

// Writes exp(x - largest), perhaps over x, and returns the sum of that.
double exponentiate(const float* x, float largest, float* result, int64_t count);

}  // namespace cpu

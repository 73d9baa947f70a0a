// Products with filters that are transformed on their way to the multiplications, and never stored.
#pragma once

#include "plugins/backends/cpu/winograd/transforms.hpp"

namespace cpu::winograd {

// A slab's rows are read in groups of this many, whatever those past the last hold.
constexpr int64_t row_unit = 4;

// For one vector of outputs, and up to `group` inputs.
struct FilterProducts {
  const float* filters;  // [input][3][3][output]. As many again are prefetched after these
  int64_t count;
  int64_t rows;
  Slab inputs;  // whose row_stride is `group`
  Slab products;
  bool accumulate;
};

void multiply_by_filters(const FilterProducts& operands);

}  // namespace cpu::winograd

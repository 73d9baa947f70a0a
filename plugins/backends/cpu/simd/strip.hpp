// One thread's product of a few rows with a block of the right operand that is in its cache.
#pragma once

#include <span>

#include "plugins/backends/cpu/simd/functions.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {

// result = bounds(left right + bias + addend). Nothing needs to be aligned.
struct Strip {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Left left;
  int64_t left_tile_stride;  // from one group of tile_rows to the next
  // Its rows are read up to a whole number of vectors, and its panel_stride is never 0.
  Right right;
  float* result;
  const int64_t* row_offsets;  // in the result and the addend
  const float* addend;         // may be null, or the result itself
  const float* bias;           // may be null
  SplitActivation activation;  // only its bounds are applied
  // Cache lines to fetch meanwhile, at an even pace. There is at least one.
  std::span<const float* const> upcoming;
};

void multiply_strip(const Strip& strip);

}  // namespace cpu

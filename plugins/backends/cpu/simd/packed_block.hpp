// One thread's product of rows that lie in memory with a block of a packed weight.
#pragma once

#include "plugins/backends/cpu/simd/functions.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {

constexpr int64_t fewest_block_rows = 3;

// Where a block's factors start.
struct BlockFactors {
  const float* left;
  const float* panels;  // each has rows of panel_floats(), padded at the weight's last column
};

// result = activation(left right + bias + addend). Only the panels need to be aligned.
struct PackedBlock {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  BlockFactors factors;
  BlockFactors next;  // to fetch meanwhile, as if that block had this one's size
  int64_t left_stride;
  int64_t panel_stride;
  float* result;
  int64_t result_stride;
  const float* addend;  // laid out as the result. It may be null, or the result itself
  const float* bias;    // may be null
  SplitActivation activation;
};

void multiply_block(const PackedBlock& block);

}  // namespace cpu

// One thread's part of a product with a stored weight, and the rounding of its left operand.
#pragma once

#include <string>

#include "plugins/backends/graph/stored_matrix.hpp"

namespace cpu {

// result = left weights + bias + addend, for some rows and some of the matrix's panels. Each
// pointer is to the first column of the first of those rows. The operands are those of
// StoredMatmul.
struct StoredBlock {
  engine::StoredMatrix matrix;
  const uint8_t* weights = nullptr;
  int64_t first_panel = 0;
  int64_t panels = 0;
  int64_t rows = 0;
  const void* left = nullptr;  // codes for integer weights, and else floats
  const float* scales = nullptr;
  const int32_t* offsets = nullptr;
  const float* bias = nullptr;
  const float* addend = nullptr;
  float* result = nullptr;
};

void multiply_stored(const StoredBlock& block);
// One row of RoundRows.
void round_row(const float* x, int64_t depth, int64_t run, int8_t* codes, float* scales,
               int32_t* offsets);
// Highway's name for the instruction set of these two. AVX3_DL is the one with VNNI.
std::string stored_target();

}  // namespace cpu

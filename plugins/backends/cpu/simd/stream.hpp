// One thread's product of a few rows with a large matrix, which it reads once, where it is.
#pragma once

#include <cstdint>

namespace cpu {

// result = left right
struct StreamedProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const float* left;  // [rows, depth], with no gaps
  const void* right;
  bool narrow;           // the right operand is bf16, and else fp32
  bool transposed;       // it is stored as [columns, depth]
  int64_t right_stride;  // between its stored rows
  float* result;
  int64_t result_stride;
};

void multiply_streaming(const StreamedProduct& product);

}  // namespace cpu

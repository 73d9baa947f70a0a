// Reductions over runs of floats of any length and alignment. Sums are fp32 over short stretches,
// and fp64 across them.
#pragma once

#include <cstdint>

namespace cpu {

// The elements of a stretch.
constexpr int64_t summed_stretch = 1024;

// A NaN is the largest.
float largest_of(const float* x, int64_t count);

double sum_of(const float* x, int64_t count);
// Of (a - a_origin) * (b - b_origin).
double sum_of_products(const float* a, float a_origin, const float* b, float b_origin,
                       int64_t count);

// Layer norm or RMS norm of rows that lie side by side. `y` may be `x`, and the rest may be null.
struct NormalizedRows {
  int64_t rows;
  int64_t columns;
  bool centered;
  double epsilon;
  const float* x;
  float* y;
  const float* scale;
  const float* shift;
  float* means;
  float* inverse_deviations;
};
void normalize_rows(const NormalizedRows& norm);

}  // namespace cpu

// Batch norm's passes over one run of floats. Each element of the run has its own entry in the
// tables of coefficients and of sums, which are padded to whole cache lines and start on one.
#pragma once

#include "plugins/backends/cpu/simd/functions.hpp"

namespace cpu {

// sums += x - pivot, and squares += (x - pivot)^2
void add_moments(const float* x, const float* pivot, int64_t count, float* sums, float* squares);

// y = bounds((x - mean) * gain + shift + addend). The addend may be null.
struct Normalization {
  const float *mean, *gain, *shift;
  SplitActivation activation;
  bool streams;  // y is written past the caches, where it is aligned
};
void normalize_run(const Normalization& with, const float* x, const float* addend, int64_t count,
                   float* y);

// Which elements of a run pass a ReLU, at a bit for each.
constexpr int64_t gate_bytes(int64_t count) {
  // The narrowest vectors use half of each byte, and the last one may be accessed as 8 bytes.
  return count / 4 + 8;
}

// sums += g, and products += g * (x - mean), where g is dy or, if `y` is not null, dy where y is
// strictly between 0 and `most`. Each of `gated` and `gates` may be null.
struct GradientSums {
  const float* mean;
  float most;
  float *sums, *products;
};
void add_gradients(const GradientSums& with, const float* x, const float* y, const float* dy,
                   int64_t count, float* gated, uint8_t* gates);

// dx = g * gain + (x - mean) * slope + offset, where g is dy as `gates`, if not null, let it pass.
struct InputGradient {
  const float *mean, *gain, *slope, *offset;
  bool streams;
};
void input_gradient_run(const InputGradient& with, const float* x, const float* dy,
                        const uint8_t* gates, int64_t count, float* dx);

// Makes what this thread has streamed visible to the others.
void finish_streaming();

}  // namespace cpu

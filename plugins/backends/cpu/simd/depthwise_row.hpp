// A whole row of a depthwise convolution whose taps lie side by side along the width. It loads each
// pixel once for all taps that meet it.
#pragma once

#include "plugins/backends/cpu/simd/depthwise.hpp"

namespace cpu {

struct RowShape {
  int64_t taps;
  int64_t stride;
  int64_t shift;  // the column that the first pixel's first tap reads
  int64_t source_pixels;
  int64_t target_pixels;
  int64_t channels;
  // Among the filters of a line, in floats.
  int64_t first_filter;
  int64_t filter_step;
};

struct DepthwiseRow {
  std::span<const PixelRun::Tap> lines;  // the rows of the source that it reads
  const float* filters;
  const float* bias;           // may be null
  SplitActivation activation;  // only its bounds are applied
  float* target;
  const float* source_ahead;  // as many rows as the stride are prefetched from here
};

using RowKernel = void (*)(const RowShape& shape, const DepthwiseRow& row);
// Null for a shape that only convolve_channels takes.
RowKernel row_kernel_for(const RowShape& shape);

}  // namespace cpu

// The inner loops of a depthwise convolution, over pixels that all have the same taps.
#pragma once

#include <span>

#include "plugins/backends/cpu/simd/functions.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {

// Memory that the next row needs, which the loops fetch a little at a time. They meet it in an
// order that the processor's own prefetching cannot follow.
struct RowAhead {
  const float* next = nullptr;
  const float* end = nullptr;
  int64_t pace = 1;  // in cache lines, for each one of the target that is done

  void fetch(int64_t target_lines) {
    for (int64_t i = 0; i < pace * target_lines && next < end; ++i, next += line_floats) {
      __builtin_prefetch(next, 0, 2);
    }
  }
};

// Steps and offsets are in floats.
struct PixelRun {
  struct Tap {
    const float* source;  // for the first pixel
    int64_t filter;       // where its row of channels is, among the filters or their sums
  };

  std::span<const Tap> taps;
  int64_t pixels;
  int64_t channels;
  int64_t source_step;
  int64_t target_step;
  RowAhead* source_ahead;
  RowAhead* target_ahead;
};

// target = bounds(bias + the sum of source * filter over the taps). The bias may be null.
void convolve_channels(const PixelRun& run, const float* filters, const float* bias,
                       const SplitActivation& activation, float* target);
// For each tap, sums += the sum of source * target over the pixels.
void correlate_channels(const PixelRun& run, const float* target, float* sums);

}  // namespace cpu

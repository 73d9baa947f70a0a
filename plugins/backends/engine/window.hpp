// The sliding window of a convolution or a pool.
#pragma once

#include "plugins/backends/engine/tensor.hpp"

namespace engine {

// One entry for each spatial axis. A pool that rounds up may hang over the end of `after`.
struct Window {
  Shape size;
  Shape stride;
  Shape before;
  Shape after;
};

struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t before = 0;
  int64_t after = 0;

  // Where an output's window starts in the input; below 0 in the padding.
  [[nodiscard]] PB_HOST_DEVICE int64_t start(int64_t at) const { return at * stride - before; }
  // The part of that window that is inside the input.
  [[nodiscard]] PB_HOST_DEVICE int64_t first(int64_t at) const {
    return start(at) < 0 ? 0 : start(at);
  }
  [[nodiscard]] PB_HOST_DEVICE int64_t end(int64_t at) const {
    return start(at) + size < input ? start(at) + size : input;
  }
  // What an average divides by: padding counts, and the overhang does not.
  [[nodiscard]] PB_HOST_DEVICE int64_t divisor(int64_t at) const {
    return start(at) + size < input + after ? size : input + after - start(at);
  }
  // The outputs whose windows hold an input.
  [[nodiscard]] PB_HOST_DEVICE int64_t first_reader(int64_t at) const {
    return at + before < size ? 0 : (at + before - size) / stride + 1;
  }
  [[nodiscard]] PB_HOST_DEVICE int64_t end_reader(int64_t at) const {
    const int64_t past = (at + before) / stride + 1;
    return past < output ? past : output;
  }
};

// Any window as a three-dimensional one, whose leading axes may have length 1.
struct Geometry {
  Axis depth;
  Axis height;
  Axis width;
};

inline Geometry geometry_of(const Window& window, const Shape& input, const Shape& output) {
  Geometry geometry;
  Axis* const axes[] = {&geometry.depth, &geometry.height, &geometry.width};
  const size_t rank = window.size.size();
  for (size_t i = 0; i < rank; ++i) {
    *axes[3 - rank + i] = {input[i + 2],     output[i + 2],    window.size[i],
                           window.stride[i], window.before[i], window.after[i]};
  }
  return geometry;
}

}  // namespace engine

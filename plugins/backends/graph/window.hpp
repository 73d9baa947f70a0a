// The sliding window of a convolution or a pool.
#pragma once

#include "plugins/backends/graph/tensor.hpp"

namespace engine {

// One entry for each spatial axis. A pool that rounds up may hang over the end of `after`.
struct Window {
  Shape size;
  Shape stride;
  Shape before;
  Shape after;
  // These two are for convolutions alone.
  Shape dilation;  // empty where all taps are side by side
  int64_t groups = 1;

  [[nodiscard]] int64_t dilation_of(size_t axis) const {
    return dilation.empty() ? 1 : dilation[axis];
  }
  [[nodiscard]] bool is_plain() const { return dilation.empty() && groups == 1; }
};

template <class Index>
struct BasicAxis {
  Index input = 1;
  Index output = 1;
  Index size = 1;
  Index stride = 1;
  Index before = 0;
  Index after = 0;

  // Where an output's window starts in the input; below 0 in the padding.
  [[nodiscard]] PB_HOST_DEVICE Index start(Index at) const { return at * stride - before; }
  // The part of that window that is inside the input.
  [[nodiscard]] PB_HOST_DEVICE Index first(Index at) const { return start(at) < 0 ? 0 : start(at); }
  [[nodiscard]] PB_HOST_DEVICE Index end(Index at) const {
    return start(at) + size < input ? start(at) + size : input;
  }
  // What an average divides by: padding counts, and the overhang does not.
  [[nodiscard]] PB_HOST_DEVICE Index divisor(Index at) const {
    return start(at) + size < input + after ? size : input + after - start(at);
  }
  // The outputs whose windows hold an input.
  [[nodiscard]] PB_HOST_DEVICE Index first_reader(Index at) const {
    return at + before < size ? 0 : (at + before - size) / stride + 1;
  }
  [[nodiscard]] PB_HOST_DEVICE Index end_reader(Index at) const {
    const Index past = (at + before) / stride + 1;
    return past < output ? past : output;
  }
};
using Axis = BasicAxis<int64_t>;

// A window with no dilation as a three-dimensional one, whose leading axes may have length 1.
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

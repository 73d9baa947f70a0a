// A tensor of a compiled program: a view of a buffer whose address is known only when it runs.
#pragma once

#include <plugbench/tensor.hpp>

namespace engine {

using pb::Shape;
using BufferId = int32_t;

// The two are the same for a tensor with no spatial axes.
enum class Layout { planar, channels_last };

// Any tensor, seen as batch x channels x positions.
struct Extent {
  int64_t batch;
  int64_t channels;
  int64_t positions;
  bool channels_last;

  [[nodiscard]] PB_HOST_DEVICE int64_t count() const { return batch * channels * positions; }
  [[nodiscard]] PB_HOST_DEVICE int64_t offset(int64_t sample, int64_t channel,
                                              int64_t position) const {
    return channels_last ? (sample * positions + position) * channels + channel
                         : (sample * channels + channel) * positions + position;
  }
  // The row-major index of the element at an offset in memory.
  [[nodiscard]] PB_HOST_DEVICE int64_t logical(int64_t at) const {
    if (!channels_last) {
      return at;
    }
    const int64_t row = at / channels;
    return (row / positions * channels + at % channels) * positions + row % positions;
  }
};

struct Tensor {
  Shape shape;
  PbType type{};
  Layout layout = Layout::planar;
  BufferId buffer = -1;

  // False for an operand that is absent.
  explicit operator bool() const { return buffer >= 0; }
  [[nodiscard]] int64_t count() const { return pb::element_count(shape); }
  [[nodiscard]] uint64_t bytes() const {
    return static_cast<uint64_t>(count() * pb::size_of(type));
  }
  // Where the two layouts coincide, it counts as channels-last if channels are the longer run.
  [[nodiscard]] Extent extent() const;
  // In elements.
  [[nodiscard]] Shape strides() const;
  [[nodiscard]] bool is_in(Layout other) const;
  // For a tensor that is in the planar layout.
  [[nodiscard]] Tensor reshaped(Shape other) const {
    return {std::move(other), type, Layout::planar, buffer};
  }
};

}  // namespace engine

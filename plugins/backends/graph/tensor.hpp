// A tensor of a compiled program: a view of a buffer whose address is known only when it runs.
#pragma once

#include <optional>
#include <plugbench/tensor.hpp>

namespace engine {

using pb::Shape;
using BufferId = int32_t;

constexpr size_t most_axes = 8;
constexpr uint64_t alignment_bytes = 256;

constexpr uint64_t aligned(uint64_t bytes) {
  return (bytes + alignment_bytes - 1) / alignment_bytes * alignment_bytes;
}

// `planar` is row-major, and `channels_last` has axis 1 innermost. Both are dense, and they are the
// same for a tensor with no spatial axes. Any other view is `strided`.
enum class Layout { planar, channels_last, strided };

// Integers are stored as int64, and booleans as uint8 that are 0 or 1.
inline bool is_real(PbType type) {
  return type.code == PB_TYPE_FLOAT || type.code == PB_TYPE_BFLOAT;
}

// How a device stores tensors in one precision.
struct Formats {
  PbType compute = pb::float32;    // activations and their gradients
  PbType exact = pb::float32;      // statistics, sums, constants and targets
  Layout layout = Layout::planar;  // of what convolutions, pools and batch norm read and write
  bool scales_loss = false;
  bool rounds_activations = false;  // to int8, for products with integer weights

  // Whether products read a 16-bit copy of the weights.
  [[nodiscard]] bool is_narrow() const { return compute.bits < 32; }
};

// A dense tensor, seen as batch x channels x positions.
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
  int64_t offset = 0;     // in elements, from the start of the buffer
  Shape view_strides;     // only where the layout is `strided`; read them through strides()
  bool constant = false;  // it keeps its values until the kernels are next refreshed
  // All of a weight that no other step reads, so that a kernel's cache may take its place.
  bool replaceable = false;

  // False for an operand that is absent.
  explicit operator bool() const { return buffer >= 0; }
  [[nodiscard]] int64_t count() const { return pb::element_count(shape); }
  // An element that a broadcast repeats counts once.
  [[nodiscard]] uint64_t bytes() const;
  // The elements from its first to its last in memory, with the gaps.
  [[nodiscard]] int64_t span() const;
  // Where the two dense layouts coincide, it counts as channels-last if channels are the longer
  // run.
  [[nodiscard]] Extent extent() const;
  // In elements. None is negative, and that of an axis of length 1 means nothing.
  [[nodiscard]] Shape strides() const;
  [[nodiscard]] bool is_in(Layout other) const;
  // Its axes from the outermost in memory to the innermost.
  [[nodiscard]] std::vector<size_t> memory_order() const;

  // Another view of the same buffer, which starts `skipped` elements later.
  [[nodiscard]] Tensor viewed(Shape new_shape, const Shape& new_strides, int64_t skipped = 0) const;
  // Nothing if no strides give that shape.
  [[nodiscard]] std::optional<Tensor> try_reshape(const Shape& other) const;
  // For a tensor that is in the planar layout.
  [[nodiscard]] Tensor reshaped(Shape other) const {
    return {std::move(other), type, Layout::planar, buffer, offset, {}, constant};
  }
  // By NumPy's rules. An absent tensor stays absent.
  [[nodiscard]] Tensor broadcast_to(const Shape& other) const;
};
using Tensors = std::vector<Tensor>;

// 0, 1, 2 and so on.
std::vector<size_t> every_axis(size_t rank);

// The strides of a dense tensor whose axes lie in this order, the outermost first.
Shape dense_strides(const Shape& shape, const std::vector<size_t>& order);
Shape row_major_strides(const Shape& shape);

// Where the element of a row-major index is.
inline int64_t offset_of(int64_t index, const Shape& shape, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    offset += index % shape[axis] * strides[axis];
  }
  return offset;
}

// The fewest nested loops that visit tensors of one shape together, the outermost first, in the
// memory order of the first tensor. There is at least one.
struct Loops {
  Shape lengths;
  std::vector<Shape> strides;  // for each tensor, its stride in each loop
};
Loops loops_over(const Tensors& tensors);

}  // namespace engine

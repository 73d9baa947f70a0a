// The shape rule that convolutions and pools share.
#include <format>

#include "plugins/backends/engine/ops/ops.hpp"

namespace engine {

size_t spatial_rank(const Definition& definition) {
  const Shape& shape = definition.input(0).shape;
  if (shape.size() < 3 || shape.size() > 5) {
    throw pb::Error("its input is " + pb::to_string(shape) +
                    ", but it needs a batch, channels and 1 to 3 spatial axes");
  }
  return shape.size() - 2;
}

Shape slide(const Shape& input, const Window& window, bool round_up) {
  Shape output = input;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const int64_t length = input[axis + 2];
    const int64_t stride = window.stride[axis];
    const int64_t room = length + window.before[axis] + window.after[axis] - window.size[axis] +
                         (round_up ? stride - 1 : 0);
    if (room < 0) {
      throw pb::Error(std::format("its window {} does not fit in its input {}; use a larger input",
                                  pb::to_string(window.size), pb::to_string(input)));
    }
    // Rounding up never adds a window that starts past the input.
    const bool starts_outside = round_up && room / stride * stride >= length + window.before[axis];
    output[axis + 2] = room / stride + (starts_outside ? 0 : 1);
  }
  return output;
}

}  // namespace engine

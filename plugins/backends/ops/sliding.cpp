#include "plugins/backends/ops/sliding.hpp"

#include <format>

namespace engine {

size_t spatial_rank(const Definition& definition) {
  const Shape& shape = definition.shape(definition.input(0));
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
    const int64_t reach = (window.size[axis] - 1) * window.dilation_of(axis) + 1;
    const int64_t room =
        length + window.before[axis] + window.after[axis] - reach + (round_up ? stride - 1 : 0);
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

Attributes attributes_of(const Window& window) {
  Attributes attributes;
  attributes.set("window", window.size).set("stride", window.stride);
  attributes.set("before", window.before).set("after", window.after);
  if (!window.is_plain()) {
    attributes.set("dilation", window.dilation).set("groups", window.groups);
  }
  return attributes;
}

Window window_of(const Attributes& attributes) {
  Window window{attributes.integers("window"), attributes.integers("stride"),
                attributes.integers("before"), attributes.integers("after")};
  if (attributes.has("groups")) {
    window.dilation = attributes.integers("dilation");
    window.groups = attributes.integer("groups");
  }
  return window;
}

Sliding::Sliding(const Window& window, const Shape& input, const Shape& output) {
  const size_t rank = window.size.size();
  for (size_t i = 0; i < rank; ++i) {
    lines.at(3 - rank + i) = {{input[i + 2], output[i + 2], window.size[i], window.stride[i],
                               window.before[i], window.after[i]},
                              window.dilation_of(i)};
  }
}

double Sliding::divisor(int64_t output) const {
  const Place at = place_of(output, &Axis::output);
  return static_cast<double>(lines[0].divisor(at[0]) * lines[1].divisor(at[1]) *
                             lines[2].divisor(at[2]));
}

Sliding::Place Sliding::place_of(int64_t position, int64_t Axis::* length) const {
  const int64_t height = lines[1].*length;
  const int64_t width = lines[2].*length;
  return {position / width / height, position / width % height, position % width};
}

}  // namespace engine

// A convolutional layer's three ops, as the engine would ask for them.
#pragma once

#include "plugins/backends/device/device.hpp"
#include "plugins/backends/ops/conv.hpp"

namespace testing {

struct Layer {
  pb::Shape input;
  int64_t outputs;
  engine::Window window;
  engine::Function kind = engine::Function::relu;
  bool has_bias = true;
};

inline engine::Window same_padded(const pb::Shape& size) {
  engine::Window window{size, pb::Shape(size.size(), 1)};
  for (const int64_t length : size) {
    window.before.push_back((length - 1) / 2);
    window.after.push_back(length / 2);
  }
  return window;
}

// x, w, y and the bias are buffers 0 to 3, and their gradients 4 to 6.
struct Passes {
  Passes(const Layer& layer, int32_t precision, engine::Layout layout) {
    const PbType type = precision == PB_PRECISION_BF16   ? pb::bfloat16
                        : precision == PB_PRECISION_FP16 ? pb::float16
                                                         : pb::float32;
    const engine::Window& window = layer.window;
    pb::Shape filter{layer.outputs, layer.input[1] / window.groups};
    pb::Shape output{layer.input[0], layer.outputs};
    for (size_t axis = 0; axis < window.size.size(); ++axis) {
      const int64_t padded = layer.input[axis + 2] + window.before[axis] + window.after[axis];
      filter.push_back(window.size[axis]);
      output.push_back((padded - (window.size[axis] - 1) * window.dilation_of(axis) - 1) /
                           window.stride[axis] +
                       1);
    }
    const engine::Tensor x{layer.input, type, layout, 0};
    const engine::Tensor w{filter, type, layout, 1};
    const engine::Tensor bias{{layer.outputs}, type, {}, layer.has_bias ? 3 : -1};
    const engine::Tensor dy{output, type, layout, 6};
    forward = {window, {layer.kind, 1}, x, w, bias, {output, type, layout, 2}};
    data = {window, dy, w, {layer.input, type, layout, 4}};
    weights = {window, x, dy, {filter, pb::float32, layout, 5}};
  }

  engine::ConvForward forward;
  engine::ConvBackwardData data;
  engine::ConvBackwardWeights weights;
};

}  // namespace testing

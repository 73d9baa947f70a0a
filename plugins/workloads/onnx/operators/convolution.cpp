// Convolutions, and Col2Im, which adds up the patches that a convolution would read.
#include <algorithm>
#include <format>

#include "plugins/workloads/onnx/operators/operands.hpp"
#include "plugins/workloads/onnx/operators/taps.hpp"
#include "plugins/workloads/onnx/operators/window.hpp"

namespace onnx_model {
namespace {

Window filter_window(Operation& node) {
  require_rank(node.input(0), 3, 5, "its input");
  const Value& w = node.input(1);
  require_rank(w, node.input(0).rank(), node.input(0).rank(), "its weight");
  const Shape size(w.shape.begin() + 2, w.shape.end());
  if (node.integers("kernel_shape", size) != size) {
    throw pb::Error("its kernel_shape is not that of its weight " + pb::to_string(w.shape));
  }
  return {node, size};
}

pb::Spec filter_spec(const Window& window, int64_t outputs, int64_t groups) {
  pb::Spec spec = pb::Spec().stride(window.stride).dilation(window.dilation).groups(groups);
  return spec.set("window", window.size).set("outputs", outputs);
}

Value filter_input(Operation& node, size_t index) {
  return node.builder.trained(node.optional_input(index));
}

Values convolve(Operation& node) {
  Window window = filter_window(node);
  window.pad_automatically(node, node.input(0));
  pb::Spec spec = filter_spec(window, node.input(1).shape[0], node.integer("group", 1));
  spec.padding(window.before).padding_after(window.after);
  return {
      node.builder.op("conv", {node.input(0), filter_input(node, 1), filter_input(node, 2)}, spec)};
}

// Sets the padding to what is cut from each end of all that the filter reaches. A negative one adds
// places that hold only the bias.
void settle_transposed_padding(Operation& node, Window& window) {
  const Value& x = node.input(0);
  const size_t rank = window.size.size();
  const Shape extra =
      checked_lengths(node.integers("output_padding", Shape(rank)), rank, 0, "its output_padding");
  Shape wanted = node.integers("output_shape", Shape{});
  if (wanted.size() == rank + 2) {
    wanted.erase(wanted.begin(), wanted.begin() + 2);
  }
  if (!wanted.empty()) {
    checked_lengths(wanted, rank, 1, "its output_shape");
  }
  const std::string mode = auto_pad_of(node);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t spread = pb::element_count({x.shape[axis + 2], window.stride[axis]});
    const int64_t full = spread - window.stride[axis] + window.reach(axis) + extra[axis];
    if (!wanted.empty() || mode != "NOTSET") {
      const int64_t length = !wanted.empty() ? wanted[axis] : (mode == "VALID" ? full : spread);
      window.split_padding(axis, std::max<int64_t>(full - length, 0), mode == "SAME_UPPER");
      window.after[axis] -= std::max<int64_t>(length - full, 0);
    }
    if (window.before[axis] + window.after[axis] >= full) {
      throw pb::Error("its padding leaves nothing of its input " + pb::to_string(x.shape));
    }
    window.after[axis] -= extra[axis];
  }
}

Values convolve_transposed(Operation& node) {
  Window window = filter_window(node);
  settle_transposed_padding(node, window);
  // The op cuts both ends alike, less its output_padding. What remains to be done is rare.
  Shape padding;
  Shape extra;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const int64_t most_extra = window.stride[axis] - 1;
    padding.push_back(std::clamp<int64_t>(window.after[axis] + most_extra, 0, window.before[axis]));
    extra.push_back(std::clamp<int64_t>(padding[axis] - window.after[axis], 0, most_extra));
  }
  const int64_t groups = checked_lengths({node.integer("group", 1)}, 1, 1, "its groups")[0];
  const int64_t outputs = pb::element_count({node.input(1).shape[1], groups});
  Value y =
      node.builder.op("conv_transpose", {node.input(0), filter_input(node, 1)},
                      filter_spec(window, outputs, groups).padding(padding).output_padding(extra));
  for (int64_t axis = 0; axis < std::ssize(padding); ++axis) {
    y = with_border(y, axis + 2, padding[axis] - window.before[axis],
                    padding[axis] - extra[axis] - window.after[axis], node.builder.scalar(0));
  }
  const Value bias = filter_input(node, 2);
  if (!bias) {
    return {y};
  }
  require_shape(bias, {outputs}, "its bias");
  return {y + reshape(bias, shape_along(y, 1, outputs))};
}

// On one axis, from [taps of the window, windows] to the image.
Taps patch_taps(Builder& builder, const Window& window, size_t axis, int64_t length) {
  const int64_t windows = window.count(axis, length);
  Taps taps(builder, length, window.size[axis]);
  for (int64_t place = 0; place < length; ++place) {
    for (int64_t tap = 0; tap < window.size[axis]; ++tap) {
      const int64_t start = place + window.before[axis] - tap * window.dilation[axis];
      if (start >= 0 && start % window.stride[axis] == 0 && start / window.stride[axis] < windows) {
        taps.add(tap * windows + start / window.stride[axis], 1);
      }
    }
    taps.end_result();
  }
  return taps;
}

Values columns_to_image(Operation& node) {
  const Value& x = node.input(0);
  require_rank(x, 3, 3, "its input");
  const Shape image = known_integers(node.input(1), "its image_shape");
  if (image.empty() || image.size() > 3) {
    throw pb::Unsupported(std::format("its image has {} axes, not 1 to 3", image.size()));
  }
  const int64_t rank = std::ssize(image);
  checked_lengths(image, rank, 1, "its image_shape");
  const Window window(node, checked_lengths(known_integers(node.input(2), "its block_shape"), rank,
                                            1, "its block_shape"));
  Shape windows;
  for (int64_t axis = 0; axis < rank; ++axis) {
    windows.push_back(window.count(axis, image[axis]));
  }
  const int64_t block = pb::element_count(window.size);
  const int64_t channels = std::max<int64_t>(x.shape[1] / block, 1);
  require_shape(x, {x.shape[0], channels * block, pb::element_count(windows)}, "its input");
  Shape apart{x.shape[0] * channels};
  apart.insert(apart.end(), window.size.begin(), window.size.end());
  apart.insert(apart.end(), windows.begin(), windows.end());
  Shape order{0};
  Shape paired{x.shape[0], channels};
  for (int64_t axis = 0; axis < rank; ++axis) {
    order.insert(order.end(), {1 + axis, 1 + rank + axis});
    paired.push_back(window.size[axis] * windows[axis]);
  }
  Value y = reshape(transpose(reshape(x, apart), order), paired);
  for (int64_t axis = 0; axis < rank; ++axis) {
    y = patch_taps(node.builder, window, axis, image[axis]).applied(y, axis + 2);
  }
  return {cast(y, x.kind)};
}

Operators convolution_operators() {
  return {{"Conv", convolve}, {"ConvTranspose", convolve_transposed}, {"Col2Im", columns_to_image}};
}

const Registration convolution_registration(convolution_operators);

}  // namespace
}  // namespace onnx_model

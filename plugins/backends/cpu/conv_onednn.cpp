// Direct convolutions, on oneDNN. Activations keep the graph's layout, and each pass reorders the
// weights to the one that it likes: they are small beside the work.
#include "plugins/backends/cpu/conv_direct.hpp"
#include "plugins/backends/cpu/onednn.hpp"

namespace cpu {
namespace {

constexpr auto direct_algorithm = dnnl::algorithm::convolution_direct;

// A convolution in oneDNN's terms, for any of the three passes.
struct Described {
  Described(const engine::Window& window, const Tensor& input, const Tensor& weights,
            const Tensor& output) {
    const engine::Layout layout =
        are_channels_last({input, output}) ? engine::Layout::channels_last : engine::Layout::planar;
    x = describe(input, layout);
    y = describe(output, layout);
    w = describe(weights, weights.layout);
    if (window.groups > 1) {
      pb::Shape shape = weights.shape;
      shape[0] /= window.groups;
      shape.insert(shape.begin(), window.groups);
      w = w.reshape(shape);
    }
    for (size_t axis = 0; axis < window.size.size(); ++axis) {
      gaps.push_back(window.dilation_of(axis) - 1);
    }
  }

  // These let the primitive choose the layout.
  [[nodiscard]] Descriptor any_w() const { return any_of(x.get_data_type()); }
  [[nodiscard]] Descriptor any_dw() const { return any_of(w.get_data_type()); }
  [[nodiscard]] Descriptor any_of(dnnl::memory::data_type type) const {
    return {w.get_dims(), type, dnnl::memory::format_tag::any};
  }

  Descriptor x, w, y;
  pb::Shape gaps;
};

// The backward passes ask for a forward one as a hint.
dnnl::convolution_forward::primitive_desc forward_of(const Described& conv,
                                                     const engine::Window& window,
                                                     bool training = true, const Tensor& bias = {},
                                                     engine::Activation activation = {}) {
  return {cpu_engine(),
          training ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference,
          direct_algorithm,
          conv.x,
          conv.any_w(),
          describe(bias),
          conv.y,
          window.stride,
          conv.gaps,
          window.before,
          window.after,
          attributes(activation)};
}

Kernel forward(const engine::ConvForward& op, bool training) {
  const Described conv(op.window, op.x, op.w, op.y);
  const auto description = forward_of(conv, op.window, training, op.bias, op.activation);
  Sequence sequence;
  const Locator w = sequence.reordered_weights(op.w, conv.w, description.weights_desc());
  sequence.add(description, {{DNNL_ARG_SRC, op.x},
                             {DNNL_ARG_WEIGHTS, w},
                             {DNNL_ARG_BIAS, op.bias},
                             {DNNL_ARG_DST, op.y}});
  return sequence.finish(op.activation);
}

Kernel backward_data(const engine::ConvBackwardData& op) {
  const Described conv(op.window, op.dx, op.w, op.dy);
  const dnnl::convolution_backward_data::primitive_desc description(
      cpu_engine(), direct_algorithm, conv.x, conv.any_w(), conv.y, op.window.stride, conv.gaps,
      op.window.before, op.window.after, forward_of(conv, op.window), attributes());
  Sequence sequence;
  const Locator w = sequence.reordered_weights(op.w, conv.w, description.weights_desc());
  sequence.add(description,
               {{DNNL_ARG_DIFF_DST, op.dy}, {DNNL_ARG_WEIGHTS, w}, {DNNL_ARG_DIFF_SRC, op.dx}});
  return sequence.finish();
}

// oneDNN 3.13's generated kernels give wrong weight gradients, and can write out of bounds, for
// some windows that are mostly padding: in bf16 one that is longer than the input, as in C3D's last
// layers, and in any precision one that is padded by more than half. Its GEMM form is sound.
bool trips_generated_kernels(const engine::ConvBackwardWeights& op) {
  const engine::Window& window = op.window;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    const int64_t reach = (window.size[axis] - 1) * window.dilation_of(axis) + 1;
    if (2 * std::max(window.before[axis], window.after[axis]) > reach ||
        (op.x.type == pb::bfloat16 && op.x.shape[axis + 2] < reach)) {
      return true;
    }
  }
  return false;
}

bool is_generated(std::string_view implementation) {
  return !implementation.starts_with("ref") && implementation.find("gemm:") == std::string::npos;
}

Kernel backward_weights(const engine::ConvBackwardWeights& op) {
  const Described conv(op.window, op.x, op.dw, op.dy);
  const auto hint = forward_of(conv, op.window);  // next_impl reads it
  dnnl::convolution_backward_weights::primitive_desc description(
      cpu_engine(), direct_algorithm, conv.x, conv.any_dw(), conv.y, op.window.stride, conv.gaps,
      op.window.before, op.window.after, hint, attributes());
  while (trips_generated_kernels(op) && is_generated(description.impl_info_str())) {
    if (!description.next_impl()) {
      throw pb::Unsupported("oneDNN has no sound weight gradient for so much padding");
    }
  }
  Sequence sequence;
  const Locator blocked = sequence.temporary(description.diff_weights_desc());
  sequence.add(
      description,
      {{DNNL_ARG_SRC, op.x}, {DNNL_ARG_DIFF_DST, op.dy}, {DNNL_ARG_DIFF_WEIGHTS, blocked}});
  sequence.add_reorder(description.diff_weights_desc(), blocked, conv.w, op.dw);
  return sequence.finish();
}

}  // namespace

Kernel by_onednn(const engine::ConvForward& op, const Target& target) {
  return translating([&] { return forward(op, target.training); });
}

Kernel by_onednn(const engine::ConvBackwardData& op, const Target& /*target*/) {
  return translating([&] { return backward_data(op); });
}

Kernel by_onednn(const engine::ConvBackwardWeights& op, const Target& /*target*/) {
  return translating([&] { return backward_weights(op); });
}

}  // namespace cpu

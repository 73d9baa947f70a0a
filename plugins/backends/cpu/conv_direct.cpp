// Direct convolutions, on oneDNN. Activations keep the graph's layout, and each pass reorders the
// weights to the one that it likes: they are small beside the work.
#include "plugins/backends/cpu/onednn.hpp"

namespace cpu {
namespace {

constexpr auto direct = dnnl::algorithm::convolution_direct;

// The backward passes ask for a forward one as a hint.
dnnl::convolution_forward::primitive_desc forward_of(const engine::ConvForward& op, bool training) {
  return {cpu_engine(),
          training ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference,
          direct,
          describe(op.x),
          Descriptor(op.w.shape, type_of(op.x), dnnl::memory::format_tag::any),
          describe(op.bias),
          describe(op.y),
          op.window.stride,
          op.window.before,
          op.window.after,
          attributes(op.activation)};
}

Kernel forward(const engine::ConvForward& op, bool training) {
  const auto description = forward_of(op, training);
  Sequence sequence;
  const Locator w = sequence.reordered_weights(op.w, description.weights_desc(), !training);
  sequence.add(description, {{DNNL_ARG_SRC, op.x},
                             {DNNL_ARG_WEIGHTS, w},
                             {DNNL_ARG_BIAS, op.bias},
                             {DNNL_ARG_DST, op.y}});
  return sequence.finish(op.activation);
}

Kernel backward_data(const engine::ConvBackwardData& op) {
  const dnnl::convolution_backward_data::primitive_desc description(
      cpu_engine(), direct, describe(op.dx), describe_any(op.w), describe(op.dy), op.window.stride,
      op.window.before, op.window.after, forward_of({op.window, {}, op.dx, op.w, {}, op.dy}, true),
      attributes());
  Sequence sequence;
  const Locator w = sequence.reordered_weights(op.w, description.weights_desc(), false);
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
    if (2 * std::max(window.before[axis], window.after[axis]) > window.size[axis] ||
        (op.x.type == pb::bfloat16 && op.x.shape[axis + 2] < window.size[axis])) {
      return true;
    }
  }
  return false;
}

bool is_generated(std::string_view implementation) {
  return !implementation.starts_with("ref") && implementation.find("gemm:") == std::string::npos;
}

Kernel backward_weights(const engine::ConvBackwardWeights& op) {
  const auto hint =
      forward_of({op.window, {}, op.x, op.dw, {}, op.dy}, true);  // next_impl reads it
  dnnl::convolution_backward_weights::primitive_desc description(
      cpu_engine(), direct, describe(op.x), describe_any(op.dw), describe(op.dy), op.window.stride,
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
  sequence.add_reorder(description.diff_weights_desc(), blocked, op.dw);
  return sequence.finish();
}

}  // namespace

Candidates direct_candidates(const engine::ConvForward& op, const Target& target) {
  return {{"primitive", [=] { return translating([&] { return forward(op, target.training); }); }}};
}

Candidates direct_candidates(const engine::ConvBackwardData& op, const Target& /*target*/) {
  return {{"primitive", [op] { return translating([&] { return backward_data(op); }); }}};
}

Candidates direct_candidates(const engine::ConvBackwardWeights& op, const Target& target) {
  Candidates found{
      {"primitive", [op] { return translating([&] { return backward_weights(op); }); }}};
  if (op.x.type == pb::float32 && op.x.layout == engine::Layout::channels_last) {
    found.insert(target.has_avx512 ? found.end() : found.begin(),
                 {"gemm", [=] { return gemm_weight_gradient(op, target.threads); }});
  }
  return found;
}

}  // namespace cpu

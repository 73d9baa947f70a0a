// Max pooling on oneDNN, whose workspace is the operation's `winners`.
#include "plugins/backends/cpu/onednn.hpp"

namespace cpu {
namespace {

// oneDNN has no rounding up: the overhang of the last window becomes padding.
pb::Shape padding_after(const engine::Window& window, const Tensor& x, const Tensor& y) {
  pb::Shape after(window.size.size());
  for (size_t axis = 0; axis < after.size(); ++axis) {
    const int64_t reach = (y.shape[axis + 2] - 1) * window.stride[axis] + window.size[axis];
    after[axis] = std::max<int64_t>(reach - window.before[axis] - x.shape[axis + 2], 0);
  }
  return after;
}

dnnl::pooling_forward::primitive_desc forward_of(const engine::MaxPoolForward& op) {
  dnnl::pooling_forward::primitive_desc description(
      cpu_engine(),
      op.winners ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference,
      dnnl::algorithm::pooling_max, describe(op.x), describe(op.y), op.window.stride,
      op.window.size, pb::Shape(op.window.size.size()), op.window.before,
      padding_after(op.window, op.x, op.y), attributes());
  if (op.winners && description.workspace_desc().get_size() > op.winners.bytes()) {
    throw pb::Unsupported("oneDNN wants more room for a max pool's indices than was planned");
  }
  return description;
}

}  // namespace

Kernel make_kernel(const engine::MaxPoolForward& op) {
  return translating([&] {
    Sequence sequence;
    sequence.add(forward_of(op),
                 {{DNNL_ARG_SRC, op.x}, {DNNL_ARG_DST, op.y}, {DNNL_ARG_WORKSPACE, op.winners}});
    return sequence.finish();
  });
}

Kernel make_kernel(const engine::MaxPoolBackward& op) {
  return translating([&] {
    Sequence sequence;
    sequence.add(
        dnnl::pooling_backward::primitive_desc(
            cpu_engine(), dnnl::algorithm::pooling_max, describe(op.dx), describe(op.dy),
            op.window.stride, op.window.size, pb::Shape(op.window.size.size()), op.window.before,
            padding_after(op.window, op.dx, op.dy),
            forward_of({op.window, op.dx, op.dy, op.winners}), attributes()),
        {{DNNL_ARG_DIFF_DST, op.dy}, {DNNL_ARG_WORKSPACE, op.winners}, {DNNL_ARG_DIFF_SRC, op.dx}});
    return sequence.finish();
  });
}

}  // namespace cpu

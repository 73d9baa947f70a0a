#include "plugins/backends/cuda/kernels/activation_backward.cuh"
#include "plugins/backends/cuda/kernels/gated.cuh"

namespace gpu {
namespace {

template <class T, int N>
struct Store {
  T* dx;  // null with no activation

  __device__ void operator()(const Site& at, const Floats<N>& gradient) const {
    if (dx != nullptr) {
      store(gradient, dx + at.offset);
    }
  }
};

template <class T, int N>
Kernel with(const engine::ActivationBackward& op, Lanes<T, N> /*lanes*/) {
  const auto sink_in = [dx = op.dx](const Frame& frame) { return Store<T, N>{frame.at<T>(dx)}; };
  if constexpr (N > 1) {
    if (is_gated(op.activation.kind)) {
      return activation_backward<T, N, GatedActivation>(op, op.dy.extent(), sink_in);
    }
  }
  return activation_backward<T, N>(op, op.dy.extent(), sink_in);
}

}  // namespace

bool has_kernel_for(const engine::ActivationBackward& op) {
  return is_simple_activation(op.activation.kind) ||
         (is_gated(op.activation.kind) &&
          op.dy.shape.back() * pb::size_of(op.dy.type) % pack_bytes == 0);
}

Kernel make_kernel(const engine::ActivationBackward& op) {
  Kernel kernel;
  with_lanes(op.dy.type, run_of(op.dy.extent()), [&](auto lanes) { kernel = with(op, lanes); });
  return kernel;
}

}  // namespace gpu

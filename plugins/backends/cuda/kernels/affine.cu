// A thread takes 16 bytes at a time, in a loop over the grid. Every branch goes the same way in all
// threads, and the kernel is bound by memory, so one kernel serves all combinations of operands.
#include "plugins/backends/cuda/kernels/affine.hpp"
#include "plugins/backends/cuda/kernels/lanes.cuh"

namespace gpu {
namespace {

template <class T, int N>
__global__ void affine_kernel(engine::Extent extent, bool by_channel, Affine op, float parameter) {
  for (int64_t i = first_index() * N; i < extent.count(); i += index_stride() * N) {
    const int64_t channel = by_channel ? channel_at(extent, i) : 0;
    Floats<N> sum = load<N>(static_cast<const T*>(op.x) + i);
    if (op.x_factor != nullptr) {
      multiply(sum, load_channels<N>(op.x_factor, extent, channel));
    }
    if (op.z != nullptr) {
      Floats<N> z = load<N>(static_cast<const T*>(op.z) + i);
      if (op.z_factor != nullptr) {
        multiply(z, load_channels<N>(op.z_factor, extent, channel));
      }
      add(sum, z);
    }
    if (op.shift != nullptr) {
      add(sum, load_channels<N>(op.shift, extent, channel));
    }
    if (op.bias != nullptr) {
      add(sum, load_channels<N>(static_cast<const T*>(op.bias), extent, channel));
    }
    // ReLU has a loop of its own, since it is cheaper than the jump that would find it.
    if (op.activation.kind == engine::Function::relu) {
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        sum.lanes[n] = engine::activate(engine::Function::relu, parameter, sum.lanes[n]);
      }
    } else if (op.activation.kind != engine::Function::none) {
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        sum.lanes[n] = engine::activate(op.activation.kind, parameter, sum.lanes[n]);
      }
    }
    store(sum, static_cast<T*>(op.y) + i);
  }
}

}  // namespace

void queue_affine(const PbContext& context, const Tensor& like, const Affine& affine) {
  const engine::Extent extent = like.extent();
  const bool by_channel = affine.bias != nullptr || affine.x_factor != nullptr ||
                          affine.z_factor != nullptr || affine.shift != nullptr;
  with_lanes(like.type, by_channel ? run_of(extent) : extent.count(), [&](auto lanes) {
    using L = decltype(lanes);
    launch(context, affine_kernel<typename L::Type, L::count>, grid_for(extent.count() / L::count),
           extent, by_channel, affine, static_cast<float>(affine.activation.parameter));
  });
}

void queue_epilogue(const Frame& frame, const Tensor& y, const Tensor& bias,
                    engine::Activation activation) {
  if (bias || activation) {
    queue_affine(frame.context, y, {frame.at(y), frame.at(y), activation, nullptr, frame.at(bias)});
  }
}

}  // namespace gpu

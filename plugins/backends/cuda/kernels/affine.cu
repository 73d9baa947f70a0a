// A thread takes four packs of 16 bytes that have the same channels, and so the same coefficients.
// Every branch goes the same way in all threads, and the kernel is bound by memory, so one kernel
// serves all combinations of operands.
//
// The blocks run from the end to the start. The kernel before leaves its end in L2, and the one
// after wants its start.
#include "plugins/backends/cuda/kernels/affine.hpp"
#include "plugins/backends/cuda/kernels/divisor.hpp"
#include "plugins/backends/cuda/kernels/lanes.cuh"

namespace gpu {
namespace {

constexpr int affine_packs = 4;

struct AffineTiling {
  engine::Extent extent;
  Divisor run;  // of elements that are in one channel
  Divisor channels;
  Divisor gap;  // in elements, between a thread's packs
};

template <int N>
__device__ void activate_lanes(engine::Function kind, float parameter, Floats<N>& values) {
  PB_UNROLL
  for (float& value : values.lanes) {
    value = engine::activate(kind, parameter, value);
  }
}

template <class T, int N>
__global__ void __launch_bounds__(block_threads)
    affine_kernel(AffineTiling tiling, Affine op, float parameter) {
  await_previous_kernel();
  const int64_t count = tiling.extent.count();
  const int64_t gap = tiling.gap.value();
  const int64_t own = (int64_t{gridDim.x - 1 - blockIdx.x} * block_threads + threadIdx.x) * N;
  const int64_t group = tiling.gap.wide_quotient(own);
  const int64_t first = own + group * gap * (affine_packs - 1);
  Pack<T, N> x[affine_packs] = {};
  Pack<T, N> z[affine_packs] = {};
  PB_UNROLL
  for (int k = 0; k < affine_packs; ++k) {
    if (const int64_t at = first + k * gap; at < count) {
      x[k] = Pack<T, N>::load(static_cast<const T*>(op.x) + at);
      if (op.z != nullptr) {
        z[k] = Pack<T, N>::load(static_cast<const T*>(op.z) + at);
      }
    }
  }
  const int64_t runs = tiling.run.wide_quotient(own - group * gap);
  const int64_t channel = runs - tiling.channels.wide_quotient(runs) * tiling.channels.value();
  const auto coefficients = [&](const auto* values, float otherwise) {
    return values != nullptr ? load_channels<N>(values, tiling.extent, channel)
                             : filled<N>(otherwise);
  };
  const Floats<N> x_factor = coefficients(op.x_factor, 1);
  const Floats<N> z_factor = coefficients(op.z_factor, 1);
  Floats<N> terms = coefficients(op.shift, 0);
  add(terms, coefficients(static_cast<const T*>(op.bias), 0));
  // Rolled up, since the activations are long.
#pragma unroll 1
  for (int64_t at = first; at < count && at < first + affine_packs * gap; at += gap) {
    Floats<N> sum = widen(x[0]);
    const Floats<N> other = widen(z[0]);
    PB_UNROLL
    for (int k = 1; k < affine_packs; ++k) {
      x[k - 1] = x[k];
      z[k - 1] = z[k];
    }
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      sum.lanes[n] =
          sum.lanes[n] * x_factor.lanes[n] + other.lanes[n] * z_factor.lanes[n] + terms.lanes[n];
    }
    // These have loops of their own, since they are cheaper than the jump that would find them.
    if (op.activation.kind == engine::Function::relu) {
      activate_lanes(engine::Function::relu, parameter, sum);
    } else if (op.activation.kind == engine::Function::elu) {
      activate_lanes(engine::Function::elu, parameter, sum);
    } else if (op.activation.kind != engine::Function::none) {
      activate_lanes(op.activation.kind, parameter, sum);
    }
    store(sum, static_cast<T*>(op.y) + at);
  }
}

}  // namespace

void queue_affine(const PbContext& context, const Tensor& like, const Affine& affine) {
  const engine::Extent extent = like.extent();
  const bool by_channel = affine.bias != nullptr || affine.x_factor != nullptr ||
                          affine.z_factor != nullptr || affine.shift != nullptr;
  with_lanes(like.type, by_channel ? run_of(extent) : extent.count(), [&](auto lanes) {
    using L = decltype(lanes);
    const int64_t run = extent.channels_last ? 1 : extent.positions;
    const int64_t period = by_channel ? run * extent.channels : L::count;
    const int64_t block_elements = int64_t{block_threads} * L::count;
    const int64_t gap = ceil_divide(block_elements, period) * period;
    const int64_t blocks =
        ceil_divide(ceil_divide(extent.count(), gap * affine_packs) * gap, block_elements);
    queue_kernel(context, affine_kernel<typename L::Type, L::count>,
                 {dim3(static_cast<unsigned>(blocks))},
                 AffineTiling{extent, Divisor(run), Divisor(extent.channels), Divisor(gap)}, affine,
                 static_cast<float>(affine.activation.parameter));
  });
}

void queue_epilogue(const Frame& frame, const Tensor& y, const Tensor& bias,
                    engine::Activation activation) {
  if (bias || activation) {
    queue_affine(frame.context, y, {frame.at(y), frame.at(y), activation, nullptr, frame.at(bias)});
  }
}

}  // namespace gpu

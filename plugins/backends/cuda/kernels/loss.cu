// Losses. Each block writes the sum of its terms to the workspace, and one block then adds those to
// the step's loss, in a fixed order. Softmax gives each row a warp.
#include "plugins/backends/cuda/kernels/lanes.cuh"
#include "plugins/backends/engine/distance.hpp"

namespace gpu {
namespace {

constexpr int64_t most_blocks = 1024;

__device__ void write_block_sum(float total, float* block_sums) {
  total = pb::cuda::block_sum(total);
  if (threadIdx.x == 0) {
    block_sums[blockIdx.x] = total;
  }
}

__device__ float warp_max(float value) {
  for (int distance = warp_threads / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(0xffffffffU, value, distance));
  }
  return value;
}

template <class T>
__global__ void softmax_kernel(float share, const PbStepState* state, float* block_sums,
                               int64_t rows, int64_t classes, const T* logits,
                               const int64_t* labels, T* gradient) {
  const unsigned lane = threadIdx.x % warp_threads;
  const float factor = share * state->loss_scale;
  float loss = 0;
  for (int64_t row = first_index() / warp_threads; row < rows;
       row += index_stride() / warp_threads) {
    const auto logit = [&](int64_t c) { return static_cast<float>(logits[row * classes + c]); };
    float largest = -INFINITY;
    for (int64_t c = lane; c < classes; c += warp_threads) {
      largest = fmaxf(largest, logit(c));
    }
    largest = warp_max(largest);
    float total = 0;
    for (int64_t c = lane; c < classes; c += warp_threads) {
      total += expf(logit(c) - largest);
    }
    total = pb::cuda::warp_sum(total);
    const int64_t label = labels[row];
    for (int64_t c = lane; c < classes; c += warp_threads) {
      gradient[row * classes + c] =
          T(factor * (expf(logit(c) - largest) / total - (c == label ? 1.0F : 0.0F)));
    }
    // A kernel cannot throw, so a label outside the classes voids the run through its loss.
    if (lane == 0) {
      loss += label >= 0 && label < classes ? logf(total) + (largest - logit(label)) : NAN;
    }
  }
  write_block_sum(loss, block_sums);
}

template <class T, int N>
__global__ void element_kernel(float share, const PbStepState* state, float* block_sums,
                               engine::Distance distance, int64_t count, const T* prediction,
                               const float* target, T* gradient) {
  const float factor = share * state->loss_scale;
  float loss = 0;
  for (int64_t i = first_index() * N; i < count; i += index_stride() * N) {
    Floats<N> values = load<N>(prediction + i);
    const Floats<N> wanted = load<N>(target + i);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      const engine::Penalty<float> term =
          engine::penalty(distance, values.lanes[n], wanted.lanes[n]);
      loss += term.loss;
      values.lanes[n] = factor * term.slope;
    }
    store(values, gradient + i);
  }
  write_block_sum(loss, block_sums);
}

__global__ void add_to_loss(const float* block_sums, unsigned count, double share,
                            engine::StepBlock* block) {
  double total = 0;
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
    total += block_sums[i];
  }
  total = pb::cuda::block_sum(total);
  if (threadIdx.x == 0) {
    block->loss += share * total;
  }
}

// `share` is the weight of one term.
template <class Function, class... Arguments>
void queue_loss(const Frame& frame, Function kernel, int64_t threads, double share,
                const Arguments&... arguments) {
  const pb::cuda::Grid grid = grid_for(threads, most_blocks);
  float* block_sums = frame.workspace<float>();
  launch(frame.context, kernel, grid, static_cast<float>(share), frame.context.state, block_sums,
         arguments...);
  launch(frame.context, add_to_loss, grid_for(1), block_sums, grid.blocks.x, share, frame.block);
}

}  // namespace

Kernel make_kernel(const engine::SoftmaxLoss& op) {
  const auto run = [op](const Frame& frame) {
    const int64_t rows = op.logits.shape[0];
    with_compute_type(op.logits.type, [&](auto value) {
      using T = decltype(value);
      queue_loss(frame, softmax_kernel<T>, rows * warp_threads,
                 op.weight / static_cast<double>(rows), rows, op.logits.shape[1],
                 frame.at<T>(op.logits), frame.at<int64_t>(op.labels), frame.at<T>(op.gradient));
    });
  };
  return {"softmax cross-entropy", run, most_blocks * sizeof(float)};
}

Kernel make_kernel(const engine::ElementLoss& op) {
  const auto run = [op](const Frame& frame) {
    const int64_t count = op.prediction.count();
    with_lanes(op.prediction.type, count, [&](auto lanes) {
      using T = typename decltype(lanes)::Type;
      constexpr int n = decltype(lanes)::count;
      queue_loss(frame, element_kernel<T, n>, count / n, op.weight / static_cast<double>(count),
                 op.distance, count, frame.at<T>(op.prediction), frame.at<float>(op.target),
                 frame.at<T>(op.gradient));
    });
  };
  return {"elementwise loss", run, most_blocks * sizeof(float)};
}

}  // namespace gpu

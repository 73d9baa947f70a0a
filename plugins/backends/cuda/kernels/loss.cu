// Losses, each in one kernel that also adds its terms to the step's loss. Softmax gives each row a
// warp.
#include "plugins/backends/cuda/kernels/grid_sum.cuh"

namespace gpu {
namespace {

// `counted` is null unless a label is ignored.
template <class T>
__global__ void softmax_loss_kernel(float share, const PbStepState* state, ScalarSum sum,
                                    int64_t rows, int64_t classes, const T* logits,
                                    const int64_t* labels, const float* counted,
                                    int64_t ignored_label, T* gradient) {
  const unsigned lane = threadIdx.x % warp_threads;
  // `share` is for a mean over all the rows.
  const float boost = counted != nullptr && *counted > 0 ? static_cast<float>(rows) / *counted : 1;
  const float factor = share * boost * state->loss_scale;
  float loss = 0;
  for (int64_t row = first_index() / warp_threads; row < rows;
       row += index_stride() / warp_threads) {
    const int64_t label = labels[row];
    if (counted != nullptr && label == ignored_label) {
      for (int64_t c = lane; c < classes; c += warp_threads) {
        gradient[row * classes + c] = T(0.0F);
      }
      continue;
    }
    const auto logit = [&](int64_t c) { return static_cast<float>(logits[row * classes + c]); };
    // A kernel cannot throw, so a label outside the classes voids the run through its loss. Only
    // the lane that may overwrite the label's logit reads it.
    const bool is_class = label >= 0 && label < classes;
    const bool adds_loss = lane == (is_class ? label % warp_threads : 0);
    const float wanted = is_class && adds_loss ? logit(label) : NAN;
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
    for (int64_t c = lane; c < classes; c += warp_threads) {
      gradient[row * classes + c] =
          T(factor * (expf(logit(c) - largest) / total - (c == label ? 1.0F : 0.0F)));
    }
    loss += adds_loss ? logf(total) + (largest - wanted) : 0;
  }
  sum.add(boost * loss);
}

template <class T, int N>
__global__ void element_kernel(float share, const PbStepState* state, ScalarSum sum,
                               engine::LossKind kind, int64_t count, const T* prediction,
                               const float* target, T* gradient) {
  const float factor = share * state->loss_scale;
  float loss = 0;
  for (int64_t i = first_index() * N; i < count; i += index_stride() * N) {
    Floats<N> values = load<N>(prediction + i);
    const Floats<N> wanted = target != nullptr ? load<N>(target + i) : values;
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      const engine::Penalty<float> term = engine::penalty(kind, values.lanes[n], wanted.lanes[n]);
      loss += term.loss;
      values.lanes[n] = factor * term.slope;
    }
    store(values, gradient + i);
  }
  sum.add(loss);
}

// `share` is the weight of one term.
template <class Function, class... Arguments>
void queue_loss(const Frame& frame, Function kernel, int64_t threads, double share,
                const Arguments&... arguments) {
  launch(frame.context, kernel, ScalarSum::grid(threads), static_cast<float>(share),
         frame.context.state, ScalarSum(frame, &frame.block->loss, share), arguments...);
}

}  // namespace

Kernel make_kernel(const engine::SoftmaxLoss& op) {
  const auto run = [op](const Frame& frame) {
    const int64_t rows = op.logits.shape[0];
    with_compute_type(op.logits.type, [&](auto value) {
      using T = decltype(value);
      queue_loss(frame, softmax_loss_kernel<T>, rows * warp_threads,
                 op.weight / static_cast<double>(rows), rows, op.logits.shape[1],
                 frame.at<T>(op.logits), frame.at<int64_t>(op.labels), frame.at<float>(op.counted),
                 op.ignored_label, frame.at<T>(op.gradient));
    });
  };
  return ScalarSum::kernel("softmax cross-entropy", run);
}

Kernel make_kernel(const engine::ElementLoss& op) {
  const auto run = [op](const Frame& frame) {
    const int64_t count = op.prediction.count();
    with_lanes(op.prediction.type, count, [&](auto lanes) {
      using T = typename decltype(lanes)::Type;
      constexpr int n = decltype(lanes)::count;
      queue_loss(frame, element_kernel<T, n>, count / n, op.weight / static_cast<double>(count),
                 op.kind, count, frame.at<T>(op.prediction), frame.at<float>(op.target),
                 frame.at<T>(op.gradient));
    });
  };
  return ScalarSum::kernel("elementwise loss", run);
}

}  // namespace gpu

// Losses, each in one kernel that also adds its terms to the step's loss. Softmax gives each row a
// warp, or a whole block if it is long. It reads the row twice, the second time from L2.
#include <cfloat>

#include "plugins/backends/cuda/kernels/grid_sum.cuh"

namespace gpu {
namespace {

constexpr unsigned long_row_threads = 1024;

struct LogitRows {
  int64_t count;
  int64_t columns;
  int64_t classes;  // the first columns
  unsigned team;    // the threads of a row

  // Columns of padding are -infinity.
  template <int N, class T>
  [[nodiscard]] __device__ Floats<N> load(const T* row, int64_t column) const {
    Floats<N> values = gpu::load<N>(row + column);
    if (column + N > classes) {
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        values.lanes[n] = column + n < classes ? values.lanes[n] : -INFINITY;
      }
    }
    return values;
  }
};

// The sum of exp(logit - largest) over some logits.
struct Exponentials {
  // Finite, so that a logit of -infinity adds 0.
  float largest = -FLT_MAX;
  float total = 0;

  __device__ void raise(float to) {
    total *= fast_exp(largest - to);
    largest = to;
  }
  template <int N>
  __device__ void add(const Floats<N>& logits) {
    float most = largest;
    PB_UNROLL
    for (const float logit : logits.lanes) {
      most = fmaxf(most, logit);
    }
    raise(most);
    PB_UNROLL
    for (const float logit : logits.lanes) {
      total += fast_exp(logit - largest);
    }
  }
};

// `counted` is null unless a label is ignored.
template <class T, int N>
__global__ void __launch_bounds__(long_row_threads)
    softmax_loss_kernel(float share, const PbStepState* state, ScalarSum sum, LogitRows rows,
                        const T* logits, const int64_t* labels, const float* counted,
                        int64_t ignored_label, T* gradient) {
  await_previous_kernel();
  const bool in_warps = rows.team == warp_threads;
  const int64_t first = int64_t{threadIdx.x % rows.team} * N;
  const int64_t stride = int64_t{rows.team} * N;
  // `share` is for a mean over all the rows.
  const float boost =
      counted != nullptr && *counted > 0 ? static_cast<float>(rows.count) / *counted : 1;
  const float factor = share * boost * state->loss_scale;
  const unsigned teams = blockDim.x / rows.team;
  float loss = 0;
  for (int64_t row = int64_t{blockIdx.x} * teams + threadIdx.x / rows.team; row < rows.count;
       row += int64_t{gridDim.x} * teams) {
    const int64_t label = labels[row];
    const T* source = logits + row * rows.columns;
    T* target = gradient + row * rows.columns;
    if (counted != nullptr && label == ignored_label) {
      for (int64_t column = first; column < rows.columns; column += stride) {
        store(Floats<N>{}, target + column);
      }
      continue;
    }
    // A kernel cannot throw, so a label outside the classes voids the run through its loss. No
    // logit is overwritten before the team has met for its sums.
    const float wanted =
        label >= 0 && label < rows.classes ? static_cast<float>(source[label]) : NAN;
    Exponentials own;
#pragma unroll 2
    for (int64_t column = first; column < rows.columns; column += stride) {
      own.add(rows.load<N>(source, column));
    }
    own.raise(in_warps ? warp_max(own.largest) : block_max(own.largest));
    const float total = in_warps ? pb::cuda::warp_sum(own.total) : pb::cuda::block_sum(own.total);
    const float inverse = 1 / total;
    loss += first == 0 ? logf(total) + (own.largest - wanted) : 0;
#pragma unroll 2
    for (int64_t column = first; column < rows.columns; column += stride) {
      Floats<N> values = rows.load<N>(source, column);
      const int wanted_lane =
          label >= column && label < column + N ? static_cast<int>(label - column) : -1;
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        const float probability = fast_exp(values.lanes[n] - own.largest) * inverse;
        values.lanes[n] = factor * (probability - (n == wanted_lane ? 1.0F : 0.0F));
      }
      store(values, target + column);
    }
  }
  sum.add(boost * loss);
}

template <class T, int N>
__global__ void element_kernel(float share, const PbStepState* state, ScalarSum sum,
                               engine::LossKind kind, int64_t count, const T* prediction,
                               const float* target, T* gradient) {
  await_previous_kernel();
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
void queue_loss(const Frame& frame, Function kernel, const pb::cuda::Grid& grid, double share,
                const Arguments&... arguments) {
  queue_kernel(frame.context, kernel, grid, static_cast<float>(share), frame.context.state,
               ScalarSum(frame, &frame.block->loss, share), arguments...);
}

}  // namespace

Kernel make_kernel(const engine::SoftmaxLoss& op) {
  constexpr int64_t least_long_row = 8192;
  const int64_t columns = op.logits.shape[1];
  const LogitRows rows{op.logits.shape[0], columns, columns - op.padding,
                       columns >= least_long_row ? long_row_threads : warp_threads};
  const pb::cuda::Grid grid =
      rows.team == warp_threads
          ? ScalarSum::grid(rows.count * warp_threads)
          : pb::cuda::Grid{ScalarSum::grid(rows.count * block_threads).blocks, dim3(rows.team)};
  const auto run = [=](const Frame& frame) {
    with_lanes(op.logits.type, columns, [&]<class T, int N>(Lanes<T, N>) {
      queue_loss(frame, softmax_loss_kernel<T, N>, grid,
                 op.weight / static_cast<double>(rows.count), rows, frame.at<T>(op.logits),
                 frame.at<int64_t>(op.labels), frame.at<float>(op.counted), op.ignored_label,
                 frame.at<T>(op.gradient));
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
      queue_loss(frame, element_kernel<T, n>, ScalarSum::grid(count / n),
                 op.weight / static_cast<double>(count), op.kind, count, frame.at<T>(op.prediction),
                 frame.at<float>(op.target), frame.at<T>(op.gradient));
    });
  };
  return ScalarSum::kernel("elementwise loss", run);
}

}  // namespace gpu

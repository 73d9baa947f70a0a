// Sums and maxima along axes, each in a fixed order.
//
// A team of threads shares each result. Neighbouring threads read neighbouring
// elements, so they are in one team if the innermost axis is reduced, and in different ones if not.
// Where few results have many terms, a first launch leaves parts in the workspace for a second.
#include "plugins/backends/cuda/kernels/view.cuh"

namespace gpu {
namespace {

struct Reduction {
  bool maximum;
  float scale;
  int64_t results;
  int64_t terms;
  Walk kept;     // to a result's first term
  Walk reduced;  // from there to the others
  Walk target;
  bool reduces_innermost;
  unsigned team = 1;

  [[nodiscard]] __device__ float combine(float a, float b) const {
    return maximum ? engine::evaluate(engine::Function::maximum, 0.0F, a, b) : a + b;
  }

  void choose_team() {
    // The team's first thread adds the others' parts one by one, so a large team must earn that.
    constexpr int64_t terms_for_a_block = 8192;
    const uint64_t neighbours = std::min<uint64_t>(std::bit_ceil<uint64_t>(results), warp_threads);
    const uint64_t most = !reduces_innermost           ? block_threads / neighbours
                          : terms >= terms_for_a_block ? block_threads
                                                       : warp_threads;
    team = static_cast<unsigned>(
        std::clamp<uint64_t>(std::bit_floor<uint64_t>(terms / quad), 1, most));
  }
  [[nodiscard]] int64_t blocks_across() const {
    const int64_t teams = block_threads / team;
    return (results + teams - 1) / teams;
  }
};

// The grid's rows split the terms, and each writes its results after those of the row before.
__global__ void __launch_bounds__(block_threads)
    reduce_kernel(const __grid_constant__ Reduction op, Array x, float* y) {
  await_previous_kernel();
  __shared__ float parts[block_threads];
  const unsigned teams = block_threads / op.team;
  const unsigned member = op.reduces_innermost ? threadIdx.x % op.team : threadIdx.x / teams;
  const int64_t result = int64_t{blockIdx.x} * teams +
                         (op.reduces_innermost ? threadIdx.x / op.team : threadIdx.x % teams);
  const bool has_result = result < op.results;
  const int64_t start = has_result ? op.kept.offset(result) : 0;
  const int64_t stride = int64_t{gridDim.y} * op.team;
  float total = op.maximum ? -INFINITY : 0;
  for (int64_t term = int64_t{blockIdx.y} * op.team + member; has_result && term < op.terms;
       term += quad * stride) {
    // All four loads are under way before the first is needed.
    int64_t offsets[quad];
    PB_UNROLL
    for (int n = 0; n < quad; ++n) {
      offsets[n] =
          start + (term + n * stride < op.terms ? op.reduced.offset(term + n * stride) : 0);
    }
    Floats<quad> loaded;
    x.as_compute_type([&](const auto* values) {
      PB_UNROLL
      for (int n = 0; n < quad; ++n) {
        loaded.lanes[n] = static_cast<float>(values[offsets[n]]);
      }
    });
    PB_UNROLL
    for (int n = 0; n < quad; ++n) {
      total = term + n * stride < op.terms ? op.combine(total, loaded.lanes[n]) : total;
    }
  }
  if (op.team > 1) {
    parts[threadIdx.x] = total;
    __syncthreads();
  }
  if (member == 0 && has_result) {
    for (unsigned other = 1; other < op.team; ++other) {
      total = op.combine(total, parts[threadIdx.x + other * (op.reduces_innermost ? 1 : teams)]);
    }
    y[blockIdx.y * op.results + op.target.offset(result)] = op.scale * total;
  }
}

Reduction reduction_of(const engine::Reduce& op) {
  const engine::Loops loops = engine::loops_over({op.x, op.y.broadcast_to(op.x.shape)});
  pb::Shape kept = loops.lengths;
  pb::Shape reduced = loops.lengths;
  for (size_t loop = 0; loop < kept.size(); ++loop) {
    (loops.strides[1][loop] == 0 ? kept : reduced)[loop] = 1;
  }
  Reduction whole{op.maximum,
                  static_cast<float>(op.scale),
                  pb::element_count(kept),
                  pb::element_count(reduced),
                  Walk(kept, loops.strides[0]),
                  Walk(reduced, loops.strides[0]),
                  Walk(kept, loops.strides[1]),
                  reduced.back() > 1};
  whole.choose_team();
  return whole;
}

void queue_reduction(const Frame& frame, const Reduction& op, int64_t shares, Array x, float* y) {
  queue_kernel(frame.context, reduce_kernel,
               {dim3(static_cast<unsigned>(op.blocks_across()), static_cast<unsigned>(shares))}, op,
               x, y);
}

}  // namespace

Kernel make_kernel(const engine::Reduce& op) {
  constexpr int64_t wanted_blocks = 1024;
  constexpr int64_t least_terms_for_a_thread = 64;
  const std::string name = op.maximum ? "maximum" : "sum";
  const Reduction whole = reduction_of(op);
  const int64_t shares = std::min(whole.terms / (whole.team * least_terms_for_a_thread),
                                  wanted_blocks / whole.blocks_across());
  if (shares < 2) {
    return {name, [=](const Frame& frame) {
              queue_reduction(frame, whole, 1, array_of(frame, op.x), frame.at<float>(op.y));
            }};
  }
  const Walk dense({whole.results}, {1});
  Reduction first = whole;
  first.scale = 1;
  first.target = dense;
  Reduction second = whole;
  second.terms = shares;
  second.kept = dense;
  second.reduced = Walk({shares}, {whole.results});
  second.reduces_innermost = false;
  second.choose_team();
  return {name + " of parts, then of all",
          [=](const Frame& frame) {
            queue_reduction(frame, first, shares, array_of(frame, op.x), frame.workspace<float>());
            queue_reduction(frame, second, 1, {frame.workspace(), pb::float32},
                            frame.at<float>(op.y));
          },
          sizeof(float) * shares * whole.results};
}

}  // namespace gpu

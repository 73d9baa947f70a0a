// Kernels that sum along axes, each in a fixed order: reduce, normalize and softmax.
//
// In a reduction, a team of threads shares each result. Neighbouring threads read neighbouring
// elements, so they are in one team if the innermost axis is reduced, and in different ones if not.
// Where few results have many terms, a first launch leaves parts in the workspace for a second.
//
// Normalize and softmax give each row a block, which reads it again from its cache in each pass.
#include "plugins/backends/cuda/kernels/channel_sums.cuh"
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
  launch(frame.context, reduce_kernel,
         {dim3(static_cast<unsigned>(op.blocks_across()), static_cast<unsigned>(shares))}, op, x,
         y);
}

// A block has one row, in which its threads take N consecutive elements in turn.
struct Rows {
  int64_t count;
  int64_t columns;

  explicit Rows(const Tensor& matrix) : count(matrix.shape[0]), columns(matrix.shape[1]) {
    if (count > INT32_MAX) {
      throw pb::Unsupported("the GPU's norms and softmax take fewer than 2^31 rows");
    }
  }

  // Calls body(offset, column) for the thread's own elements.
  template <int N, class Body>
  __device__ void for_each_pack(const Body& body) const {
#pragma unroll 1
    for (int64_t column = int64_t{threadIdx.x} * N; column < columns;
         column += int64_t{blockDim.x} * N) {
      body(blockIdx.x * columns + column, column);
    }
  }
  // The sum of term(value) over a row, in every thread.
  template <int N, class Term>
  [[nodiscard]] __device__ float sum(const Array& x, const Term& term) const {
    float total = 0;
    for_each_pack<N>([&](int64_t at, int64_t /*column*/) {
      const Floats<N> values = x.load<N>(at);
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        total += term(values.lanes[n]);
      }
    });
    return sum_over_block(total);
  }
  __device__ static float sum_over_block(float value) {
    return blockDim.x == warp_threads ? pb::cuda::warp_sum(value) : pb::cuda::block_sum(value);
  }
  __device__ static float maximum_over_block(float value) {
    __shared__ float warp_maxima[block_threads / warp_threads];
    value = warp_max(value);
    if (blockDim.x > warp_threads) {
      if (threadIdx.x % warp_threads == 0) {
        warp_maxima[threadIdx.x / warp_threads] = value;
      }
      __syncthreads();
      for (unsigned warp = 0; warp < blockDim.x / warp_threads; ++warp) {
        value = fmaxf(value, warp_maxima[warp]);
      }
    }
    return value;
  }

  [[nodiscard]] bool has_quads() const { return columns % quad == 0; }
  template <class Function, class... Arguments>
  void queue(const Frame& frame, Function wide, Function narrow,
             const Arguments&... arguments) const {
    constexpr int64_t elements_for_a_thread = 8;
    const uint64_t threads = std::clamp<uint64_t>(
        std::bit_floor<uint64_t>(columns / elements_for_a_thread), warp_threads, block_threads);
    launch(frame.context, has_quads() ? wide : narrow,
           {dim3(static_cast<unsigned>(count)), dim3(static_cast<unsigned>(threads))}, *this,
           arguments...);
  }
};

// A column's factors or terms, or `otherwise` where there are none.
template <int N>
__device__ Floats<N> load_or(const float* values, int64_t column, float otherwise) {
  Floats<N> same;
  PB_UNROLL
  for (int n = 0; n < N; ++n) {
    same.lanes[n] = otherwise;
  }
  return values != nullptr ? load<N>(values + column) : same;
}

template <int N>
__global__ void normalize_kernel(Rows rows, bool centered, float epsilon, Array x,
                                 const float* scale, const float* shift, Array y, float* means,
                                 float* inverse_deviations) {
  const auto columns = static_cast<float>(rows.columns);
  const float mean = centered ? rows.sum<N>(x, [](float v) { return v; }) / columns : 0;
  const float squares = rows.sum<N>(x, [=](float v) { return (v - mean) * (v - mean); });
  const float inverse = 1 / sqrtf(squares / columns + epsilon);
  if (threadIdx.x == 0 && means != nullptr) {
    means[blockIdx.x] = mean;
  }
  if (threadIdx.x == 0 && inverse_deviations != nullptr) {
    inverse_deviations[blockIdx.x] = inverse;
  }
  rows.for_each_pack<N>([&](int64_t at, int64_t column) {
    Floats<N> values = x.load<N>(at);
    const Floats<N> factors = load_or<N>(scale, column, 1);
    const Floats<N> terms = load_or<N>(shift, column, 0);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      values.lanes[n] = (values.lanes[n] - mean) * inverse * factors.lanes[n] + terms.lanes[n];
    }
    y.store(at, values);
  });
}

// What the forward pass gave before its scale and shift.
struct Normalized {
  Array x;
  const float* means;
  const float* inverse_deviations;

  template <int N>
  [[nodiscard]] __device__ Floats<N> load(int64_t row, int64_t at) const {
    const float mean = means != nullptr ? means[row] : 0;
    Floats<N> values = x.load<N>(at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      values.lanes[n] = (values.lanes[n] - mean) * inverse_deviations[row];
    }
    return values;
  }
};

// With g = dy * scale and h the normalized x: dx = (g - mean(g) - h * mean(g * h)) / deviation.
template <int N>
__global__ void normalize_gradient_kernel(Rows rows, Normalized normalized, const float* scale,
                                          Array dy, Array dx) {
  const auto columns = static_cast<float>(rows.columns);
  const auto scaled_gradient = [&](int64_t at, int64_t column) {
    Floats<N> values = dy.load<N>(at);
    multiply(values, load_or<N>(scale, column, 1));
    return values;
  };
  float mean = 0;
  float correlation = 0;
  rows.for_each_pack<N>([&](int64_t at, int64_t column) {
    const Floats<N> g = scaled_gradient(at, column);
    const Floats<N> h = normalized.load<N>(blockIdx.x, at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      mean += g.lanes[n];
      correlation += g.lanes[n] * h.lanes[n];
    }
  });
  mean = normalized.means != nullptr ? Rows::sum_over_block(mean) / columns : 0;
  correlation = Rows::sum_over_block(correlation) / columns;
  const float inverse = normalized.inverse_deviations[blockIdx.x];
  rows.for_each_pack<N>([&](int64_t at, int64_t column) {
    Floats<N> g = scaled_gradient(at, column);
    const Floats<N> h = normalized.load<N>(blockIdx.x, at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      g.lanes[n] = (g.lanes[n] - mean - h.lanes[n] * correlation) * inverse;
    }
    dx.store(at, g);
  });
}

// For channel_sums.cuh, to which a row is a sample and a column a channel.
template <int N>
struct ScaleAndShiftTerms {
  static constexpr int count = 2;
  Normalized normalized;
  Array dy;

  __device__ void operator()(const Site& at, Floats<N>* sums) const {
    Floats<N> gradient = dy.load<N>(at.offset);
    add(sums[1], gradient);
    multiply(gradient, normalized.load<N>(at.sample, at.offset));
    add(sums[0], gradient);
  }
};

struct WriteScaleAndShift {
  float* dscale;
  float* dshift;

  __device__ void operator()(int64_t column, const float* sums) const {
    if (dscale != nullptr) {
      dscale[column] = sums[0];
    }
    if (dshift != nullptr) {
      dshift[column] = sums[1];
    }
  }
};

template <int N>
void queue_scale_and_shift(const Frame& frame, const SumTiling& tiling,
                           const ScaleAndShiftTerms<N>& terms, const WriteScaleAndShift& finish) {
  launch(frame.context, channels_last_sums<N, ScaleAndShiftTerms<N>, WriteScaleAndShift>,
         tiling.grid(), tiling, SumTiling::sum_in(frame, frame.workspace<float>()), terms, finish);
}

template <int N>
__global__ void softmax_kernel(Rows rows, Array x, Array y) {
  float largest = -INFINITY;
  rows.for_each_pack<N>([&](int64_t at, int64_t /*column*/) {
    const Floats<N> values = x.load<N>(at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      largest = fmaxf(largest, values.lanes[n]);
    }
  });
  largest = Rows::maximum_over_block(largest);
  // A row with nothing kept then has a total of 0, and not NaN.
  largest = largest == -INFINITY ? 0 : largest;
  const float total = rows.sum<N>(x, [=](float v) { return expf(v - largest); });
  const float factor = total == 0 ? 0 : 1 / total;
  rows.for_each_pack<N>([&](int64_t at, int64_t /*column*/) {
    Floats<N> values = x.load<N>(at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      values.lanes[n] = expf(values.lanes[n] - largest) * factor;
    }
    y.store(at, values);
  });
}

template <int N>
__global__ void softmax_gradient_kernel(Rows rows, Array y, Array dy, Array dx) {
  float total = 0;
  rows.for_each_pack<N>([&](int64_t at, int64_t /*column*/) {
    const Floats<N> shares = y.load<N>(at);
    const Floats<N> gradient = dy.load<N>(at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      total += shares.lanes[n] * gradient.lanes[n];
    }
  });
  total = Rows::sum_over_block(total);
  rows.for_each_pack<N>([&](int64_t at, int64_t /*column*/) {
    Floats<N> values = y.load<N>(at);
    const Floats<N> gradient = dy.load<N>(at);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      values.lanes[n] *= gradient.lanes[n] - total;
    }
    dx.store(at, values);
  });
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

Kernel make_kernel(const engine::Normalize& op) {
  return {"normalize", [op](const Frame& frame) {
            Rows(op.x).queue(frame, normalize_kernel<quad>, normalize_kernel<1>, op.centered,
                             static_cast<float>(op.epsilon), array_of(frame, op.x),
                             frame.at<float>(op.scale), frame.at<float>(op.shift),
                             array_of(frame, op.y), frame.at<float>(op.mean),
                             frame.at<float>(op.inverse_deviation));
          }};
}

Kernel make_kernel(const engine::NormalizeBackward& op) {
  const Rows rows(op.x);
  const SumTiling tiling({rows.count, rows.columns, 1, true}, rows.has_quads() ? quad : 1);
  const bool has_sums = op.dscale || op.dshift;
  const auto run = [=](const Frame& frame) {
    const Normalized normalized{array_of(frame, op.x), frame.at<float>(op.mean),
                                frame.at<float>(op.inverse_deviation)};
    const Array dy = array_of(frame, op.dy);
    const WriteScaleAndShift finish{frame.at<float>(op.dscale), frame.at<float>(op.dshift)};
    // These come first, since dx may overwrite dy.
    if (has_sums && rows.has_quads()) {
      queue_scale_and_shift<quad>(frame, tiling, {normalized, dy}, finish);
    } else if (has_sums) {
      queue_scale_and_shift<1>(frame, tiling, {normalized, dy}, finish);
    }
    if (op.dx) {
      rows.queue(frame, normalize_gradient_kernel<quad>, normalize_gradient_kernel<1>, normalized,
                 frame.at<float>(op.scale), dy, array_of(frame, op.dx));
    }
  };
  if (!has_sums) {
    return {"normalize gradient", run};
  }
  return {
      op.dx ? "scale and shift gradients, then normalize gradient" : "scale and shift gradients",
      run, tiling.workspace_bytes(2), tiling.cache_bytes()};
}

Kernel make_kernel(const engine::Softmax& op) {
  return {"softmax", [op](const Frame& frame) {
            Rows(op.x).queue(frame, softmax_kernel<quad>, softmax_kernel<1>, array_of(frame, op.x),
                             array_of(frame, op.y));
          }};
}

Kernel make_kernel(const engine::SoftmaxBackward& op) {
  return {"softmax gradient", [op](const Frame& frame) {
            Rows(op.y).queue(frame, softmax_gradient_kernel<quad>, softmax_gradient_kernel<1>,
                             array_of(frame, op.y), array_of(frame, op.dy), array_of(frame, op.dx));
          }};
}

}  // namespace gpu

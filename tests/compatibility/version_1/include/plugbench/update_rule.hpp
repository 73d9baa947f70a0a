// Runs an optimizer's arithmetic, written once, on the host's pool or as a kernel. A rule is:
//
//   struct Rule {
//     static constexpr int state_count = 1;  // at most the optimizer's state_count()
//     // Once on each thread's copy, before its elements: the place for per-step constants.
//     PB_HOST_DEVICE void begin(const pb::StepState&);
//     // The gradient is already unscaled.
//     PB_HOST_DEVICE float operator()(float weight, float gradient, float* state) const;
//   };
#pragma once

#include <plugbench/abi/optimizer.h>

#include <plugbench/launch.hpp>
#include <plugbench/tensor.hpp>

namespace pb {

using Update = PbUpdate;

namespace detail {

constexpr int sum_slots = 16;
constexpr int64_t most_partial_sums = 1024;
static_assert((sum_slots + most_partial_sums) * sizeof(double) <= PB_OPTIMIZER_WORKSPACE_BYTES);

// A parameter's spans, by value, so that they can be a kernel's argument. Copy is float for none.
template <class Rule, class Copy = float>
struct Spans {
  static constexpr int state_count = Rule::state_count;

  explicit Spans(const Update& update)
      : weights(update.weights), gradient(update.gradient), copy(static_cast<Copy*>(update.copy)) {
    for (int k = 0; k < state_count; ++k) {
      state[k] = update.state[k];
    }
  }

  // The rule's value at element i. With Store, that is the new weight.
  template <bool Store>
  PB_HOST_DEVICE float apply(const Rule& rule, float scale, int64_t i) const {
    float held[state_count + 1] = {};
    for (int k = 0; k < state_count; ++k) {
      held[k] = state[k][i];
    }
    const float value = rule(weights[i], gradient[i] * scale, held);
    if constexpr (Store) {
      weights[i] = value;
      for (int k = 0; k < state_count; ++k) {
        state[k][i] = held[k];
      }
      if constexpr (!std::is_same_v<Copy, float>) {
        copy[i] = Copy(value);
      }
    }
    return value;
  }

  float* weights;
  const float* gradient;
  Copy* copy;
  float* state[state_count + 1] = {};
};

#ifdef PB_HAS_CUDA
constexpr int update_lanes = 4;

template <class Rule, class Copy>
bool is_aligned(const Spans<Rule, Copy>& spans) {
  auto bits = reinterpret_cast<uintptr_t>(spans.weights) |
              reinterpret_cast<uintptr_t>(spans.gradient) | reinterpret_cast<uintptr_t>(spans.copy);
  for (const float* slot : spans.state) {
    bits |= reinterpret_cast<uintptr_t>(slot);
  }
  return bits % (update_lanes * sizeof(float)) == 0;
}

// Updates `update_lanes` elements in registers, between wide loads and wide stores.
template <class Rule, class Copy>
__device__ void update_pack(const Spans<Rule, Copy>& spans, const Rule& rule, float scale,
                            int64_t first) {
  using Floats = cuda::Pack<float, update_lanes>;
  Floats weights = Floats::load(spans.weights + first);
  const Floats gradient = Floats::load(spans.gradient + first);
  Floats state[Rule::state_count + 1];
  cuda::Pack<Copy, update_lanes> copy;
  for (int k = 0; k < Rule::state_count; ++k) {
    state[k] = Floats::load(spans.state[k] + first);
  }
  PB_UNROLL
  for (int lane = 0; lane < update_lanes; ++lane) {
    float held[Rule::state_count + 1] = {};
    for (int k = 0; k < Rule::state_count; ++k) {
      held[k] = state[k].lanes[lane];
    }
    weights.lanes[lane] = rule(weights.lanes[lane], gradient.lanes[lane] * scale, held);
    copy.lanes[lane] = Copy(weights.lanes[lane]);
    for (int k = 0; k < Rule::state_count; ++k) {
      state[k].lanes[lane] = held[k];
    }
  }
  weights.store(spans.weights + first);
  for (int k = 0; k < Rule::state_count; ++k) {
    state[k].store(spans.state[k] + first);
  }
  if constexpr (!std::is_same_v<Copy, float>) {
    copy.store(spans.copy + first);
  }
}

template <class Rule, class Copy>
__global__ void update_kernel(int64_t packs, int64_t count, Spans<Rule, Copy> spans, Rule rule,
                              const StepState* step) {
  if (step->skip != 0) {
    return;
  }
  rule.begin(*step);
  const float scale = step->gradient_scale;
  for (int64_t i = cuda::first_index(); i < packs; i += cuda::index_stride()) {
    update_pack(spans, rule, scale, i * update_lanes);
  }
  for (int64_t i = packs * update_lanes + cuda::first_index(); i < count;
       i += cuda::index_stride()) {
    spans.template apply<true>(rule, scale, i);
  }
}

template <class Rule>
__global__ void partial_sum_kernel(int64_t count, Spans<Rule> spans, Rule rule,
                                   const StepState* step, double* partials) {
  rule.begin(*step);
  float total = 0;
  for (int64_t i = cuda::first_index(); i < count; i += cuda::index_stride()) {
    total += spans.template apply<false>(rule, step->gradient_scale, i);
  }
  total = cuda::block_sum(total);
  if (threadIdx.x == 0) {
    partials[blockIdx.x] = total;
  }
}

template <class T>
__global__ void final_sum_kernel(const T* partials, unsigned count, T* result) {
  T total = 0;
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) {
    total += partials[i];
  }
  total = cuda::block_sum(total);
  if (threadIdx.x == 0) {
    *result = total;
  }
}
#endif

template <class Rule, class Copy>
void update_spans(const Context& context, int64_t count, const Spans<Rule, Copy>& spans,
                  Rule rule) {
#ifdef PB_HAS_CUDA
  if (context.device.type == PB_DEVICE_CUDA) {
    const int64_t packs = is_aligned(spans) ? count / update_lanes : 0;
    cuda::launch(context, update_kernel<Rule, Copy>, cuda::grid_for(packs > 0 ? packs : count),
                 packs, count, spans, rule, context.state);
    return;
  }
#endif
  require_host(context);
  if (context.state->skip != 0) {
    return;
  }
  rule.begin(*context.state);
  parallel_ranges(context, count, host_grain, [&](int64_t begin, int64_t end) {
    vectorized([&] {
      // Copies on the stack tell the compiler that the stores cannot change them.
      const auto local_spans = spans;
      const Rule local_rule = rule;
      const float scale = context.state->gradient_scale;
      for (int64_t i = begin; i < end; ++i) {
        local_spans.template apply<true>(local_rule, scale, i);
      }
    });
  });
}

// Keeps a total for each lane, so that the loop vectorises and its order is the same on every CPU.
template <class Rule>
double sum_range(const Spans<Rule>& spans, const Rule& rule, float scale, int64_t begin,
                 int64_t end) {
  constexpr int64_t lanes = 64;
  double total = 0;
  vectorized([&] {
    double totals[lanes] = {};
    for (int64_t first = begin; first < end; first += lanes) {
      const int64_t width = end - first < lanes ? end - first : lanes;
      for (int64_t lane = 0; lane < width; ++lane) {
        totals[lane] += spans.template apply<false>(rule, scale, first + lane);
      }
    }
    for (const double each : totals) {
      total += each;
    }
  });
  return total;
}

}  // namespace detail

// Replaces each weight by the rule's value and keeps the state that it leaves. Unscaling, the
// update and the 16-bit copy are one pass, and a step that is marked as skipped changes nothing.
template <class Rule>
void for_each(const Context& context, const Update& update, const Rule& rule) {
  dispatch<float, Bfloat16, Float16>(
      update.copy != nullptr ? update.copy_type : float32, [&](auto copy) {
        detail::update_spans(context, update.count, detail::Spans<Rule, decltype(copy)>(update),
                             rule);
      });
}

// Adds up the rule's values, in a fixed order, and changes nothing: what the rule writes to its
// state is dropped. The result is in device memory: read it in a later rule's `begin`. It lasts
// until `update` returns or the slot, from 0 to 15, is used again. An optimizer that calls this is
// not PB_OPTIMIZER_ELEMENTWISE.
template <int Slot, class Rule>
const double* sum(const Context& context, const Update& update, Rule rule) {
  static_assert(Slot >= 0 && Slot < detail::sum_slots);
  double* result = static_cast<double*>(context.workspace) + Slot;
  double* partials = static_cast<double*>(context.workspace) + detail::sum_slots;
  const detail::Spans<Rule> spans(update);
#ifdef PB_HAS_CUDA
  if (context.device.type == PB_DEVICE_CUDA) {
    const cuda::Grid grid = cuda::grid_for(update.count, detail::most_partial_sums);
    cuda::launch(context, detail::partial_sum_kernel<Rule>, grid, update.count, spans, rule,
                 context.state, partials);
    cuda::launch(context, detail::final_sum_kernel<double>, cuda::grid_for(1), partials,
                 grid.blocks.x, result);
    return result;
  }
#endif
  detail::require_host(context);
  rule.begin(*context.state);
  const int64_t grain = std::max(detail::host_grain, update.count / detail::most_partial_sums + 1);
  parallel_ranges(context, update.count, grain, [&](int64_t begin, int64_t end) {
    partials[begin / grain] =
        detail::sum_range(spans, rule, context.state->gradient_scale, begin, end);
  });
  *result = 0;
  for (int64_t piece = 0; piece * grain < update.count; ++piece) {
    *result += partials[piece];
  }
  return result;
}

}  // namespace pb

// The activations of transformers, which are x times a gate of x, by the GPU's fast exponential.
// The library's functions would take longer than the memory does.
#pragma once

#include "plugins/backends/cuda/kernels/lanes.cuh"
#include "plugins/backends/graph/normal_tail.hpp"

namespace gpu {

constexpr bool is_gated(engine::Function kind) {
  return kind == engine::Function::gelu || kind == engine::Function::gelu_tanh ||
         kind == engine::Function::silu;
}

// Device code cannot index a host's array, even a constant one.
template <size_t Index>
constexpr float normal_tail_term = engine::log_of_normal_tail[Index];

struct GatedActivation {
  engine::Function kind;
  float parameter = 0;  // which none of these has

  template <int N>
  __device__ void apply(Floats<N>& x) const {
    for_each_gate(x, [&](int n, float gate, float /*slope*/) { x.lanes[n] *= gate; });
  }
  // By the slope at the activation's input.
  template <int N>
  __device__ void scale(const Floats<N>& x, Floats<N>& gradient) const {
    for_each_gate(
        x, [&](int n, float gate, float slope) { gradient.lanes[n] *= gate + x.lanes[n] * slope; });
  }

 private:
  template <size_t... Index>
  __device__ static float normal_tail(float distance, std::index_sequence<Index...> /*all*/) {
    float power = normal_tail_term<0>;
    ((power = power * distance + normal_tail_term<Index + 1>), ...);
    return fast_exp2(power);
  }

  // Calls body(lane, gate, the gate's slope).
  template <int N, class Body>
  __device__ void for_each_gate(const Floats<N>& x, const Body& body) const {
    constexpr auto root_of_two_over_pi = static_cast<float>(engine::root_of_two_over_pi);
    if (kind == engine::Function::gelu) {
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        const float v = x.lanes[n];
        const float tail = normal_tail(fabsf(v), TailTerms{});
        body(n, v > 0 ? 1 - tail : tail, root_of_two_over_pi / 2 * fast_exp(-0.5F * v * v));
      }
      return;
    }
    const bool is_silu = kind == engine::Function::silu;
    const float linear = is_silu ? 1 : 2 * root_of_two_over_pi;
    const float cubic = is_silu ? 0 : linear * static_cast<float>(engine::gelu_cubic);
    PB_UNROLL
    for (int n = 0; n < N; ++n) {
      const float v = x.lanes[n];
      const float bend = is_silu ? 0 : cubic * v * v;
      const float gate = fast_reciprocal(1 + fast_exp(-v * (linear + bend)));
      body(n, gate, gate * (1 - gate) * (linear + 3 * bend));
    }
  }

  using TailTerms = std::make_index_sequence<engine::log_of_normal_tail.size() - 1>;
};

}  // namespace gpu

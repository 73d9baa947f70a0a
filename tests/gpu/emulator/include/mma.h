// Stands in for the toolkit's header: nvcuda::wmma at 16 x 16 x 16, with fp32 sums. The layout of a
// fragment is like no GPU's, so a kernel that assumes one gets wrong results.
#pragma once

#include <cuda_runtime.h>

#include <plugbench/half.hpp>

#include "tests/gpu/emulator/tensor_cores.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): CUDA's names

struct __half {
  pb::Float16 value;
};
struct __nv_bfloat16 {
  pb::Bfloat16 value;
};

namespace nvcuda::wmma {

struct matrix_a {
  static constexpr emulator::Role role = emulator::Role::left;
};
struct matrix_b {
  static constexpr emulator::Role role = emulator::Role::right;
};
struct accumulator {
  static constexpr emulator::Role role = emulator::Role::sums;
};
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int M, int N, int K, class T, class Order = void>
struct fragment {
  static_assert(M == 16 && N == 16 && K == 16, "only 16 x 16 x 16 is emulated");
  static_assert(std::is_same_v<Use, accumulator> == std::is_same_v<T, float>);
  static_assert(std::is_same_v<Use, accumulator> == std::is_void_v<Order>);
  // As in the toolkit, an fp16 operand has room for each element twice.
  static constexpr int num_elements = std::is_same_v<T, __half> ? 16 : 8;

  T x[num_elements];
};

using emulated_sums = fragment<accumulator, 16, 16, 16, float>;

inline void fill_fragment(emulated_sums& sums, float value) {
  std::ranges::fill(sums.x, value);
}

template <class Use, class T, class Order>
void load_matrix_sync(fragment<Use, 16, 16, 16, T, Order>& operand, const T* memory, unsigned ldm) {
  const emulator::Offsets offsets =
      emulator::locate(Use::role, memory, sizeof(T), ldm, std::is_same_v<Order, row_major>);
  for (size_t i = 0; i < std::size(operand.x); ++i) {
    operand.x[i] = memory[offsets[i % offsets.size()]];
  }
}

inline void load_matrix_sync(emulated_sums& sums, const float* memory, unsigned ldm,
                             layout_t layout) {
  const emulator::Offsets offsets =
      emulator::locate(emulator::Role::sums, memory, sizeof(float), ldm, layout == mem_row_major);
  std::ranges::transform(offsets, sums.x, [=](size_t offset) { return memory[offset]; });
}

inline void store_matrix_sync(float* memory, const emulated_sums& sums, unsigned ldm,
                              layout_t layout) {
  const emulator::Offsets offsets =
      emulator::locate(emulator::Role::sums, memory, sizeof(float), ldm, layout == mem_row_major);
  for (size_t i = 0; i < offsets.size(); ++i) {
    memory[offsets[i]] = sums.x[i];
  }
}

template <class T, class LeftOrder, class RightOrder>
void mma_sync(emulated_sums& result, const fragment<matrix_a, 16, 16, 16, T, LeftOrder>& left,
              const fragment<matrix_b, 16, 16, 16, T, RightOrder>& right,
              const emulated_sums& sums) {
  // Of two copies, the left operand's last counts and the right one's first, so both must be kept.
  emulator::multiply_add(result.x, &(std::end(left.x) - emulator::lane_elements)->value,
                         &right.x->value, sums.x);
}

}  // namespace nvcuda::wmma

// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

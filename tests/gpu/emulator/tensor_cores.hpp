// What the stand-in for <mma.h> needs from the emulated GPU. All lanes of a warp call each
// function.
#pragma once

#include <array>
#include <cstddef>
#include <plugbench/half.hpp>

namespace emulator {

enum class Role { left, right, sums };

// Of a 16 x 16 matrix.
constexpr size_t lane_elements = 8;
using Offsets = std::array<size_t, lane_elements>;

#pragma GCC visibility push(default)

// Where this lane's elements lie, from `memory` on. A broken rule of wmma is a violation.
Offsets locate(Role role, const void* memory, size_t element_bytes, unsigned ldm, bool row_major);

// Each pointer is to this lane's elements. `result` may be `sums`.
void multiply_add(float* result, const pb::Float16* left, const pb::Float16* right,
                  const float* sums);
void multiply_add(float* result, const pb::Bfloat16* left, const pb::Bfloat16* right,
                  const float* sums);

#pragma GCC visibility pop

}  // namespace emulator

#include "tests/gpu/emulator/tensor_cores.hpp"

#include "tests/gpu/emulator/device.hpp"
#include "tests/gpu/emulator/kernel.hpp"

namespace emulator {
namespace {

constexpr unsigned warp_threads = 32;
constexpr unsigned whole_warp = 0xffffffffU;
constexpr size_t side = 16;

using Places = std::array<std::array<uint8_t, lane_elements>, warp_threads>;

// Each element's index in the row-major matrix: another shuffle for each role. Three lanes in four
// hold neighbours in pairs, as a GPU's do, so that a kernel that looks for pairs runs both ways.
constexpr Places scatter(unsigned odd_factor) {
  Places places{};
  for (unsigned lane = 0; lane < warp_threads; ++lane) {
    for (unsigned i = 0; i < lane_elements; ++i) {
      const unsigned pair = ((lane * 4 + i / 2) * odd_factor + 11) % 128;
      places[lane][i] = static_cast<uint8_t>(2 * pair + (i + (lane % 4 == 3 ? 1 : 0)) % 2);
    }
  }
  return places;
}
constexpr std::array<Places, 3> places_by_role{scatter(37), scatter(91), scatter(53)};

const std::array<uint8_t, lane_elements>& places_of(Role role, unsigned lane) {
  return places_by_role[static_cast<size_t>(role)][lane];
}

unsigned thread_in_block() {
  return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

struct TensorCore {
  using Matrix = std::array<float, side * side>;

  void multiply() {
    for (size_t row = 0; row < side; ++row) {
      std::array<float, side> sums{};
      for (size_t k = 0; k < side; ++k) {
        for (size_t column = 0; column < side; ++column) {
          sums[column] += left[row * side + k] * right[k * side + column];
        }
      }
      std::memcpy(&product[row * side], sums.data(), sizeof(sums));
    }
    waiting_lanes = 0;
  }

  Matrix left;
  Matrix right;
  Matrix product;
  unsigned waiting_lanes;  // those whose operands are not yet in the product
};

TensorCore& core_of(unsigned warp) {
  static std::array<TensorCore, 32> cores;
  return cores[warp];
}

template <class T>
void multiply_add_in(float* result, const T* left, const T* right, const float* sums) {
  const unsigned lane = thread_in_block() % warp_threads;
  TensorCore& core = core_of(thread_in_block() / warp_threads);
  for (size_t i = 0; i < lane_elements; ++i) {
    core.left[places_of(Role::left, lane)[i]] = static_cast<float>(left[i]);
    core.right[places_of(Role::right, lane)[i]] = static_cast<float>(right[i]);
  }
  core.waiting_lanes |= 1U << lane;
  shuffle_xor(whole_warp, 0, 0);
  // The first lane to go on works for all.
  if ((core.waiting_lanes >> lane & 1U) != 0) {
    core.multiply();
  }
  for (size_t i = 0; i < lane_elements; ++i) {
    result[i] = sums[i] + core.product[places_of(Role::sums, lane)[i]];
  }
}

}  // namespace

Offsets locate(Role role, const void* memory, size_t element_bytes, unsigned ldm, bool row_major) {
  const unsigned lane = thread_in_block() % warp_threads;
  const auto address = reinterpret_cast<uintptr_t>(memory);
  const uint64_t arguments = address ^ uint64_t{ldm} << 48U;
  if (shuffle_xor(whole_warp, arguments, lane) != arguments) {
    report_violation("the lanes of a warp give wmma different pointers or strides");
  } else if (address % 32 != 0) {
    report_violation("a pointer given to wmma is not aligned to 32 bytes");
  } else if (ldm * element_bytes % 16 != 0) {
    report_violation("an ldm given to wmma is not a multiple of 16 bytes");
  }
  Offsets offsets{};
  for (size_t i = 0; i < lane_elements; ++i) {
    const size_t row = places_of(role, lane)[i] / side;
    const size_t column = places_of(role, lane)[i] % side;
    offsets[i] = row_major ? row * ldm + column : column * ldm + row;
  }
  return offsets;
}

void multiply_add(float* result, const pb::Float16* left, const pb::Float16* right,
                  const float* sums) {
  multiply_add_in(result, left, right, sums);
}

void multiply_add(float* result, const pb::Bfloat16* left, const pb::Bfloat16* right,
                  const float* sums) {
  multiply_add_in(result, left, right, sums);
}

}  // namespace emulator

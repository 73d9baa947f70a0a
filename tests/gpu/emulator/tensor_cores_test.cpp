#include <mma.h>

#include <plugbench/cuda.hpp>

#include "tests/gpu/emulator/fresh_gpu.hpp"

using namespace testing;
namespace wmma = nvcuda::wmma;

namespace {

enum class Fault { none, misaligned, odd_stride, own_pointer, half_a_warp };

constexpr int stride = 24;

float left_at(int row, int column) {
  return static_cast<float>((row * 5 + column * 3) % 17 - 8);
}
float right_at(int row, int column) {
  return static_cast<float>((row * 7 + column * 2) % 19 - 9);
}

// out = 1 + left x right, from a row-major left and a column-major right.
template <class T>
__global__ void product(float* out, Fault fault) {
  using Value = decltype(T::value);
  T* left = static_cast<T*>(emulator::dynamic_shared_memory());
  T* right = left + ptrdiff_t{16} * stride;
  for (auto i = static_cast<int>(threadIdx.x); i < 16 * stride; i += 32) {
    left[i] = {Value(left_at(i / stride, i % stride))};
    right[i] = {Value(right_at(i % stride, i / stride))};
  }
  __syncthreads();
  wmma::fragment<wmma::matrix_a, 16, 16, 16, T, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, T, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
  const bool moved = fault == Fault::own_pointer && threadIdx.x == 5;
  wmma::load_matrix_sync(a, left + (fault == Fault::misaligned ? 8 : (moved ? 16 : 0)),
                         fault == Fault::odd_stride ? 20 : stride);
  wmma::load_matrix_sync(b, right, stride);
  wmma::fill_fragment(sums, 1);
  if (fault != Fault::half_a_warp || threadIdx.x < 16) {
    wmma::mma_sync(sums, a, b, sums);
    wmma::store_matrix_sync(out, sums, 16, wmma::mem_row_major);
  }
}

template <class T>
cudaError_t multiply(std::array<float, 256>& found, Fault fault, bool reversed = false) {
  const FreshGpu gpu({.reversed = reversed});
  float* out = FreshGpu::floats(found.size());
  pb::cuda::launch({.stream = gpu.stream}, product<T>, {dim3(1), dim3(32), 2048}, out, fault);
  return cudaMemcpyAsync(found.data(), out, sizeof(found), cudaMemcpyDeviceToHost, gpu.stream);
}

}  // namespace

TEST_CASE("wmma gives the product of plain loops in both types and both thread orders") {
  std::array<float, 256> wanted{};
  wanted.fill(1);
  for (int i = 0; i < 256 * 16; ++i) {
    wanted[i / 16] += left_at(i / 256, i % 16) * right_at(i % 16, i / 16 % 16);
  }
  for (const bool reversed : {false, true}) {
    for (const auto run : {multiply<__half>, multiply<__nv_bfloat16>}) {
      std::array<float, 256> found{};
      must(run(found, Fault::none, reversed));
      CHECK((found == wanted));
    }
  }
}

TEST_CASE("wmma refuses a misaligned pointer or stride and lanes that disagree") {
  std::array<float, 256> found{};
  CHECK(refused(multiply<__half>(found, Fault::misaligned), "not aligned to 32 bytes"));
  CHECK(refused(multiply<__half>(found, Fault::odd_stride), "not a multiple of 16 bytes"));
  CHECK(refused(multiply<__half>(found, Fault::own_pointer), "different pointers"));
  CHECK(refused(multiply<__half>(found, Fault::half_a_warp), "only some lanes"));
}

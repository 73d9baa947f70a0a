#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <plugbench/cuda.hpp>

#include "plugins/backends/cuda/kernels/launch.cuh"
#include "tests/gpu/emulator/fresh_gpu.hpp"

using namespace testing;
using pb::cuda::Grid;

namespace {

// Returns the error, if there is one.
template <class Kernel, class... Arguments>
std::string run(const FreshGpu& gpu, Kernel kernel, const Grid& grid, Arguments... arguments) {
  PbContext context{};
  context.stream = gpu.stream;
  try {
    pb::cuda::launch(context, kernel, grid, arguments...);
    pb::cuda::check(cudaStreamSynchronize(gpu.stream), "waiting");
  } catch (const pb::Error& error) {
    return error.what();
  }
  return "";
}

doctest::String failure_of(void (*kernel)(), const Grid& grid) {
  return run(FreshGpu(), kernel, grid).c_str();
}

__global__ void add_positions(float* total) {
  const unsigned block = blockIdx.x + 2 * (blockIdx.y + 3 * blockIdx.z);
  const unsigned thread = threadIdx.x + 4 * (threadIdx.y + 5 * threadIdx.z);
  atomicAdd(total, static_cast<float>(block * 40 + thread));
}

__global__ void sum_twice(float* totals) {
  const float first = pb::cuda::block_sum(static_cast<float>(threadIdx.x));
  totals[threadIdx.x] = first + pb::cuda::block_sum(1.0F);
}

template <bool Dynamic>
__global__ void read_before_writing(float* seen) {
  __shared__ float fixed[8];
  float* shared = Dynamic ? static_cast<float*>(emulator::dynamic_shared_memory()) : fixed;
  seen[blockIdx.x] = shared[7];
  shared[7] = 1;
}

__global__ void leave_a_trace(float* last) {
  *last = static_cast<float>(pb::cuda::first_index());
}

__global__ void copy_wide(const float* source, float* target) {
  pb::cuda::Pack<float, 4>::load(source).store(target);
}

__global__ void do_nothing() {}

__global__ void await_in_first_threads(unsigned count) {
  if (threadIdx.x < count) {
    gpu::await_previous_kernel();
  }
}

__global__ void leave_before_a_barrier() {
  if (threadIdx.x != 7) {
    __syncthreads();
  }
}

__global__ void wait_at_two_barriers() {
  __syncthreads(threadIdx.x < 32 ? 1 : 2);
}

__global__ void leave_before_a_shuffle() {
  if (threadIdx.x != 7) {
    pb::cuda::warp_sum(1.0F);
  }
}

}  // namespace

TEST_CASE("every thread of a three-dimensional grid runs once") {
  const FreshGpu gpu;
  float* total = FreshGpu::floats(1);
  must(cudaMemsetAsync(total, 0, sizeof(float), gpu.stream));
  CHECK(run(gpu, add_positions, {{2, 3, 2}, {4, 5, 2}}, total) == "");
  CHECK(gpu.read(total) == 479.0 * 480 / 2);
}

TEST_CASE("barriers and shuffles work in both orders of threads") {
  for (const bool reversed : {false, true}) {
    const FreshGpu gpu({.reversed = reversed});
    float* totals = FreshGpu::floats(256);
    CHECK(run(gpu, sum_twice, {2}, totals) == "");
    for (const int thread : {0, 31, 100, 255}) {
      CHECK(gpu.read(totals + thread) == 255.0 * 256 / 2 + 256);
    }
    CHECK(run(gpu, leave_a_trace, {2}, totals) == "");
    CHECK(gpu.read(totals) == (reversed ? 0 : 511));
  }
}

TEST_CASE("each block finds its shared memory as NaN") {
  for (const auto kernel : {read_before_writing<false>, read_before_writing<true>}) {
    const FreshGpu gpu;
    float* seen = FreshGpu::floats(2);
    must(cudaMemsetAsync(seen, 0, 2 * sizeof(float), gpu.stream));
    CHECK(run(gpu, kernel, {2, 1, 8 * sizeof(float)}, seen) == "");
    CHECK(std::isnan(gpu.read(seen)));
    CHECK(std::isnan(gpu.read(seen + 1)));
  }
}

TEST_CASE("threads that part ways at a barrier or a shuffle are caught") {
  CHECK(failure_of(leave_before_a_barrier, {}) == doctest::Contains("only some threads"));
  CHECK(failure_of(wait_at_two_barriers, {}) == doctest::Contains("at lines 1 and 2"));
  CHECK(failure_of(leave_before_a_shuffle, {}) == doctest::Contains("only some lanes"));
  CHECK(run(FreshGpu(), do_nothing, {}) == "");
}

TEST_CASE("a launch outside the limits is refused") {
  CHECK(failure_of(do_nothing, {{1, 65536}}) == doctest::Contains("65535"));
  CHECK(failure_of(do_nothing, {0}) == doctest::Contains("a grid is empty"));
  CHECK(failure_of(do_nothing, {1, {64, 32}}) == doctest::Contains("over 1024 threads"));
  CHECK(failure_of(do_nothing, {1, 1, 100000}) == "");
  CHECK(failure_of(do_nothing, {1, 1, 300000}) == doctest::Contains("more shared memory"));

  FreshGpu gpu;
  CHECK(refused(cudaLaunchKernelEx(std::array{cudaLaunchConfig_t{1, 1, 50000}}.data(), do_nothing),
                "needs cudaFuncSetAttribute"));
  gpu = FreshGpu();
  float pageable = 0;
  CHECK(run(gpu, leave_a_trace, {}, &pageable).find("neither device nor") != std::string::npos);
}

TEST_CASE("a misaligned wide load or store ends the process") {
  const auto survives = [](int source, int target) {
    const pid_t child = fork();
    if (child == 0) {
      close(STDOUT_FILENO);
      close(STDERR_FILENO);
      const FreshGpu gpu;
      float* values = FreshGpu::floats(16);
      run(gpu, copy_wide, {1, 1}, values + source, values + target);
      _exit(0);
    }
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status == 0;
  };
  CHECK(survives(4, 8));
  CHECK_FALSE(survives(2, 8));
  CHECK_FALSE(survives(4, 10));
}

TEST_CASE("each thread of a kernel that may start early must wait for the one before") {
  const auto status_with = [](unsigned waiting) {
    const FreshGpu fresh;
    PbContext context{};
    context.stream = fresh.stream;
    gpu::queue_kernel(context, await_in_first_threads, {dim3(2), dim3(32)}, waiting);
    return cudaStreamSynchronize(fresh.stream);
  };
  CHECK(status_with(32) == cudaSuccess);
  CHECK(refused(status_with(31), "does not wait for the kernel before it"));
}

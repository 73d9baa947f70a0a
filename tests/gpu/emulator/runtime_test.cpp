#include <unistd.h>

#include <array>
#include <cerrno>
#include <cmath>

#include "tests/gpu/emulator/fresh_gpu.hpp"
#include "tests/gpu/emulator/streams.hpp"

using namespace testing;
using emulator::enqueue;
using emulator::Schedule;

TEST_CASE("device memory starts as NaN and the host cannot read it") {
  const FreshGpu gpu;
  const float* values = FreshGpu::floats(3);
  CHECK(std::isnan(gpu.read(values + 2)));
  // The system reports what would be a segmentation fault here.
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  const bool faulted = write(ends[1], values, sizeof(float)) < 0 && errno == EFAULT;
  CHECK(faulted);
  close(ends[0]);
  close(ends[1]);
}

TEST_CASE("a write outside an allocation is a sticky error") {
  for (const int index : {-2000, -1, 3, 64, 5000}) {
    const FreshGpu gpu;
    float* values = FreshGpu::floats(3);
    must(enqueue(gpu.stream, [=] { values[index] = 1; }));
    CHECK(refused(cudaStreamSynchronize(gpu.stream), "outside"));
    CHECK(refused(cudaEventRecord(gpu.event, gpu.other), "outside"));
  }
}

TEST_CASE("freed memory and copies that overrun are refused") {
  FreshGpu gpu;
  float* values = FreshGpu::floats(3);
  must(cudaFree(values));
  must(enqueue(gpu.stream, [=] { *values = 1; }));
  CHECK(refused(cudaStreamSynchronize(gpu.stream), "outside every live allocation"));
  gpu = FreshGpu();
  CHECK(refused(cudaMemcpyAsync(FreshGpu::floats(3), FreshGpu::floats(4, true), 16,
                                cudaMemcpyHostToDevice, gpu.stream),
                "does not lie in one live allocation"));
}

TEST_CASE("a pinned source is read late and a pageable one at once") {
  const FreshGpu gpu;
  float* target = FreshGpu::floats(1);
  float pageable = 0;
  for (float* source : {FreshGpu::floats(1, true), &pageable}) {
    *source = 1;
    must(cudaMemcpyAsync(target, source, sizeof(float), cudaMemcpyHostToDevice, gpu.stream));
    *source = 2;
    CHECK(gpu.read(target) == (source == &pageable ? 1 : 2));
  }
}

TEST_CASE("each schedule has its order and both honour a wait") {
  const auto order = [](Schedule schedule, bool waits) {
    const FreshGpu gpu({.schedule = schedule});
    std::string ran;
    must(enqueue(gpu.stream, [&] { ran += 'a'; }));
    must(cudaEventRecord(gpu.event, gpu.stream));
    must(enqueue(gpu.stream, [&] { ran += 'b'; }));
    if (waits) {
      must(cudaStreamWaitEvent(gpu.other, gpu.event));
    }
    must(enqueue(gpu.other, [&] { ran += 'x'; }));
    ran += '.';
    must(cudaStreamSynchronize(gpu.other));
    ran += '.';
    must(cudaDeviceSynchronize());
    return ran;
  };
  CHECK(order(Schedule::latest, false) == ".x.ab");
  CHECK(order(Schedule::latest, true) == ".ax.b");
  CHECK(order(Schedule::rivals_first, false) == ".abx.");
  CHECK(order(Schedule::rivals_first, true) == ".abx.");
}

TEST_CASE("an unfinished event has no time") {
  const FreshGpu gpu;
  float milliseconds = -1;
  must(cudaEventRecord(gpu.event, gpu.stream));
  CHECK(cudaEventElapsedTime(&milliseconds, gpu.event, gpu.event) == cudaErrorNotReady);
  must(cudaEventSynchronize(gpu.event));
  must(cudaEventElapsedTime(&milliseconds, gpu.event, gpu.event));
  CHECK(milliseconds == 0);
}

TEST_CASE("a capture runs nothing and each replay runs it all") {
  const FreshGpu gpu;
  int runs = 0;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  must(cudaStreamBeginCapture(gpu.stream, cudaStreamCaptureModeThreadLocal));
  must(enqueue(gpu.stream, [&] { ++runs; }));
  must(cudaStreamEndCapture(gpu.stream, &graph));
  must(cudaGraphInstantiate(&executable, graph));
  must(cudaGraphDestroy(graph));
  must(cudaDeviceSynchronize());
  CHECK(runs == 0);
  must(cudaGraphLaunch(executable, gpu.stream));
  must(cudaGraphLaunch(executable, gpu.stream));
  must(cudaDeviceSynchronize());
  CHECK(runs == 2);
}

TEST_CASE("a graph runs each node as early as its dependencies allow") {
  std::string order;
  const emulator::Graph graph{{}, {{}, {0}}, {}, {{}, {0}}, {{}, {1, 2}}};
  for (const size_t node : emulator::reckless_order(graph)) {
    order += std::to_string(node);
  }
  CHECK(order == "20314");
}

TEST_CASE("a capture refuses allocations and waits and the default stream") {
  void* address = nullptr;
  const std::array<std::function<cudaError_t(const FreshGpu&)>, 5> faults{
      [&](const FreshGpu&) { return cudaMalloc(&address, 1); },
      [&](const FreshGpu&) { return cudaHostAlloc(&address, 1, 0); },
      [](const FreshGpu& gpu) { return cudaStreamSynchronize(gpu.stream); },
      [](const FreshGpu& gpu) { return cudaEventSynchronize(gpu.event); },
      [](const FreshGpu&) { return enqueue(nullptr, [] {}); }};
  for (const auto& fault : faults) {
    const FreshGpu gpu;
    cudaGraph_t graph = nullptr;
    must(cudaStreamBeginCapture(gpu.stream, cudaStreamCaptureModeThreadLocal));
    CHECK(refused(fault(gpu), "during a capture"));
    CHECK(refused(cudaStreamEndCapture(gpu.stream, &graph), "during a capture"));
    CHECK(graph == nullptr);
  }
}

TEST_CASE("memory runs out without breaking the device") {
  const FreshGpu gpu({.memory_bytes = 4096});
  void* first = nullptr;
  void* second = nullptr;
  must(cudaMalloc(&first, 3000));
  CHECK(cudaMalloc(&second, 3000) == cudaErrorMemoryAllocation);
  must(cudaFree(first));
  must(cudaMalloc(&second, 3000));
}

TEST_CASE("with no driver the count of devices is left unwritten") {
  emulator::reset({.driver_version = 0});
  int count = 77;
  CHECK(cudaGetDeviceCount(&count) == cudaErrorInsufficientDriver);
  CHECK(count == 77);
}

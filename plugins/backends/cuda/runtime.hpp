// Owners of the CUDA runtime's handles, and the check of its statuses.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <plugbench/cuda_status.hpp>
#include <type_traits>

namespace gpu {

using pb::cuda::check;

// A destructor has no one to tell of a failure; the call that broke the device has reported it.
template <auto Destroy>
struct Destroyer {
  void operator()(auto handle) const { static_cast<void>(Destroy(handle)); }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using GraphExecutable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

// It never waits for the default stream, which a recording forbids.
inline Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return Stream(stream);
}

inline Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDefault), "creating an event");
  return Event(event);
}

inline double seconds_between(cudaEvent_t first, cudaEvent_t second) {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, first, second), "reading the time between events");
  return milliseconds / 1000.0;
}

}  // namespace gpu

// Runs a functor over a range of indices: on the host's pool, or, in a file that nvcc compiles, as
// a kernel on the context's stream.
#pragma once

#include <plugbench/context.hpp>
#include <plugbench/error.hpp>
#include <plugbench/portable.hpp>

#ifdef PB_HAS_CUDA
#include <plugbench/cuda.hpp>
#endif

namespace pb {

// The devices that this file's functors can run on.
#ifdef PB_HAS_CUDA
constexpr uint64_t compiled_devices = PB_DEVICE_BIT(PB_DEVICE_CPU) | PB_DEVICE_BIT(PB_DEVICE_CUDA);
#else
constexpr uint64_t compiled_devices = PB_DEVICE_BIT(PB_DEVICE_CPU);
#endif

namespace detail {

// Large enough to hide the cost of a task, and a whole number of cache lines in any type.
constexpr int64_t host_grain = 16384;

#ifdef PB_HAS_CUDA
template <class Body>
__global__ void for_each_index_kernel(int64_t count, Body body) {
  for (int64_t i = cuda::first_index(); i < count; i += cuda::index_stride()) {
    body(i);
  }
}
#endif

inline void require_host(const Context& context) {
  if (context.device.type != PB_DEVICE_CPU) {
    throw Unsupported("this plugin was built without kernels for the GPU; build it with nvcc");
  }
}

}  // namespace detail

// Declines a device that this file's functors cannot run on. For a layer's `plan`.
inline void require_device(const Context& context, uint64_t device_types = compiled_devices) {
  if ((device_types & PB_DEVICE_BIT(context.device.type)) == 0) {
    throw Unsupported("this plugin was built without kernels for this device; build it with nvcc");
  }
}

// Calls body(index), a const PB_HOST_DEVICE operator, for each index below `count`. On the host a
// task takes `grain` of them: lower that where one index is much work, such as a whole row.
template <class Body>
void for_each_index(const Context& context, int64_t count, const Body& body,
                    int64_t grain = detail::host_grain) {
#ifdef PB_HAS_CUDA
  if (context.device.type == PB_DEVICE_CUDA) {
    cuda::launch(context, detail::for_each_index_kernel<Body>, cuda::grid_for(count), count, body);
    return;
  }
#endif
  detail::require_host(context);
  parallel_ranges(context, count, grain, [&body](int64_t begin, int64_t end) {
    vectorized([&] {
      const Body local = body;
      for (int64_t i = begin; i < end; ++i) {
        local(i);
      }
    });
  });
}

}  // namespace pb

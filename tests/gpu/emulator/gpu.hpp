// The state behind the runtime's entry points. As in CUDA, a process has one.
#pragma once

#include <mutex>
#include <set>
#include <string>
#include <type_traits>

#include "tests/gpu/emulator/device.hpp"
#include "tests/gpu/emulator/memory.hpp"
#include "tests/gpu/emulator/streams.hpp"
#include "tests/gpu/emulator/violation.hpp"

namespace emulator {

constexpr cudaError_t sticky_error = cudaErrorLaunchFailure;

// The live objects of one kind of handle.
template <class Handle, class Object>
struct Handles {
  Handle add(Object object) {
    const auto made = std::make_shared<Object>(std::move(object));
    return live.emplace(reinterpret_cast<Handle>(made.get()), made).first->first;
  }
  [[nodiscard]] const std::shared_ptr<Object>& at(Handle handle) const {
    require(live.contains(handle), "a handle was used that was never created, or was destroyed");
    return live.at(handle);
  }
  void destroy(Handle handle) {
    require(live.erase(handle) == 1, "a handle was destroyed that was not alive");
  }

  std::map<Handle, std::shared_ptr<Object>> live;
};

struct Gpu {
  explicit Gpu(const Settings& given);

  // For one block that asks for it.
  [[nodiscard]] size_t most_shared_bytes() const;
  [[nodiscard]] Stream& stream(cudaStream_t handle) const;
  // For a call that allocates or waits.
  void refuse_in_capture(const std::string& call) const;
  void wait_for(const Mark& mark);
  void wait_for_all();

  Settings settings;
  Counts counts;
  std::string violation;
  int current_device = 0;
  std::set<std::pair<int, int>> peer_paths;
  Memory memory;
  // Every stream is non-blocking, so the default one, under the null handle, orders no other.
  Handles<cudaStream_t, Stream> streams;
  Handles<cudaEvent_t, Event> events;
  Handles<cudaGraph_t, Graph> graphs;
  Handles<cudaGraphExec_t, Graph> executables;
  std::map<const void*, size_t> shared_limits;  // by kernel
};

// Sole use of the Gpu, for as long as it lives.
struct Access {
  Access();

  std::unique_lock<std::recursive_mutex> lock;
  std::unique_ptr<Gpu>& gpu;
};

// cudaSuccess if the settings give a driver and a device.
cudaError_t availability(const Settings& settings);

// The frame of an entry point. `body` takes the Gpu and returns a status or nothing. It runs on a
// broken device only if it releases something.
template <bool Releases = false, class Body>
cudaError_t enter(const Body& body) {
  const Access access;
  Gpu& gpu = *access.gpu;
  cudaError_t status = availability(gpu.settings);
  if (status == cudaSuccess && (Releases || gpu.violation.empty())) {
    try {
      if constexpr (std::is_void_v<decltype(body(gpu))>) {
        body(gpu);
      } else {
        status = body(gpu);
      }
    } catch (const std::exception& error) {
      report_violation(error.what());
    }
  }
  return gpu.violation.empty() ? status : sticky_error;
}

}  // namespace emulator

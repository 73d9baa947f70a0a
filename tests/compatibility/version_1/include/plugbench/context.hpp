// The device, stream and thread pool of a compute call.
#pragma once

#include <plugbench/abi/context.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <plugbench/growable.hpp>

namespace pb {

using StepState = PbStepState;

// A context for the calling thread alone, on the CPU.
inline PbContext serial_context() {
  PbContext context{};
  context.size = PB_CONTEXT_SIZE;
  context.device = {PB_DEVICE_CPU, 0};
  context.replica_count = 1;
  context.thread_count = 1;
  context.parallel_for = [](void* /*pool*/, int64_t count, PbTask task, void* closure) {
    for (int64_t i = 0; i < count; ++i) {
      task(closure, i, 0);
    }
  };
  return context;
}

// Calls body(task, thread) for each task below `count`. The first exception is rethrown here.
template <class Body>
void parallel_for(const PbContext& context, int64_t count, const Body& body) {
  struct Loop {
    const Body* body;
    std::atomic<bool> failed;
    std::exception_ptr failure;
  } loop{&body, {false}, nullptr};
  const PbTask run = [](void* closure, int64_t task, int32_t thread) {
    auto& shared = *static_cast<Loop*>(closure);
    try {
      (*shared.body)(task, thread);
    } catch (...) {
      if (!shared.failed.exchange(true)) {
        shared.failure = std::current_exception();
      }
    }
  };
  context.parallel_for(context.pool, count, run, &loop);
  if (loop.failure) {
    std::rethrow_exception(loop.failure);
  }
}

// Calls body(begin, end) on pieces of [0, count) that are `grain` long, the last one aside.
template <class Body>
void parallel_ranges(const PbContext& context, int64_t count, int64_t grain, const Body& body) {
  parallel_for(context, (count + grain - 1) / grain, [&](int64_t task, int32_t /*thread*/) {
    body(task * grain, std::min(count, (task + 1) * grain));
  });
}

using Context = PbContext;

}  // namespace pb

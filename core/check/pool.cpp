#include "core/check/pool.hpp"

#include <atomic>
#include <optional>
#include <thread>
#include <vector>

namespace plugbench::check {
namespace {

// The number of the thread whose task is running here, for a loop inside that task.
thread_local std::optional<int32_t> running_as;

void run_as(int32_t thread, PbTask task, void* closure, int64_t index) {
  running_as = thread;
  task(closure, index, thread);
  running_as.reset();
}

template <Dealing Way>
void parallel_for(void* /*pool*/, int64_t count, PbTask task, void* closure) {
  if (const std::optional<int32_t> thread = running_as) {
    for (int64_t i = 0; i < count; ++i) {
      task(closure, i, *thread);
    }
  } else if constexpr (Way == Dealing::threads) {
    std::atomic<int64_t> next = 0;
    std::atomic<int32_t> ready = 0;
    std::vector<std::jthread> threads;
    threads.reserve(pool_threads);
    for (int32_t number = 0; number < pool_threads; ++number) {
      threads.emplace_back([&, number] {
        // Or the first thread would finish a short loop alone.
        for (++ready; ready < pool_threads;) {
          std::this_thread::yield();
        }
        for (int64_t i = next++; i < count; i = next++) {
          run_as(number, task, closure, i);
        }
      });
    }
  } else {
    for (int64_t i = 0; i < count; ++i) {
      run_as(static_cast<int32_t>(i % pool_threads), task, closure,
             Way == Dealing::forwards ? i : count - 1 - i);
    }
  }
}

}  // namespace

PbContext with_pool(PbContext context, Dealing dealing) {
  context.thread_count = pool_threads;
  context.pool = nullptr;
  context.parallel_for = dealing == Dealing::forwards    ? parallel_for<Dealing::forwards>
                         : dealing == Dealing::backwards ? parallel_for<Dealing::backwards>
                                                         : parallel_for<Dealing::threads>;
  return context;
}

}  // namespace plugbench::check

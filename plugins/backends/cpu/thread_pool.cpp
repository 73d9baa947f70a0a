#include "plugins/backends/cpu/thread_pool.hpp"

#include <omp.h>

#include <atomic>
#include <plugbench/error.hpp>
#include <vector>

#if defined(__x86_64__)
#include <pmmintrin.h>
#endif

namespace cpu {
namespace {

void flush_denormals() {
#if defined(__x86_64__)
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
#elif defined(__aarch64__)
  constexpr uint64_t flush_to_zero = uint64_t{1} << 24U;
  uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control | flush_to_zero));
#endif
}

// One thread's tasks, on a cache line of their own.
struct alignas(64) Share {
  std::atomic<int64_t> claimed;
  std::atomic<int64_t> stolen;

  // It looks first, so that a share that is spent stays in every cache.
  bool claim(int64_t size) { return claimed.load() < size && claimed.fetch_add(1) < size; }
};

void parallel_for(void* /*pool*/, int64_t count, PbTask task, void* closure) {
  if (count <= 1 || omp_in_parallel() != 0) {
    for (int64_t i = 0; i < count; ++i) {
      task(closure, i, omp_get_thread_num());
    }
    return;
  }
  // With nothing to balance, the threads need not share a counter, which shows in short kernels.
  if (count <= omp_get_max_threads()) {
#pragma omp parallel for schedule(static)
    for (int64_t i = 0; i < count; ++i) {
      task(closure, i, omp_get_thread_num());
    }
    return;
  }
  // Each thread works through a share of its own, so it meets the rows that it wrote in the kernel
  // before, and can prefetch for its next task. Then it takes from the ends of the others'.
  const int threads = omp_get_max_threads();
  std::vector<Share> shares(static_cast<size_t>(threads));
  Share* const all = shares.data();
#pragma omp parallel
  {
    const int thread = omp_get_thread_num();
    for (int i = 0; i < threads; ++i) {
      const int owner = (thread + i) % threads;
      const int64_t end = (owner + 1) * count / threads;
      int64_t next = owner * count / threads;
      for (const int64_t size = end - next; all[owner].claim(size);) {
        task(closure, owner == thread ? next++ : end - ++all[owner].stolen, thread);
      }
    }
  }
}

}  // namespace

PbContext start_pool(int32_t threads) {
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
  int32_t started = 0;
#pragma omp parallel reduction(+ : started)
  {
    flush_denormals();
    ++started;
  }
  if (started != threads) {
    throw pb::Unsupported("OpenMP gave " + std::to_string(started) + " threads of the " +
                          std::to_string(threads) + " asked for; check OMP_THREAD_LIMIT");
  }
  PbContext context = pb::serial_context();
  context.thread_count = threads;
  context.parallel_for = parallel_for;
  return context;
}

}  // namespace cpu

// What a test may set on the emulated GPU, and read from it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#pragma GCC visibility push(default)
namespace emulator {

// Nothing runs until the host waits. No one order shows every missing wait, so there are two.
enum class Schedule {
  latest,       // only what the host's wait depends on
  rivals_first  // all that other streams can run, before each piece of that
};

// A process starts with the variables PLUGBENCH_EMULATOR_<NAME IN CAPITALS>, which are numbers.
struct Settings {
  int driver_version = CUDART_VERSION;  // 0 for no driver
  int devices = 1;                      // which share one memory
  int capability = 90;
  int multiprocessors = 1;
  uint64_t memory_bytes = uint64_t{1} << 30U;
  Schedule schedule = Schedule::latest;
  bool reversed = false;  // the order of a grid's blocks, and of a block's threads
};

struct Counts {
  int64_t allocations = 0;       // of device or pinned memory, and their releases
  int64_t synchronizations = 0;  // calls in which the host may have to wait
  int64_t launches = 0;          // of kernels, ours or a library's, but not from a graph
  int64_t graph_launches = 0;
  int64_t copies = 0;  // to or from the host
};

// As cudaDeviceReset, which ends every handle and allocation, and then takes the settings.
void reset(const Settings& settings = {});
[[nodiscard]] Counts counts();

}  // namespace emulator
#pragma GCC visibility pop

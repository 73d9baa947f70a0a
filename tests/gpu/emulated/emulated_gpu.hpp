// The real CUDA back end, built against the doubles, on a new emulated device.
#pragma once

#include <cstdlib>

#include "tests/backends/session.hpp"
#include "tests/gpu/emulator/control.hpp"

namespace testing {

constexpr uint32_t op_by_op = PB_MODEL_FUSION | PB_MODEL_FAST_ALGORITHMS;
constexpr uint32_t replayed = op_by_op | PB_MODEL_REPLAY;

// Holds cuda.so, and each plugin that has kernels of its own.
inline std::string emulated_plugins() {
  return PLUGBENCH_BINARY_DIR "/tests/gpu/emulated/plugins";
}

// Asking cuDNN for engines that never run would take most of a test's time.
struct FirstEngineOnly {
  static constexpr const char* variable = "PLUGBENCH_EMULATOR_ENGINES";

  FirstEngineOnly() { setenv(variable, "1", 1); }
  FirstEngineOnly(const FirstEngineOnly&) = delete;
  FirstEngineOnly& operator=(const FirstEngineOnly&) = delete;
  ~FirstEngineOnly() { unsetenv(variable); }
};

// Only one may live at a time.
inline Backend emulated_gpu(const emulator::Settings& settings = {}) {
  emulator::reset(settings);
  return {emulated_plugins() + "/cuda.so", "cuda"};
}

// The implementation of each step, with "; " after it.
inline std::string kernels_of(Backend& gpu, const Network& network, Setup setup) {
  setup.prepare = false;
  std::string names;
  for (const pb::KernelInfo& kernel : Session(gpu, network, setup).info().kernels) {
    names += kernel.implementation + "; ";
  }
  return names;
}

}  // namespace testing

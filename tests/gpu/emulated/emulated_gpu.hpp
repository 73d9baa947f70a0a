// The real CUDA back end, built against the doubles, on a new emulated device.
#pragma once

#include "tests/backends/session.hpp"
#include "tests/gpu/emulator/control.hpp"

namespace testing {

constexpr uint32_t op_by_op = PB_MODEL_FUSION | PB_MODEL_FAST_ALGORITHMS;
constexpr uint32_t replayed = op_by_op | PB_MODEL_REPLAY;

// Holds cuda.so, and each plugin that has kernels of its own.
inline std::string emulated_plugins() {
  return PLUGBENCH_BINARY_DIR "/tests/gpu/emulated/plugins";
}

// Only one may live at a time.
inline Backend emulated_gpu(const emulator::Settings& settings = {}) {
  emulator::reset(settings);
  return {emulated_plugins() + "/cuda.so", "cuda"};
}

}  // namespace testing

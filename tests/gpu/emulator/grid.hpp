// Runs a kernel's threads on the host, block after block, so a race between blocks can hide.
#pragma once

#include "tests/gpu/emulator/kernel.hpp"

namespace emulator {

// Throws a Violation if the threads of a block do not meet at the same barriers and shuffles.
void run_grid(const cudaLaunchConfig_t& config, const Kernel& kernel, bool reversed);

}  // namespace emulator

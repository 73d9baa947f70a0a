// Finds which steps of a program must wait for which, from the memory that they touch.
#pragma once

#include "plugins/backends/device/program.hpp"

namespace engine {

// For each step, the earlier ones that it waits for, less those that another of them waits for
// already. The frame gives the addresses, since buffers share memory.
std::vector<std::vector<size_t>> dependencies_of(std::span<const Step* const> steps,
                                                 const Frame& frame);

}  // namespace engine

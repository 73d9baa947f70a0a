#pragma once

#include "plugins/backends/device/device.hpp"

namespace oracle {

// Computes any call by its meaning in fp64, on the host. It takes operands of any type and strides,
// so it can stand in for any other back end's kernel.
engine::Kernel reference_kernel(const engine::Call& call);

}  // namespace oracle

// A device's roofline, measured with its own kernels.
#pragma once

#include "plugins/backends/device/device.hpp"

namespace engine {

// The device's own measure, or else the rate of a large dense layer. Takes a PB_PRECISION_*.
double measure_flops(Device& device, int32_t precision);
// Bytes read and written in a second, by a sum in place of tensors too large for the caches.
double measure_bandwidth(Device& device);
// Bytes read in a second, by the faster of two kernels that only read such a tensor: the sums of
// its rows, and its product with a vector.
double measure_read_bandwidth(Device& device);

}  // namespace engine

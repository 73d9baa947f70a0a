#include "plugins/backends/cpu/cpu_device.hpp"
#include "plugins/backends/entry/backend.hpp"

PB_PLUGIN("cpu", "1.0",
          engine::backend<cpu::CpuDevice>("cpu", "oneDNN and vectorised kernels, on all cores",
                                          /*tunes=*/true))

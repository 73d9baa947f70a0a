#include "plugins/backends/cuda/cuda_device.hpp"
#include "plugins/backends/cuda/queues.hpp"
#include "plugins/backends/entry/backend.hpp"

PB_PLUGIN("cuda", "1.0",
          engine::backend<gpu::CudaDevice>("cuda", "NVIDIA GPUs, with cuDNN and cuBLASLt",
                                           /*tunes=*/true, &gpu::queue_table()))

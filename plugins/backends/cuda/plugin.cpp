#include "plugins/backends/cuda/cuda_device.hpp"
#include "plugins/backends/cuda/device_checks.hpp"
#include "plugins/backends/cuda/queues.hpp"
#include "plugins/backends/entry/backend.hpp"

namespace {

pb::Component cuda_backend() {
  static const PbDeviceChecks checks = gpu::with_gpu_checks(engine::device_checks());
  return engine::backend<gpu::CudaDevice>("cuda", "NVIDIA GPUs, with cuDNN and cuBLASLt",
                                          /*tunes=*/true, &gpu::queue_table(), checks);
}

}  // namespace

PB_PLUGIN("cuda", "1.0", cuda_backend())

// The CPU back end in bf16 on any CPU: its own kernels, with the reference's in place of oneDNN's.
#include "plugins/backends/cpu/cpu_device.hpp"
#include "plugins/backends/entry/backend.hpp"
#include "plugins/backends/oracle/reference_kernel.hpp"

namespace {

class OwnKernels : public cpu::CpuDevice {
 public:
  using CpuDevice::CpuDevice;

  [[nodiscard]] engine::Formats formats(int32_t /*precision*/, int32_t layout) const override {
    engine::Formats chosen = CpuDevice::formats(PB_PRECISION_FP32, layout);
    chosen.compute = pb::bfloat16;
    return chosen;
  }
  [[nodiscard]] engine::Candidates candidates(const engine::Call& call,
                                              const engine::Settings& settings) override {
    engine::Candidates found = CpuDevice::candidates(call, settings);
    std::erase_if(found, [](const engine::Candidate& each) { return each.name == "primitive"; });
    return found.empty() ? engine::only(oracle::reference_kernel(call)) : found;
  }
};

}  // namespace

PB_PLUGIN("own_bf16", "1.0", engine::backend<OwnKernels>("own_bf16", ""))

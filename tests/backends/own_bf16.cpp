// The CPU back end in bf16 on any CPU: its own kernels, with the reference's in place of oneDNN's.
#include "plugins/backends/cpu/cpu_device.hpp"
#include "plugins/backends/entry/backend.hpp"
#include "plugins/backends/reference/kernels.hpp"

namespace {

template <class... Kinds>
bool is_any(const engine::Operation& operation) {
  return (std::holds_alternative<Kinds>(operation) || ...);
}

class OwnKernels : public cpu::CpuDevice {
 public:
  using CpuDevice::CpuDevice;

  [[nodiscard]] engine::Formats formats(int32_t /*precision*/, int32_t layout) const override {
    engine::Formats chosen = CpuDevice::formats(PB_PRECISION_FP32, layout);
    chosen.compute = pb::bfloat16;
    return chosen;
  }
  [[nodiscard]] engine::Candidates candidates(const engine::Operation& operation,
                                              const engine::Settings& settings) override {
    using namespace engine;
    if (is_any<Convert, ActivationBackward, AveragePoolForward, AveragePoolBackward, Dropout,
               CopyChannels, SoftmaxLoss, ElementLoss>(operation)) {
      return CpuDevice::candidates(operation, settings);
    }
    return only(reference::make_kernel(operation));
  }
};

}  // namespace

PB_PLUGIN("own_bf16", "1.0", engine::backend<OwnKernels>("own_bf16", ""))

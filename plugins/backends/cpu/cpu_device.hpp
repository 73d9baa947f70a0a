// The CPU back end: oneDNN and our own kernels, on one OpenMP pool.
#pragma once

#include "plugins/backends/host/host_device.hpp"

namespace cpu {

class CpuDevice : public host::HostDevice {
 public:
  static constexpr int64_t priority = 1;
  static void describe_device(int32_t index, const pb::Report& report);
  static void describe_libraries(const pb::Report& report);

  CpuDevice(int32_t index, int32_t threads);

  [[nodiscard]] engine::Formats formats(int32_t precision, int32_t layout) const override;
  [[nodiscard]] bool has_kernel(const engine::Call& call,
                                const engine::Settings& settings) const override;
  [[nodiscard]] engine::Candidates candidates(const engine::Call& call,
                                              const engine::Settings& settings) override;
  [[nodiscard]] double peak_flops(int32_t precision) override;
};

}  // namespace cpu

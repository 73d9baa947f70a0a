// The reference back end: the oracle that the others are checked against.
#pragma once

#include "plugins/backends/host/host_device.hpp"
#include "plugins/backends/reference/kernels.hpp"

namespace reference {

class ReferenceDevice : public host::HostDevice {
 public:
  static constexpr int64_t priority = 0;
  static void describe_libraries(const pb::Report& /*report*/) {}

  ReferenceDevice(int32_t index, int32_t /*threads*/) : HostDevice(index, pb::serial_context()) {}

  [[nodiscard]] engine::Formats formats(int32_t precision, int32_t layout) const override {
    if (precision != PB_PRECISION_FP32) {
      throw pb::Unsupported(
          "the reference back end computes in fp64 from fp32 weights; use 'precision: fp32'");
    }
    const bool last = layout == PB_LAYOUT_CHANNELS_LAST;
    return {pb::float64, pb::float64,
            last ? engine::Layout::channels_last : engine::Layout::planar};
  }

  [[nodiscard]] engine::Candidates candidates(const engine::Operation& operation,
                                              const engine::Settings& /*settings*/) override {
    return engine::only(make_kernel(operation));
  }
};

}  // namespace reference

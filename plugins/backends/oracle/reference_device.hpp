// The reference back end: the oracle that the others are checked against.
#pragma once

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/host/host_device.hpp"
#include "plugins/backends/oracle/reference_kernel.hpp"

namespace oracle {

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

  // It takes the primitives alone, so each compound op runs as what defines it.
  [[nodiscard]] bool has_kernel(const engine::Call& call,
                                const engine::Settings& /*settings*/) const override {
    return !call.update && !call.op->expands(call.attributes);
  }

  [[nodiscard]] engine::Candidates candidates(const engine::Call& call,
                                              const engine::Settings& /*settings*/) override {
    return engine::only(reference_kernel(call));
  }
};

}  // namespace oracle

// What every device that computes in the host's memory has in common.
#pragma once

#include <plugbench/abi/model.h>

#include <plugbench/report.hpp>

#include "plugins/backends/device/device.hpp"
#include "plugins/backends/device/memory_counter.hpp"
#include "plugins/backends/ops/step_state.hpp"

namespace host {

class HostDevice : public engine::Device {
 public:
  static int32_t count_devices() { return 1; }
  static void describe_device(int32_t index, const pb::Report& report);

  [[nodiscard]] const PbContext& context() const override { return context_; }

  [[nodiscard]] void* allocate(int32_t memory, uint64_t bytes) override;
  void release(int32_t memory, void* address) noexcept override;
  [[nodiscard]] uint64_t available_bytes() const override;
  [[nodiscard]] uint64_t peak_bytes() const override { return memory_counter_.peak_bytes(); }

  void zero(void* target, uint64_t bytes) override;
  void copy_in(void* target, const void* source, uint64_t bytes) override;
  void copy_out(void* target, const void* source, uint64_t bytes) override;
  [[nodiscard]] double seconds_of(const std::function<void()>& work) override;

  void begin_step(engine::StepBlock* block, int64_t step, float rate_factor,
                  bool training) override {
    block->begin(step, rate_factor, training);
  }
  void queue_zero(void* target, uint64_t bytes) override { zero(target, bytes); }
  void queue_copy_out(void* target, const void* source, uint64_t bytes) override {
    copy_out(target, source, bytes);
  }
  void queue_checksum(const void* source, uint64_t bytes, uint64_t* sum) override;
  void queue_pattern_pass(const engine::PatternPass& pass) override;

 protected:
  HostDevice(int32_t index, const PbContext& context);

 private:
  PbContext context_;
  engine::MemoryCounter memory_counter_;
};

// Loss scaling, for a host device whose formats ask for it.
engine::Kernel make_kernel(const engine::CheckFinite& operation);
engine::Kernel make_kernel(const engine::AdjustLossScale& operation);

engine::Kernel make_kernel(const engine::AddSquares& operation);
engine::Kernel make_kernel(const engine::ClipGradients& operation);

}  // namespace host

// One NVIDIA GPU: its memory, its streams, and the kernel for each op.
#pragma once

#include <optional>
#include <plugbench/report.hpp>

#include "plugins/backends/cuda/inventory.hpp"
#include "plugins/backends/cuda/kernel_table.hpp"
#include "plugins/backends/cuda/launch_gate.hpp"
#include "plugins/backends/cuda/monitor.hpp"
#include "plugins/backends/cuda/runtime.hpp"
#include "plugins/backends/device/memory_counter.hpp"

namespace gpu {

class CudaDevice : public engine::Device, public Inventory {
 public:
  static constexpr int64_t priority = 10;

  CudaDevice(int32_t index, int32_t threads);
  ~CudaDevice() override;

  // Takes PB_QUEUE_*.
  [[nodiscard]] cudaStream_t stream(int32_t queue) const;
  void synchronize() const;

  [[nodiscard]] const PbContext& context() const override { return context_; }
  [[nodiscard]] engine::Formats formats(int32_t precision, int32_t layout) const override;
  [[nodiscard]] bool has_kernel(const engine::Call& call,
                                const engine::Settings& settings) const override {
    return gpu::has_kernel(call, settings, libraries_);
  }
  [[nodiscard]] engine::Candidates candidates(const engine::Call& call,
                                              const engine::Settings& settings) override {
    return candidates_of(call, settings, libraries_);
  }
  void read_counters(const pb::Report& report) override;
  void read_sensors(const pb::Report& report) const override;

  [[nodiscard]] void* allocate(int32_t memory, uint64_t bytes) override;
  void release(int32_t memory, void* address) noexcept override;
  [[nodiscard]] uint64_t available_bytes() const override;
  [[nodiscard]] uint64_t peak_bytes() const override { return memory_counter_.peak_bytes(); }

  void zero(void* target, uint64_t bytes) override;
  void copy_in(void* target, const void* source, uint64_t bytes) override;
  void copy_out(void* target, const void* source, uint64_t bytes) override;
  [[nodiscard]] double seconds_of(const std::function<void()>& work) override;

  void begin_step(engine::StepBlock* block, int64_t step, float rate_factor,
                  bool training) override;
  void queue_zero(void* target, uint64_t bytes) override;
  void queue_copy_out(void* target, const void* source, uint64_t bytes) override;
  void queue_checksum(const void* source, uint64_t bytes, uint64_t* sum) override;
  void queue_pattern_pass(const engine::PatternPass& pass) override;
  void queue_together(const std::function<void()>& work) override { gate_.hold(context_, work); }
  [[nodiscard]] std::function<void()> record(const std::vector<engine::Task>& tasks) override;

 private:
  void drain() const noexcept;

  cudaDeviceProp properties_;
  Stream compute_;
  Stream upload_;
  Stream exchange_;
  PbContext context_;
  LaunchGate gate_;
  mutable Libraries libraries_;  // has_kernel may start one, and keeps its plans
  engine::MemoryCounter memory_counter_;
  std::optional<Monitor> monitor_;
};

}  // namespace gpu

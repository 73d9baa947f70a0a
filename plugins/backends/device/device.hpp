// What the engine needs of a device, and all that it knows of one.
#pragma once

#include <functional>
#include <plugbench/context.hpp>
#include <plugbench/report.hpp>
#include <span>
#include <string>

#include "plugins/backends/device/memory_pattern.hpp"
#include "plugins/backends/device/step_block.hpp"
#include "plugins/backends/graph/call.hpp"

namespace engine {

// What a kernel sees while it runs.
struct Frame {
  PbContext context;  // with the kernel's workspace
  StepBlock* block;
  void* cache;
  std::span<void* const> addresses;

  // Null for an operand that is absent.
  template <class T = void>
  [[nodiscard]] T* at(const Tensor& tensor) const {
    if (!tensor) {
      return nullptr;
    }
    auto* buffer = static_cast<std::byte*>(addresses[static_cast<size_t>(tensor.buffer)]);
    return reinterpret_cast<T*>(buffer + tensor.offset * pb::size_of(tensor.type));
  }
  template <class T = void>
  [[nodiscard]] T* workspace(uint64_t offset_bytes = 0) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(context.workspace) + offset_bytes);
  }
};

struct Kernel {
  std::string implementation;
  std::function<void(const Frame&)> run;
  uint64_t workspace_bytes = 0;
  // Memory of the kernel's own, which starts as zero and lasts from step to step. In inference
  // `refresh` fills it from the operands that are `constant`, whenever the weights have changed.
  uint64_t cache_bytes = 0;
  std::function<void(const Frame&)> refresh;
  std::string warning;  // for the user, if this is a slow stand-in for a proper kernel
  // For an algorithm that does other arithmetic than the direct one.
  double executed_flops = 0;
  // An operand that `run` never reads, and that `restore` writes back from the cache, bit for bit.
  // If it is `replaceable`, the model then holds the cache alone. `refresh` and `restore` use no
  // other operand and no workspace.
  Tensor cached;
  std::function<void(const Frame&)> restore;
};

// One way to compute a call. `build` throws pb::Unsupported if it turns out not to apply.
struct Candidate {
  std::string name;  // the same in every process, since tuning runs in one of its own
  std::function<Kernel()> build;
};
// The likeliest to be fastest comes first.
using Candidates = std::vector<Candidate>;

inline Candidates only(const Kernel& kernel) {
  return {{kernel.implementation, [kernel] { return kernel; }}};
}

struct Settings {
  int32_t phase = PB_PHASE_TRAIN;
  int32_t precision = PB_PRECISION_FP32;
  bool fast_algorithms = true;
  bool deterministic = false;  // the same operands must give the same bits
};

// A part of a recording. It waits only for the earlier parts that it names, so a device may run
// others beside it.
struct Task {
  std::function<void()> queue;
  std::vector<size_t> after;
};

class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] virtual const PbContext& context() const = 0;
  // Takes PB_PRECISION_* and PB_LAYOUT_*. Throws pb::Unsupported for a precision that it lacks.
  [[nodiscard]] virtual Formats formats(int32_t precision, int32_t layout) const = 0;
  // Whether it has a kernel for this op with these attributes, types and shapes. For what it lacks,
  // a compound op is expanded, and a fusion is not made. It is asked before layouts are chosen: the
  // tensors are then dense, in the layout of the formats, and name no real buffer.
  [[nodiscard]] virtual bool has_kernel(const Call& call, const Settings& settings) const = 0;
  // For a call that it has a kernel for.
  [[nodiscard]] virtual Candidates candidates(const Call& call, const Settings& settings) = 0;

  // 0 if the device has no better measure of its peak than a large dense layer.
  [[nodiscard]] virtual double peak_flops(int32_t /*precision*/) { return 0; }
  // As the back end interface's slots.
  virtual void read_counters(const pb::Report& /*report*/) {}
  virtual void read_sensors(const pb::Report& /*report*/) const {}

  // `memory` is PB_MEMORY_*.
  [[nodiscard]] virtual void* allocate(int32_t memory, uint64_t bytes) = 0;
  virtual void release(int32_t memory, void* address) noexcept = 0;
  [[nodiscard]] virtual uint64_t available_bytes() const = 0;
  [[nodiscard]] virtual uint64_t peak_bytes() const = 0;

  // These come after all queued work, and have finished when they return.
  virtual void zero(void* target, uint64_t bytes) = 0;
  virtual void copy_in(void* target, const void* source, uint64_t bytes) = 0;
  virtual void copy_out(void* target, const void* source, uint64_t bytes) = 0;
  // The time that the device takes over what `work` queues, without the host's time to queue it.
  [[nodiscard]] virtual double seconds_of(const std::function<void()>& work) = 0;

  // These are queued.
  virtual void begin_step(StepBlock* block, int64_t step, float rate_factor, bool training) = 0;
  virtual void queue_zero(void* target, uint64_t bytes) = 0;
  virtual void queue_copy_out(void* pinned_target, const void* source, uint64_t bytes) = 0;
  // Adds a checksum of the bits to `sum`, which is in the device's memory too.
  virtual void queue_checksum(const void* source, uint64_t bytes, uint64_t* sum) = 0;
  virtual void queue_pattern_pass(const PatternPass& pass) = 0;

  // Starts on what `work` queues only once all of it is queued, so that the time between two of its
  // events is the device's own.
  virtual void queue_together(const std::function<void()>& work) { work(); }
  // Records what the tasks queue, without running it, and returns a function that queues it all at
  // once. Returns an empty function, without calling a task, on a device that cannot.
  [[nodiscard]] virtual std::function<void()> record(const std::vector<Task>& /*tasks*/) {
    return {};
  }
};

}  // namespace engine

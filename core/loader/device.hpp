// An open device of a back end; draft/backend.h says what each call does. Every failure is a
// pb::Error that names the back end.
#pragma once

#include <plugbench/draft/backend.h>

#include <string>

#include "core/library/call.hpp"

namespace plugbench {

// Outlives the handles that it gives out.
class Device {
 public:
  // Fails as PB_UNSUPPORTED when there is no device of that index.
  Device(std::string name, const PbBackendInterface& table, int32_t index, int32_t threads);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const PbBackendInterface& table() const { return table_; }
  [[nodiscard]] void* handle() const { return handle_.get(); }
  [[nodiscard]] const PbContext& context() const { return context_; }
  // Whether it has queues and memory of its own.
  [[nodiscard]] bool asynchronous() const { return table_.queues != nullptr; }

  [[nodiscard]] uint64_t available_bytes() const;
  [[nodiscard]] uint64_t peak_bytes() const;
  // Releasing waits for the device, since queued work may still use the memory.
  [[nodiscard]] Handle allocate(int32_t memory, uint64_t bytes) const;
  void synchronize() const;

  // The rest is for asynchronous devices.
  [[nodiscard]] Handle create_event() const;
  void upload(int32_t queue, void* target, const void* source, uint64_t bytes) const;
  void record(int32_t queue, const Handle& event) const;
  void queue_wait(int32_t queue, const Handle& event) const;
  // Fails as PB_UNSUPPORTED in a back end that does not give it.
  [[nodiscard]] void* stream(int32_t queue) const;
  void host_wait(const Handle& event) const;
  [[nodiscard]] double seconds_between(const Handle& first, const Handle& second) const;

 private:
  std::string name_;
  PbBackendInterface table_;
  PbQueues queues_{};
  Handle handle_;
  PbContext context_{};
};

}  // namespace plugbench

#include "core/loader/device.hpp"

#include <utility>

#include "core/library/library.hpp"

namespace plugbench {

Device::Device(std::string name, const PbBackendInterface& table, int32_t index, int32_t threads)
    : name_(std::move(name)), table_(table) {
  require_slots(name_, {{"count_devices", table.count_devices},
                        {"open", table.open},
                        {"close", table.close},
                        {"context", table.context},
                        {"available_bytes", table.available_bytes},
                        {"allocate", table.allocate},
                        {"release", table.release}});
  if (asynchronous()) {
    queues_ = copy_table(table.queues);
    require_slots(name_, {{"peak_bytes", table.peak_bytes},
                          {"upload", queues_.upload},
                          {"create_event", queues_.create_event},
                          {"destroy_event", queues_.destroy_event},
                          {"record", queues_.record},
                          {"queue_wait", queues_.queue_wait},
                          {"host_wait", queues_.host_wait},
                          {"seconds_between", queues_.seconds_between},
                          {"synchronize", queues_.synchronize}});
  }

  int32_t count = 0;
  call_as(name_, table.count_devices, &count);
  if (index >= count) {
    throw pb::Unsupported(name_ + ": there is no device " + std::to_string(index) + "; it has " +
                          std::to_string(count) + ", numbered from 0");
  }
  void* opened = nullptr;
  call_as(name_, table.open, index, threads, &opened);
  handle_ = Handle(opened, table.close);

  const PbContext* given = table.context(opened);
  if (given == nullptr || given->size < PB_CONTEXT_SIZE || given->parallel_for == nullptr) {
    throw pb::Error(name_ + ": its device's context is missing or incomplete");
  }
  context_ = copy_table(given);
}

uint64_t Device::available_bytes() const {
  uint64_t bytes = 0;
  call_as(name_, table_.available_bytes, handle(), &bytes);
  return bytes;
}

uint64_t Device::peak_bytes() const {
  return table_.peak_bytes(handle());
}

Handle Device::allocate(int32_t memory, uint64_t bytes) const {
  void* address = nullptr;
  call_as(name_, table_.allocate, handle(), memory, bytes, &address);
  return {address, [this, memory](void* allocated) {
            if (asynchronous()) {
              // A device that fails here has already failed a call whose error was reported.
              const PbError unheard{nullptr, [](void* /*self*/, const char* /*message*/) {}};
              queues_.synchronize(handle(), &unheard);
            }
            table_.release(handle(), memory, allocated);
          }};
}

void Device::synchronize() const {
  if (asynchronous()) {
    call_as(name_, queues_.synchronize, handle());
  }
}

Handle Device::create_event() const {
  void* event = nullptr;
  call_as(name_, queues_.create_event, handle(), &event);
  return {event, [this](void* created) { queues_.destroy_event(handle(), created); }};
}

void Device::upload(int32_t queue, void* target, const void* source, uint64_t bytes) const {
  call_as(name_, queues_.upload, handle(), queue, target, source, bytes);
}

void Device::record(int32_t queue, const Handle& event) const {
  call_as(name_, queues_.record, handle(), queue, event.get());
}

void Device::queue_wait(int32_t queue, const Handle& event) const {
  call_as(name_, queues_.queue_wait, handle(), queue, event.get());
}

void* Device::stream(int32_t queue) const {
  if (queues_.stream == nullptr) {
    throw pb::Unsupported(name_ + ": it has no queue on which replicas could exchange gradients");
  }
  return queues_.stream(handle(), queue);
}

void Device::host_wait(const Handle& event) const {
  call_as(name_, queues_.host_wait, handle(), event.get());
}

double Device::seconds_between(const Handle& first, const Handle& second) const {
  double seconds = 0;
  call_as(name_, queues_.seconds_between, handle(), first.get(), second.get(), &seconds);
  return seconds;
}

}  // namespace plugbench

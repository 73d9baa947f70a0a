#include "plugins/backends/cuda/queues.hpp"

#include "plugins/backends/cuda/cuda_device.hpp"

namespace gpu {
namespace {

CudaDevice& of(void* device) {
  return static_cast<CudaDevice&>(*static_cast<engine::Device*>(device));
}

cudaEvent_t event_of(void* event) {
  return static_cast<cudaEvent_t>(event);
}

PbStatus checked(const PbError* error, cudaError_t status, const char* what) {
  return pb::guard(error, [&] { check(status, what); });
}

}  // namespace

const PbQueues& queue_table() {
  static const PbQueues table{
      .size = sizeof(PbQueues),
      .upload =
          [](void* device, int32_t queue, void* target, const void* source, uint64_t bytes,
             const PbError* error) {
            return checked(error,
                           cudaMemcpyAsync(target, source, bytes, cudaMemcpyHostToDevice,
                                           of(device).stream(queue)),
                           "uploading a batch");
          },
      .create_event =
          [](void* /*device*/, void** event, const PbError* error) {
            return pb::guard(error, [&] { *event = make_event().release(); });
          },
      .destroy_event = [](void* /*device*/, void* event) { Event(event_of(event)).reset(); },
      .record =
          [](void* device, int32_t queue, void* event, const PbError* error) {
            return checked(error, cudaEventRecord(event_of(event), of(device).stream(queue)),
                           "recording an event");
          },
      .queue_wait =
          [](void* device, int32_t queue, void* event, const PbError* error) {
            return checked(error,
                           cudaStreamWaitEvent(of(device).stream(queue), event_of(event),
                                               cudaEventWaitDefault),
                           "making a stream wait");
          },
      .host_wait =
          [](void* /*device*/, void* event, const PbError* error) {
            return checked(error, cudaEventSynchronize(event_of(event)), "waiting for the GPU");
          },
      .seconds_between =
          [](void* /*device*/, void* first, void* second, double* seconds, const PbError* error) {
            return pb::guard(
                error, [&] { *seconds = seconds_between(event_of(first), event_of(second)); });
          },
      .synchronize =
          [](void* device, const PbError* error) {
            return pb::guard(error, [&] { of(device).synchronize(); });
          },
      .stream = [](void* device, int32_t queue) -> void* { return of(device).stream(queue); },
      .download =
          [](void* device, void* target, const void* source, uint64_t bytes, const PbError* error) {
            return pb::guard(error, [&] { of(device).copy_out(target, source, bytes); });
          }};
  return table;
}

}  // namespace gpu

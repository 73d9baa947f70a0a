// The emulated CUDA back end with a planted fault: its uploads do not wait for the step that still
// reads their buffer.
#include <dlfcn.h>
#include <plugbench/draft/backend.h>

#include <plugbench/plugin.hpp>

namespace {

const PbBackendInterface& sound() {
  static const PbBackendInterface* const table = [] {
    void* entry = dlsym(dlopen(EMULATED_CUDA_FILE, RTLD_NOW), "plugbench_plugin");
    const PbPlugin* plugin = reinterpret_cast<const PbPlugin* (*)()>(entry)();
    return static_cast<const PbBackendInterface*>(plugin->components[0]->interfaces[0].table);
  }();
  return *table;
}

pb::Component careless() {
  static PbQueues queues = *sound().queues;
  queues.queue_wait = [](void* device, int32_t queue, void* event, const PbError* error) {
    return queue == PB_QUEUE_UPLOAD ? PB_OK
                                    : sound().queues->queue_wait(device, queue, event, error);
  };
  static PbBackendInterface table = sound();
  table.queues = &queues;
  table.priority = 0;
  return pb::Component(PB_KIND_BACKEND, "careless", "races").offers({PB_BACKEND_ID, &table});
}

}  // namespace

PB_PLUGIN("careless", "1.0", careless())

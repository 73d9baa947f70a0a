/* UNSTABLE: this interface may change in any release. Its id changes with it.
 *
 * A back end opens devices and compiles networks for them. Its component's name is what `device:`
 * says in an experiment file. */
#ifndef PLUGBENCH_DRAFT_BACKEND_H
#define PLUGBENCH_DRAFT_BACKEND_H

#include <plugbench/abi/model.h>
#include <plugbench/abi/network.h>

#define PB_KIND_BACKEND "backend"
#define PB_BACKEND_ID "draft/backend/1"

#define PB_MEMORY_DEVICE 0
#define PB_MEMORY_PINNED 1 /* host memory that copies can overlap with */

#define PB_QUEUE_COMPUTE 0 /* the context's stream */
#define PB_QUEUE_UPLOAD 1
#define PB_QUEUE_EXCHANGE 2 /* for what replicas send each other */

/* The queues of a device that runs beside the host. Called from the thread that opened it. */
typedef struct PbQueues {
  uint64_t size;
  /* Queues a copy from pinned memory, which must stay as it is until the copy has finished. */
  PbStatus (*upload)(void* device, int32_t queue, void* target, const void* source, uint64_t bytes,
                     const PbError* error);
  PbStatus (*create_event)(void* device, void** event, const PbError* error);
  void (*destroy_event)(void* device, void* event);
  /* The event happens when the queue has finished all that it holds now. */
  PbStatus (*record)(void* device, int32_t queue, void* event, const PbError* error);
  /* Makes the queue's later work wait for the event's latest recording, if it has one. */
  PbStatus (*queue_wait)(void* device, int32_t queue, void* event, const PbError* error);
  /* Makes the host wait for the same. */
  PbStatus (*host_wait)(void* device, void* event, const PbError* error);
  /* The host must have waited for both events, or for later ones on their queues. */
  PbStatus (*seconds_between)(void* device, void* first, void* second, double* seconds,
                              const PbError* error);
  /* Makes the host wait for every queue. */
  PbStatus (*synchronize)(void* device, const PbError* error);
  /* The queue's cudaStream_t. Null in a back end that cannot run replicas. */
  void* (*stream)(void* device, int32_t queue);
  /* Optional. Copies to the host after all that the compute queue holds, and is done on return. */
  PbStatus (*download)(void* device, void* target, const void* source, uint64_t bytes,
                       const PbError* error);
} PbQueues;

/* Gives a whole weight, by its index in the model's info, as row-major fp32. */
typedef struct PbWeightReader {
  void* self;
  PbStatus (*read)(void* self, int64_t index, float* values, const PbError* error);
} PbWeightReader;

typedef struct PbBackendInterface {
  uint64_t size;
  /* `device: auto` takes the back end of highest priority that has a device. 0 is never taken. */
  int64_t priority;
  /* Returns PB_UNSUPPORTED, with the reason, when there is none. */
  PbStatus (*count_devices)(int32_t* count, const PbError* error);
  /* Report properties: a device's "name" and what else identifies it; each library's version under
   * the library's name, which works with no device too. */
  PbStatus (*describe_device)(int32_t index, const PbReport* report, const PbError* error);
  PbStatus (*describe_libraries)(const PbReport* report, const PbError* error);

  /* Called once all plugins are loaded: it starts the thread pool. */
  PbStatus (*open)(int32_t index, int32_t threads, void** device, const PbError* error);
  void (*close)(void* device);
  /* Has the device, the stream and the pool. The host copies it and sets the rest. */
  const PbContext* (*context)(void* device);
  /* Null where all work is done when its call returns, and the device's memory is the host's. */
  const PbQueues* queues;
  /* What could be allocated now, as PB_MEMORY_DEVICE. */
  PbStatus (*available_bytes)(void* device, uint64_t* bytes, const PbError* error);
  /* The most that has been allocated as PB_MEMORY_DEVICE at one time. */
  uint64_t (*peak_bytes)(void* device);
  /* Aligned to 256 bytes. `memory` is PB_MEMORY_*. */
  PbStatus (*allocate)(void* device, int32_t memory, uint64_t bytes, void** address,
                       const PbError* error);
  void (*release)(void* device, int32_t memory, void* address);

  /* Optional. Times the candidates for each kernel, and reports its choices as properties. */
  PbStatus (*tune)(void* device, const PbNetworkInterface* network, const PbModelRequest* request,
                   const PbReport* choices, const PbError* error);
  /* Takes the place of `create` in `model_table`. `choices` holds what `tune` reported, as text
   * values, or is null to go by heuristics. The model must be destroyed before `close`. */
  PbStatus (*compile)(void* device, const PbNetworkInterface* network,
                      const PbModelRequest* request, const PbValues* choices, void** model,
                      const PbError* error);
  const PbModelInterface* model_table;

  /* Optional. Measures the roofline, in well under a second: the most FLOP/s in a PB_PRECISION_*,
   * and the bytes a second that memory beyond the caches gives. */
  PbStatus (*measure_roof)(void* device, int32_t precision, double* flops_per_second,
                           double* bytes_per_second, const PbError* error);
  /* Optional. Reports what it can read of these metrics: "energy_joules" and "throttled_seconds",
   * which only ever grow, and "other_processes" on the device. For one that it cannot read, it
   * reports a property of that name with the reason. */
  PbStatus (*read_counters)(void* device, const PbReport* report, const PbError* error);
  /* Optional. The bytes a second that memory gives to a kernel that only reads. It can be well
   * below the roofline's bandwidth, where writes have a path of their own. */
  PbStatus (*measure_read_bandwidth)(void* device, double* bytes_per_second, const PbError* error);
  /* Optional. Reports what it can read of the metrics "clock_mhz", "temperature_celsius" and
   * "power_watts". After a call of `read_counters`, any thread may call it. */
  PbStatus (*read_sensors)(void* device, const PbReport* report, const PbError* error);

  /* Optional, for a model that was compiled with the option "measure.soak". Its kernels sum in a
   * fixed order, and each step takes checksums of its results. */
  int64_t (*count_checksums)(void* model);
  const char* (*name_checksum)(void* model, int64_t index); /* in the order of the step */
  /* Queues a copy of the latest step's to host memory, which is pinned on a GPU. A step of `verify`
   * has those that it would have had with a learning rate of 0. */
  PbStatus (*fetch_checksums)(void* model, uint64_t* sums, const PbError* error);
  /* Repeats the step, a kernel at a time, and reports the metric "replays". If any gave other bits
   * than the first, it reports how many as "unsteady_replays", the earliest kernel that did as the
   * property "kernel", and the metric "in_plugin", which is 1 if that is a plugin's own. */
  PbStatus (*find_unsteady_kernel)(void* model, const PbStep* step, const PbReport* report,
                                   const PbError* error);

  /* Optional, for a model that reports the metric "bits_per_weight". Reports how far its output on
   * the step's batch lies from that of its weights before they were rounded. `loaded` is null, or
   * gives again what the host wrote to them. The model's outputs may change. */
  PbStatus (*measure_storage_loss)(void* model, const PbStep* step, const PbWeightReader* loaded,
                                   const PbReport* report, const PbError* error);
} PbBackendInterface;

#endif

/* Where and how a compute call runs. */
#ifndef PLUGBENCH_ABI_CONTEXT_H
#define PLUGBENCH_ABI_CONTEXT_H

#include <plugbench/abi/tensor.h>

#define PB_PHASE_TRAIN 0
#define PB_PHASE_INFER 1
/* Only a model meets this one, in its request and its steps. Its layers and its dataset are told
 * PB_PHASE_INFER. Added in 0.2. */
#define PB_PHASE_GENERATE 2

#define PB_PRECISION_FP32 0 /* never TF32 */
#define PB_PRECISION_TF32 1
#define PB_PRECISION_BF16 2
#define PB_PRECISION_FP16 3
#define PB_PRECISION_FP64 4 /* what the reference back end asks of custom layers */

/* The values that change from step to step. They live in the device's memory, because a recorded
 * step is replayed without calling the plugin again: read them in the kernel, never on the host. */
typedef struct PbStepState {
  uint64_t size;
  int64_t step;               /* counts from 0, warm-up included; a counter for random numbers */
  int64_t update;             /* counts the updates that were not skipped; the first is 1 */
  float learning_rate_factor; /* an optimizer multiplies its rate by this */
  float gradient_scale;       /* an optimizer multiplies each gradient by this */
  float loss_scale;           /* a layer that ends in the loss multiplies its gradients by this */
  int32_t skip;               /* not 0: an optimizer must change nothing in this step */
} PbStepState;
#define PB_STEP_STATE_SIZE PB_SIZE_THROUGH(PbStepState, skip)

/* One task of a parallel loop. No two tasks with the same `thread` run at once. */
typedef void (*PbTask)(void* closure, int64_t task, int32_t thread);

typedef struct PbContext {
  uint64_t size;
  PbDevice device;
  /* The cudaStream_t on which to queue all work; null on the CPU. It may be recording, so a call
   * neither allocates device memory nor waits for the device. */
  void* stream;
  int32_t phase;     /* PB_PHASE_* */
  int32_t precision; /* PB_PRECISION_* */
  uint64_t seed;
  /* Row r of this replica's batch is row `replica * batch_size + r` of the global batch. */
  int32_t replica;
  int32_t replica_count;
  const PbStepState* state; /* null outside layers and optimizers */
  void* workspace;          /* device memory, aligned to 256 bytes, undefined on entry */
  uint64_t workspace_bytes;
  /* Runs tasks 0 to count - 1 on the host and returns when all are done. `thread` is below
   * `thread_count`. A loop inside a task runs on that task's thread. */
  int32_t thread_count;
  void* pool;
  void (*parallel_for)(void* pool, int64_t count, PbTask task, void* closure);
} PbContext;
#define PB_CONTEXT_SIZE PB_SIZE_THROUGH(PbContext, parallel_for)

#endif

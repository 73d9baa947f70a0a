/* The interface that the runner drives. Back ends implement it for compiled networks; a plugin
 * implements it to have an engine of its own timed by the same clock.
 *
 * The order of calls is create, prepare, any of write, step and read, then report, perhaps more
 * steps and verify, and destroy. */
#ifndef PLUGBENCH_ABI_MODEL_H
#define PLUGBENCH_ABI_MODEL_H

#include <plugbench/abi/dataset.h>
#include <plugbench/abi/optimizer.h>
#include <plugbench/abi/replicas.h>

#define PB_MODEL_ID "model/1"

#define PB_LAYOUT_AUTO 0
#define PB_LAYOUT_CHANNELS_FIRST 1
#define PB_LAYOUT_CHANNELS_LAST 2

#define PB_MODEL_FUSION 1u          /* fusion: true */
#define PB_MODEL_REPLAY 2u          /* cuda_graph: true */
#define PB_MODEL_FAST_ALGORITHMS 4u /* algorithms: fast */
#define PB_MODEL_EVALUATES 8u       /* a model that trains will also be given inference steps */

/* What the pointers here lead to stays valid until `destroy`; the request itself does not. */
typedef struct PbModelRequest {
  uint64_t size;
  const PbValues* options;
  const PbContext* context; /* device, stream, phase, precision, seed, replica and threads */
  const PbDatasetInfo* data;
  int64_t batch_size;
  int32_t layout; /* PB_LAYOUT_* */
  uint32_t flags; /* PB_MODEL_* */
  /* Null for inference. Null in training too, when only the gradients are wanted. A model that
   * calls `update` owns the optimizer's state, and passes a copy of the context to which it has
   * added a step state and a workspace. */
  const PbOptimizerInterface* optimizer_table;
  void* optimizer;
  /* For a model that keeps an optimizer of its own, and must refuse one that it cannot match. */
  const char* optimizer_name;
  const PbValues* optimizer_options;
  /* 0, or the most that the Euclidean norm of all gradients together may be: before the update,
   * each is multiplied by min(1, clip_norm / (norm + 1e-6)). */
  double clip_norm;
  /* Null unless several replicas train together. A model may average its gradients through this,
   * beside its backward pass. If it does not, the host averages, in place, each gradient that the
   * model gives to the optimizer table; a model that uses neither cannot train as replicas. */
  const PbReplicas* replicas;
} PbModelRequest;
#define PB_MODEL_REQUEST_SIZE PB_SIZE_THROUGH(PbModelRequest, replicas)

/* A weight that no gradient trains, such as a running mean. Each replica keeps its own. */
#define PB_TENSOR_STATISTIC 1u
/* An output of whole numbers, such as tokens. It is read as fp32 like any other. Added in 0.2. */
#define PB_TENSOR_INTEGER 2u

typedef struct PbTensorInfo {
  uint64_t size;
  const char* name;
  int64_t rank;
  const int64_t* shape;
  uint64_t flags; /* PB_TENSOR_* */
} PbTensorInfo;
#define PB_TENSOR_INFO_SIZE PB_SIZE_THROUGH(PbTensorInfo, flags)

/* One entry in the list of work that makes up a step. */
typedef struct PbKernelInfo {
  uint64_t size;
  const char* layer;
  /* "forward", "backward_data", "backward_weights", "backward", "exchange" or "update"; in
   * generation "prefill" or "decode". A kernel that runs several times in a step counts them all.
   */
  const char* pass;
  const char* implementation;
  double flops;          /* for the batch, counted the direct way */
  double bytes;          /* of its operands */
  double executed_flops; /* by a fast algorithm; 0 means as many as `flops` */
} PbKernelInfo;
#define PB_KERNEL_INFO_SIZE PB_SIZE_THROUGH(PbKernelInfo, executed_flops)

typedef struct PbModelInfo {
  uint64_t size;
  int64_t parameters;    /* trained values */
  int64_t forward_macs;  /* for each sample, in convolutions and dense layers */
  uint64_t memory_bytes; /* what `prepare` will allocate on the device; 0 if unknown */
  int64_t weight_count;  /* all that a weights file holds: parameters and running statistics */
  const PbTensorInfo* const* weights;
  /* In inference, the values of an output named "errors.NAME" add up to the steps so far that the
   * model itself found wrong. The host reports that as the metric NAME, and fails unless it is 0.
   */
  int64_t output_count;
  const PbTensorInfo* const* outputs;
  int64_t kernel_count; /* of a step in the requested phase; may be 0 */
  const PbKernelInfo* const* kernels;
  /* The rest was added in 0.2. */
  int64_t sample_tokens; /* the tokens of one sample or prompt; 0 for a model that has none */
  /* What a step of PB_PHASE_GENERATE adds to each prompt. The host refuses that phase to a model
   * that leaves this 0. */
  int64_t new_tokens;
} PbModelInfo;
#define PB_MODEL_INFO_SIZE PB_SIZE_THROUGH(PbModelInfo, new_tokens)

/* Called around each kernel, with its index, as the kernel is queued. */
typedef struct PbHook {
  uint64_t size;
  void* self;
  void (*before)(void* self, int64_t kernel);
  void (*after)(void* self, int64_t kernel);
} PbHook;
#define PB_HOOK_SIZE PB_SIZE_THROUGH(PbHook, after)

typedef struct PbStep {
  uint64_t size;
  int32_t phase; /* PB_PHASE_* */
  int64_t index; /* counts from 0, warm-up included */
  /* The dataset's fields in their declared order, in device memory, to be read and never written.
   * The host takes turns among a few sets of addresses. */
  const PbTensor* fields;
  double learning_rate_factor;
  /* Training: host memory, pinned on a GPU, that must hold the loss before this step's update by
   * the time that the stream has finished the step. */
  double* loss;
  const PbHook* hook; /* null on the timed path */
  /* Added in 0.2. A step of PB_PHASE_GENERATE reads the prompts and adds all of their new tokens.
   * Unless `first_token` is null, the model calls it once, when it has queued the work that gives
   * the first token and none for the second, and never while the stream is recording. */
  void* host;
  void (*first_token)(void* host);
} PbStep;
#define PB_STEP_SIZE PB_SIZE_THROUGH(PbStep, first_token)

#define PB_READ_WEIGHT 0
#define PB_READ_OUTPUT 1   /* of the latest step, which did not train */
#define PB_READ_GRADIENT 2 /* of a weight, in a model that trains with no optimizer */

typedef struct PbModelInterface {
  uint64_t size;
  /* Plans, and allocates nothing large, so that the host can refuse what does not fit. */
  PbStatus (*create)(const PbModelRequest* request, void** model, const PbError* error);
  void (*destroy)(void* model);
  /* Valid until `destroy`. */
  const PbModelInfo* (*info)(void* model);
  /* Allocates, and sets the initial weights. */
  PbStatus (*prepare)(void* model, const PbError* error);
  /* Queues one step on the context's stream. On the CPU, runs it. */
  PbStatus (*step)(void* model, const PbStep* step, const PbError* error);
  /* These wait for the device, and copy a whole tensor as row-major fp32 in host memory. `index`
   * counts in the info's weights or outputs. Optional: without `read` a model cannot be evaluated
   * or saved, and without `write` it cannot load weights. One that trains as replicas has both or
   * neither, and with neither must itself start every replica from the same weights. */
  PbStatus (*read)(void* model, int32_t what, int64_t index, float* values, const PbError* error);
  PbStatus (*write)(void* model, int64_t index, const float* values, const PbError* error);
  /* Optional. Called right after the timed steps. PB_DIVERGED voids them. */
  PbStatus (*report)(void* model, const PbReport* report, const PbError* error);
  /* Optional. Takes one more step with the kernels that were timed, checks them against an oracle,
   * and waits for the device. Returns PB_WRONG, naming the kernel, for a mismatch. Reports the
   * metric "checked_kernels", and a note on any that it had no oracle for. The model is then fit
   * only to be destroyed. */
  PbStatus (*verify)(void* model, const PbStep* step, const PbReport* report, const PbError* error);
} PbModelInterface;
#define PB_MODEL_INTERFACE_SIZE PB_SIZE_THROUGH(PbModelInterface, verify)

#endif

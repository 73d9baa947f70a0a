/* A custom layer brings its own kernels into a network. All its tensors are row-major. */
#ifndef PLUGBENCH_ABI_LAYER_H
#define PLUGBENCH_ABI_LAYER_H

#include <plugbench/abi/context.h>
#include <plugbench/abi/network.h>

#define PB_INIT_CONSTANT 0         /* every value is the scale */
#define PB_INIT_UNIFORM 1          /* within plus and minus the scale */
#define PB_INIT_NORMAL 2           /* the scale is sigma */
#define PB_INIT_TRUNCATED_NORMAL 3 /* the scale is sigma before the cut at two sigma */

/* Initial values depend on the seed, the full name and the logical index, and on nothing else. */
typedef struct PbLayerParameter {
  uint64_t size;
  /* The full name is LAYER.name, or just this where the layer has no name or flat names. */
  const char* name;
  int64_t rank;
  const int64_t* shape;
  int32_t init; /* PB_INIT_* */
  double init_scale;
} PbLayerParameter;
#define PB_LAYER_PARAMETER_SIZE PB_SIZE_THROUGH(PbLayerParameter, init_scale)

typedef struct PbLayerRequest {
  uint64_t size;
  const PbContext* context; /* the device, precision and threads; no state or workspace yet */
  int64_t input_count;
  const PbTensor* inputs; /* shapes and types, with no data */
  PbType type;            /* of the output, and of the gradients of inputs and output */
} PbLayerRequest;
#define PB_LAYER_REQUEST_SIZE PB_SIZE_THROUGH(PbLayerRequest, type)

/* The layer's node is a loss, its last input is the target, and its output is the prediction.
 * Training calls only `backward`, which does the whole work. Inference calls `forward`, in which
 * the target is absent. */
#define PB_LAYER_ENDS_IN_LOSS 1u
/* Real inputs that come straight from the dataset stay fp32 in the 16-bit precisions. */
#define PB_LAYER_EXACT_FIELDS 2u
/* The layer's name is for results and messages alone. It is no part of the names of its parameters,
 * or of the layers of its expansion. For a layer that stands for a whole network. */
#define PB_LAYER_FLAT_NAMES 4u

typedef struct PbLayerPlan {
  uint64_t size;
  const char* implementation; /* the name that results show */
  int64_t output_rank;        /* with the batch */
  const int64_t* output_shape;
  int64_t parameter_count;
  const PbLayerParameter* const* parameters;
  int64_t forward_macs;     /* for each sample */
  uint64_t workspace_bytes; /* scratch for one call */
  uint64_t saved_bytes;     /* kept from `forward` to `backward` */
} PbLayerPlan;
#define PB_LAYER_PLAN_SIZE PB_SIZE_THROUGH(PbLayerPlan, saved_bytes)

/* `backward` finds the inputs, the output and `saved` as `forward` left them, and changes none of
 * them. Keep no address from one call to the next. */
typedef struct PbLayerCall {
  uint64_t size;
  const PbTensor* inputs;
  const PbTensor* parameters;       /* fp32 */
  const PbTensor* parameter_copies; /* in the 16-bit type where there is one, else as above */
  const PbTensor* output;
  void* saved; /* device memory, aligned to 256 bytes */
  /* The rest is for `backward`, which overwrites each gradient that is present. */
  const PbTensor* output_gradient;
  const PbTensor* input_gradients;
  const PbTensor* parameter_gradients; /* fp32 */
  /* With PB_LAYER_ENDS_IN_LOSS: add the batch's mean loss times `loss_weight` to `*loss`, in device
   * memory. Gradients are of that product, times the step state's loss_scale. */
  double* loss;
  double loss_weight;
} PbLayerCall;
#define PB_LAYER_CALL_SIZE PB_SIZE_THROUGH(PbLayerCall, loss_weight)

/* The `expand` of a layer runs in place of its kernels under `fusion: false`, and, with a note to
 * the user, where `plan` returns PB_UNSUPPORTED. It must give the parameters the same names.
 *
 * Verification describes the network again, and checks the timed kernels against that copy of the
 * layer: its expansion, or else its own kernels on the CPU, in PB_PRECISION_FP64. */
typedef struct PbLayerInterface {
  uint64_t size;
  uint64_t flags; /* PB_LAYER_*; a back end refuses one that it does not know */
  void (*destroy)(void* layer);
  /* Called once, before any kernel. `*plan` stays valid until `destroy`. */
  PbStatus (*plan)(void* layer, const PbLayerRequest* request, const PbLayerPlan** plan,
                   const PbError* error);
  PbStatus (*forward)(void* layer, const PbContext* context, const PbLayerCall* call,
                      const PbError* error);
  /* Null for a layer with no parameters whose inputs need no gradient. */
  PbStatus (*backward)(void* layer, const PbContext* context, const PbLayerCall* call,
                       const PbError* error);
  /* Optional: the same function, written in other ops. */
  PbStatus (*expand)(void* layer, const PbGraph* graph, const PbNode* inputs, int64_t input_count,
                     PbNode* result, const PbError* error);
} PbLayerInterface;
#define PB_LAYER_INTERFACE_SIZE PB_SIZE_THROUGH(PbLayerInterface, expand)

#endif

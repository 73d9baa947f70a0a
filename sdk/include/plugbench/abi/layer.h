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

#define PB_PRODUCT_TRANSPOSE_A 1u /* a is stored as [batch, depth, rows] */
#define PB_PRODUCT_TRANSPOSE_B 2u /* b is stored as [batch, columns, depth] */
#define PB_PRODUCT_FP32_RESULT 4u /* y is fp32, as a parameter's gradient is */

/* A product y = a b that the back end computes for a layer. a is [batch, rows, depth], b is
 * [batch, depth, columns] and y is [batch, rows, columns]. Added in 0.2. */
typedef struct PbLayerProduct {
  uint64_t size;
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  uint64_t flags; /* PB_PRODUCT_*; a back end refuses one that it does not know */
} PbLayerProduct;
#define PB_LAYER_PRODUCT_SIZE PB_SIZE_THROUGH(PbLayerProduct, flags)

#define PB_OFFERS_MATMUL 1u /* the plan's `products`, and the call's `matmul` */
#define PB_OFFERS_STATE 2u  /* the plan's `states`, and the call's */

typedef struct PbLayerRequest {
  uint64_t size;
  const PbContext* context; /* the device, precision and threads; no state or workspace yet */
  int64_t input_count;
  const PbTensor* inputs; /* shapes and types, with no data */
  PbType type;            /* of the output, and of the gradients of inputs and output */
  /* PB_OFFERS_*. A layer that needs what is not offered returns PB_UNSUPPORTED. Added in 0.2. */
  uint64_t offers;
} PbLayerRequest;
#define PB_LAYER_REQUEST_SIZE PB_SIZE_THROUGH(PbLayerRequest, offers)

/* The layer's node is a loss, its last input is the target, and its output is the prediction.
 * Training calls only `backward`, which does the whole work. Inference calls `forward`, in which
 * the target is absent. */
#define PB_LAYER_ENDS_IN_LOSS 1u
/* Real inputs that come straight from the dataset stay fp32 in the 16-bit precisions. */
#define PB_LAYER_EXACT_FIELDS 2u
/* The layer's name is for results and messages alone. It is no part of the names of its parameters,
 * or of the layers of its expansion. For a layer that stands for a whole network. */
#define PB_LAYER_FLAT_NAMES 4u
/* The layer has the table's `output_count` outputs, and output k is the node `*result + k` of
 * `add_layer`. Not for a layer that ends in the loss. Added in 0.2. */
#define PB_LAYER_SEVERAL_OUTPUTS 8u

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
  /* The rest was added in 0.2. Of the outputs after the first, only the shapes are read. */
  const PbTensor* later_outputs;
  /* Weights that no gradient trains, and that last from step to step. They are named, initialised,
   * saved and loaded as parameters are, and have the flag PB_TENSOR_STATISTIC. */
  int64_t state_count;
  const PbLayerParameter* const* states;
  /* All that the layer will ask of `matmul`, so that the back end can build them ahead. */
  int64_t product_count;
  const PbLayerProduct* const* products;
} PbLayerPlan;
#define PB_LAYER_PLAN_SIZE PB_SIZE_THROUGH(PbLayerPlan, products)

/* `backward` finds the inputs, the outputs, the states and `saved` as `forward` left them, and
 * changes none of them. Keep no address from one call to the next. */
typedef struct PbLayerCall {
  uint64_t size;
  const PbTensor* inputs;
  const PbTensor* parameters;       /* fp32 */
  const PbTensor* parameter_copies; /* in the 16-bit type where there is one, else as above */
  const PbTensor* output;           /* one for each output */
  void* saved;                      /* device memory, aligned to 256 bytes */
  /* The rest is for `backward`, which overwrites each gradient that is present. */
  const PbTensor* output_gradient; /* one for each output; zeros where no loss depends on it */
  const PbTensor* input_gradients;
  const PbTensor* parameter_gradients; /* fp32 */
  /* With PB_LAYER_ENDS_IN_LOSS: add the batch's mean loss times `loss_weight` to `*loss`, in device
   * memory. Gradients are of that product, times the step state's loss_scale. */
  double* loss;
  double loss_weight;
  /* The rest was added in 0.2, and is for both passes. The states are fp32. `forward` may write
   * them in either phase, and so may the `backward` of a layer that ends in the loss. */
  const PbTensor* states;
  /* Queues the plan's product of that index on the context's stream, or on the CPU runs it with all
   * threads: never call it from a task. It neither allocates nor waits, and leaves the workspace
   * alone. Only the `data` and `type` of each operand are read. Each starts at a multiple of 32
   * bytes, and y overlaps neither a nor b. Their type is the request's, but for a result that is
   * fp32 by its flag, and for fp32 parameters in PB_PRECISION_FP64. */
  void* backend;
  PbStatus (*matmul)(void* backend, int64_t product, const PbTensor* a, const PbTensor* b,
                     const PbTensor* y, const PbError* error);
} PbLayerCall;
#define PB_LAYER_CALL_SIZE PB_SIZE_THROUGH(PbLayerCall, matmul)

/* The `expand` of a layer runs in place of its kernels under `fusion: false`, and, with a note to
 * the user, where `plan` returns PB_UNSUPPORTED. It must give the parameters and the states the
 * same names.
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
  /* Optional: the same function, written in other ops. It gives a `result` for each output. */
  PbStatus (*expand)(void* layer, const PbGraph* graph, const PbNode* inputs, int64_t input_count,
                     PbNode* result, const PbError* error);
  int64_t output_count; /* read only with PB_LAYER_SEVERAL_OUTPUTS; added in 0.2 */
} PbLayerInterface;
#define PB_LAYER_INTERFACE_SIZE PB_SIZE_THROUGH(PbLayerInterface, output_count)

#endif

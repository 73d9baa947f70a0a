/* An optimizer updates one parameter at a time, as flat spans in the device's memory. */
#ifndef PLUGBENCH_ABI_OPTIMIZER_H
#define PLUGBENCH_ABI_OPTIMIZER_H

#include <plugbench/abi/context.h>
#include <plugbench/abi/options.h>

#define PB_OPTIMIZER_ID "optimizer/1"

/* The least workspace that `update` is given. */
#define PB_OPTIMIZER_WORKSPACE_BYTES 65536

/* All spans hold `count` elements in one order, which the model chooses. They are a whole
 * parameter, unless the optimizer is PB_OPTIMIZER_ELEMENTWISE. */
typedef struct PbUpdate {
  uint64_t size;
  const char* name; /* "fc1.weight" */
  int64_t rank;     /* of the logical tensor */
  int64_t count;
  float* weights;
  const float* gradient; /* still to be multiplied by the step state's gradient_scale */
  float* const* state;   /* a host array of `state_count` spans, zero before the first update */
  void* copy;            /* null, or a span that must receive the new weights as `copy_type` */
  PbType copy_type;      /* bfloat16 or float16 */
} PbUpdate;
#define PB_UPDATE_SIZE PB_SIZE_THROUGH(PbUpdate, copy_type)

/* Each element's update depends on that element alone, so a model may call `update` on pieces of
 * a parameter, from several threads at once. */
#define PB_OPTIMIZER_ELEMENTWISE 1u

typedef struct PbOptimizerInterface {
  uint64_t size;
  uint64_t device_types; /* PB_DEVICE_BIT of each; any other device is unsupported */
  uint64_t flags;        /* PB_OPTIMIZER_* */
  PbStatus (*create)(const PbValues* options, void** optimizer, const PbError* error);
  void (*destroy)(void* optimizer);
  /* Values of state for each weight. */
  int64_t (*state_count)(void* optimizer);
  /* Parameters come in no fixed order, perhaps while the backward pass is still under way. A call
   * may be recorded once and replayed, so it must honour the context's step state and keep no
   * count of its own. */
  PbStatus (*update)(void* optimizer, const PbContext* context, const PbUpdate* update,
                     const PbError* error);
} PbOptimizerInterface;
#define PB_OPTIMIZER_INTERFACE_SIZE PB_SIZE_THROUGH(PbOptimizerInterface, update)

#endif

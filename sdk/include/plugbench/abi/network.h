/* A network describes itself to a graph builder, and a back end compiles the description. The ops
 * and their attributes are part of the ABI; docs/plugins/ops.md defines them. */
#ifndef PLUGBENCH_ABI_NETWORK_H
#define PLUGBENCH_ABI_NETWORK_H

#include <plugbench/abi/options.h>

#define PB_NETWORK_ID "network/1"

/* The result of one node. */
typedef int64_t PbNode;

struct PbLayerInterface;

/* Where a weight's initial values come from, such as a file. The back end asks for a piece at a
 * time while it prepares the model, so that no weight is held twice. Added in 0.2. */
typedef struct PbWeightSource {
  uint64_t size;
  void* self;
  void (*destroy)(void* self);
  /* Writes `count` values, from the row-major index `first` on. */
  PbStatus (*read)(void* self, int64_t first, int64_t count, float* values, const PbError* error);
} PbWeightSource;
#define PB_WEIGHT_SOURCE_SIZE PB_SIZE_THROUGH(PbWeightSource, read)

/* Owned by the back end. A null or empty `name` lets it number the layer. */
typedef struct PbGraph {
  uint64_t size;
  void* self;
  PbStatus (*add)(void* self, const char* op, const char* name, const PbNode* inputs,
                  int64_t input_count, const PbValues* attributes, PbNode* result,
                  const PbError* error);
  /* Adds a custom layer. The graph owns `layer` from this call on, even if the call fails. */
  PbStatus (*add_layer)(void* self, const struct PbLayerInterface* table, void* layer,
                        const char* name, const PbNode* inputs, int64_t input_count, PbNode* result,
                        const PbError* error);
  /* With the batch first. `*shape` is valid until the next call. */
  PbStatus (*shape)(void* self, PbNode node, int64_t* rank, const int64_t** shape,
                    const PbError* error);
  /* The rest was added in 0.2. */
  int64_t phase; /* PB_PHASE_*. Only PB_PHASE_GENERATE calls for a description of its own. */
  /* Makes the existing weight of this name start from `source`. The graph copies the struct, and
   * owns its `self` from this call on, even if the call fails. */
  PbStatus (*load_weight)(void* self, const char* name, const PbWeightSource* source,
                          const PbError* error);
  /* A floating-point type for reals, int64 for integers and uint8 for booleans. */
  PbStatus (*type)(void* self, PbNode node, PbType* type, const PbError* error);
  /* Computes now, in row-major order, a value that depends only on constants and on weights with
   * given values. For any other it sets `*values` to null. They are valid until the next call. */
  PbStatus (*evaluate)(void* self, PbNode node, const double** values, const PbError* error);
} PbGraph;
#define PB_GRAPH_SIZE PB_SIZE_THROUGH(PbGraph, evaluate)

typedef struct PbNetworkInterface {
  uint64_t size;
  /* May be called more than once, and must describe the same network each time. */
  PbStatus (*describe)(const PbGraph* graph, const PbValues* options, const PbError* error);
} PbNetworkInterface;
#define PB_NETWORK_INTERFACE_SIZE PB_SIZE_THROUGH(PbNetworkInterface, describe)

#endif

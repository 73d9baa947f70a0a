/* A model whose input depends on its options, as on a file that they name, says here what it reads.
 * The host passes that on to the dataset: one that can take any shape makes these fields, and one
 * that reads files gives them these types and refuses what is out of range. Added in 0.2. */
#ifndef PLUGBENCH_ABI_INPUTS_H
#define PLUGBENCH_ABI_INPUTS_H

#include <plugbench/abi/dataset.h>

#define PB_INPUTS_ID "inputs/1"

/* Copies what it is given. */
typedef void (*PbAddField)(void* host, const PbField* field);

typedef struct PbInputsInterface {
  uint64_t size;
  /* Calls `add` for each field, the main input first. A field's shape is the usual
   * one, which a dataset need not keep to. Its `classes` are the model's limit: for tokens, the
   * size of the vocabulary. `phase` is PB_PHASE_*. */
  PbStatus (*list)(const PbValues* options, int32_t phase, void* host, PbAddField add,
                   const PbError* error);
} PbInputsInterface;
#define PB_INPUTS_INTERFACE_SIZE PB_SIZE_THROUGH(PbInputsInterface, list)

#endif

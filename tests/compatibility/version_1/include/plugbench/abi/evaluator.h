/* A model's evaluator turns its outputs over one pass of a split into metrics and files. */
#ifndef PLUGBENCH_ABI_EVALUATOR_H
#define PLUGBENCH_ABI_EVALUATOR_H

#include <plugbench/abi/model.h>

#define PB_EVALUATOR_ID "evaluator/1"

/* What the pointers here lead to stays valid until `destroy`. */
typedef struct PbEvaluatorRequest {
  uint64_t size;
  const PbValues* options; /* the model's */
  const PbDatasetInfo* data;
  const PbModelInfo* model;
} PbEvaluatorRequest;
#define PB_EVALUATOR_REQUEST_SIZE PB_SIZE_THROUGH(PbEvaluatorRequest, model)

/* Row-major host memory. Samples come in file order, each exactly once. */
typedef struct PbEvaluatorBatch {
  uint64_t size;
  int64_t valid_rows; /* the rows after these only fill the last batch */
  const int64_t* groups;
  const PbTensor* fields;  /* in the dataset's order, as it delivered them */
  const PbTensor* outputs; /* in the model's order, as fp32 */
} PbEvaluatorBatch;
#define PB_EVALUATOR_BATCH_SIZE PB_SIZE_THROUGH(PbEvaluatorBatch, outputs)

typedef struct PbEvaluatorInterface {
  uint64_t size;
  /* One evaluator serves one pass. PB_UNSUPPORTED says that it has nothing to measure on such
   * data, and the host then makes no pass. */
  PbStatus (*create)(const PbEvaluatorRequest* request, void** evaluator, const PbError* error);
  void (*destroy)(void* evaluator);
  PbStatus (*add)(void* evaluator, const PbEvaluatorBatch* batch, const PbError* error);
  PbStatus (*finish)(void* evaluator, const PbReport* report, const PbError* error);
} PbEvaluatorInterface;
#define PB_EVALUATOR_INTERFACE_SIZE PB_SIZE_THROUGH(PbEvaluatorInterface, finish)

#endif

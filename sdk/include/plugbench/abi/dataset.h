/* A dataset fills buffers for the samples that it is asked for. The host owns the order, the
 * sharding, the threads and the upload. */
#ifndef PLUGBENCH_ABI_DATASET_H
#define PLUGBENCH_ABI_DATASET_H

#include <plugbench/abi/context.h>
#include <plugbench/abi/options.h>
#include <plugbench/abi/report.h>

#define PB_DATASET_ID "dataset/1"

#define PB_SPLIT_TRAIN 0
#define PB_SPLIT_TEST 1

/* One named part of a sample. The bundled models read "input" and "target". */
typedef struct PbField {
  uint64_t size;
  const char* name;
  PbType type;
  int32_t rank; /* without the batch: 0 for one label per sample */
  const int64_t* shape;
  int64_t classes; /* above 0: the values are int64 labels below this */
  double scale;    /* the back end converts the values to reals and multiplies by this; 0 means 1 */
} PbField;
#define PB_FIELD_SIZE PB_SIZE_THROUGH(PbField, scale)

/* The targets mean nothing, so the host evaluates only when an experiment asks for it. */
#define PB_DATASET_RANDOM 1u

typedef struct PbDatasetInfo {
  uint64_t size;
  int64_t length; /* samples in one epoch of this split; at least 1 */
  uint64_t flags; /* PB_DATASET_* */
  int64_t field_count;
  const PbField* const* fields;
} PbDatasetInfo;
#define PB_DATASET_INFO_SIZE PB_SIZE_THROUGH(PbDatasetInfo, fields)

typedef struct PbDatasetRequest {
  uint64_t size;
  const PbValues* options;
  int32_t split; /* PB_SPLIT_* */
  /* The device that `generate` would run on, already current on this thread. */
  PbDevice device;
  uint64_t seed;
  int64_t batch_size;
  int64_t usual_rank; /* the model's; see PbComponent */
  const int64_t* usual_shape;
  int64_t usual_classes;
  /* Added in 0.2. What the model says that it reads, if it offers inputs/1; see inputs.h. The usual
   * shape is then that of its first field, and the usual classes are those of its "target". */
  int64_t usual_field_count;
  const PbField* const* usual_fields;
} PbDatasetRequest;
#define PB_DATASET_REQUEST_SIZE PB_SIZE_THROUGH(PbDatasetRequest, usual_fields)

typedef struct PbFill {
  uint64_t size;
  int64_t rows;
  /* For `fill`: the sample of each row, in host memory. For `generate`: null, and row r is sample
   * (first_sample + r) modulo the length. */
  const int64_t* samples;
  int64_t first_sample;
  /* With the seed and the sample, these are all that random choices may depend on. */
  int64_t epoch;
  int64_t batch;          /* counts from 0 over the whole run */
  const PbTensor* fields; /* in the declared order; row-major, with `rows` rows each */
  /* Null, or each row's group in host memory, preset to its sample. Evaluation takes the rows of a
   * group, which must be consecutive samples, together: the clips of one video, say. */
  int64_t* groups;
  /* Marks the start of a stage of the work, such as "read" or "decode", and ends the last one. */
  void* host;
  void (*begin_stage)(void* host, const char* name);
} PbFill;
#define PB_FILL_SIZE PB_SIZE_THROUGH(PbFill, begin_stage)

typedef struct PbDatasetInterface {
  uint64_t size;
  /* Whether these options give a test split; null means never. Opens no file. */
  int32_t (*has_test_split)(const PbValues* options);
  /* Opens one split. Returns PB_NOT_FOUND when its files are absent. */
  PbStatus (*open)(const PbDatasetRequest* request, void** dataset, const PbError* error);
  void (*close)(void* dataset);
  /* Valid, and unchanged, until `close`. */
  const PbDatasetInfo* (*info)(void* dataset);
  /* Writes every value of every field, in host memory. Called from several threads at once, each
   * with a serial context. A sample may be asked for more than once, in any order. */
  PbStatus (*fill)(void* dataset, const PbContext* context, const PbFill* fill,
                   const PbError* error);
  /* Optional. Gives the same values as `fill`, but straight into the device's memory, with the
   * device's stream or thread pool, and is never recorded for replay. The host prefers it on the
   * `device_types` given, when samples go in file order and nothing is prefetched. */
  uint64_t device_types;
  PbStatus (*generate)(void* dataset, const PbContext* context, const PbFill* fill,
                       const PbError* error);
  /* Optional. Called once, after the last fill. */
  PbStatus (*report)(void* dataset, const PbReport* report, const PbError* error);
} PbDatasetInterface;
#define PB_DATASET_INTERFACE_SIZE PB_SIZE_THROUGH(PbDatasetInterface, report)

#endif

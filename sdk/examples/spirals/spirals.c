/* A dataset in plain C99: points in the plane, each on one of several interleaved spirals. */
#include <math.h>
#include <plugbench/plain_c.h>
#include <stdlib.h>

#define COUNT(array) ((int64_t)(sizeof(array) / sizeof((array)[0])))

/* One open split. The host reads `info`, and all that it points to, until `close`. */
typedef struct Spirals {
  PbRandom random;
  double turns;
  double noise;
  PbField input;
  PbField target;
  const PbField* fields[2];
  PbDatasetInfo info;
} Spirals;

static int32_t has_test_split(const PbValues* options) {
  return pb_find_value(options, "test_samples")->integer > 0;
}

static PbStatus open_split(const PbDatasetRequest* request, void** dataset, const PbError* error) {
  static const int64_t point_shape[] = {2};
  const PbValues* options = request->options;
  const char* length = request->split == PB_SPLIT_TRAIN ? "samples" : "test_samples";
  Spirals* self = malloc(sizeof *self);
  if (self == NULL) {
    return pb_fail(error, PB_OUT_OF_MEMORY, "it needs %zu bytes", sizeof *self);
  }
  /* A field that is not named is zero, which is also right for any that a later SDK adds. */
  *self = (Spirals){.random = pb_random_fork(pb_random(request->seed), request->split),
                    .turns = pb_find_value(options, "turns")->real,
                    .noise = pb_find_value(options, "noise")->real,
                    .input = {.size = PB_FIELD_SIZE,
                              .name = "input",
                              .type = {PB_TYPE_FLOAT, 32, 1},
                              .rank = 1,
                              .shape = point_shape},
                    .target = {.size = PB_FIELD_SIZE,
                               .name = "target",
                               .type = {PB_TYPE_INT, 64, 1},
                               .classes = pb_find_value(options, "arms")->integer},
                    .fields = {&self->input, &self->target},
                    .info = {.size = PB_DATASET_INFO_SIZE,
                             .length = pb_find_value(options, length)->integer,
                             .field_count = COUNT(self->fields),
                             .fields = self->fields}};
  *dataset = self;
  return PB_OK;
}

static const PbDatasetInfo* info(void* dataset) {
  return &((const Spirals*)dataset)->info;
}

/* Several threads call this at once, so it changes nothing in the dataset. */
static PbStatus fill(void* dataset, const PbContext* context, const PbFill* batch,
                     const PbError* error) {
  const double turn = 6.283185307179586;
  const Spirals* self = dataset;
  float* points = batch->fields[0].data;
  int64_t* labels = batch->fields[1].data;
  (void)context;
  (void)error;
  for (int64_t row = 0; row < batch->rows; ++row) {
    const PbRandom random = pb_random_fork(self->random, batch->samples[row]);
    const int64_t arm = batch->samples[row] % self->target.classes;
    const double radius = 0.1 + 0.9 * pb_random_uniform(random, 0);
    const double jitter = self->noise * (2.0 * pb_random_uniform(random, 1) - 1);
    const double start = ((double)arm + jitter) / (double)self->target.classes;
    points[2 * row] = (float)(radius * cos(turn * (start + self->turns * radius)));
    points[2 * row + 1] = (float)(radius * sin(turn * (start + self->turns * radius)));
    labels[row] = arm;
  }
  return PB_OK;
}

static const PbDatasetInterface table = {.size = PB_DATASET_INTERFACE_SIZE,
                                         .has_test_split = has_test_split,
                                         .open = open_split,
                                         .close = free,
                                         .info = info,
                                         .fill = fill};

#define OPTION(NAME, TYPE, MINIMUM, DEFAULT, HELP)  \
  &(const PbOption){.size = PB_OPTION_SIZE,         \
                    .name = (NAME),                 \
                    .help = (HELP),                 \
                    .type = (TYPE),                 \
                    .flags = PB_OPTION_HAS_MINIMUM, \
                    .default_value = (DEFAULT),     \
                    .minimum = (MINIMUM)}

static const PbOption* const options[] = {
    OPTION("arms", PB_VALUE_INTEGER, 2, "3", "spirals, each of which is a class"),
    OPTION("turns", PB_VALUE_REAL, 0, "1", "of each arm around the centre"),
    OPTION("noise", PB_VALUE_REAL, 0, "0.2", "an arm's half width; at 0.5 the arms touch"),
    OPTION("samples", PB_VALUE_INTEGER, 1, "8192", "in the training split"),
    OPTION("test_samples", PB_VALUE_INTEGER, 0, "1024", "in the test split; 0 for none")};

static const PbInterface interfaces[] = {{PB_DATASET_ID, &table}};

static const PbComponent spirals = {.size = PB_COMPONENT_SIZE,
                                    .kind = PB_KIND_DATASET,
                                    .name = "spirals",
                                    .summary = "points on interleaved spirals",
                                    .option_count = COUNT(options),
                                    .options = options,
                                    .interface_count = COUNT(interfaces),
                                    .interfaces = interfaces,
                                    .defaults = "{pipeline: {mode: direct, shuffle: true}}"};

const PbPlugin* plugbench_plugin(void) {
  static const PbComponent* const components[] = {&spirals};
  static const PbPlugin plugin = {.size = PB_PLUGIN_SIZE,
                                  .abi_version = PB_ABI_VERSION,
                                  .name = "spirals",
                                  .version = "1.0",
                                  .component_count = COUNT(components),
                                  .components = components};
  return &plugin;
}

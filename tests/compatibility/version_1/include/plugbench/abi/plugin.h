/* The one symbol that a plugin exports, and the static description that it returns. */
#ifndef PLUGBENCH_ABI_PLUGIN_H
#define PLUGBENCH_ABI_PLUGIN_H

#include <plugbench/abi/options.h>

#define PB_ABI_VERSION 1

#define PB_KIND_MODEL "model"         /* offers network/1 or model/1, and perhaps evaluator/1 */
#define PB_KIND_DATASET "dataset"     /* offers dataset/1 */
#define PB_KIND_OPTIMIZER "optimizer" /* offers optimizer/1 */

/* A table of functions under its id. A changed meaning gets a new id; hosts ignore unknown ones. */
typedef struct PbInterface {
  const char* id;
  const void* table;
} PbInterface;

typedef struct PbComponent {
  uint64_t size;
  const char* kind; /* PB_KIND_* */
  const char* name; /* what experiment files call it: letters, digits, '_', '-' and '.' */
  const char* summary;
  int64_t option_count;
  const PbOption* const* options;
  int64_t interface_count;
  const PbInterface* interfaces;
  /* A YAML map of the experiment keys whose defaults this component sets, or null. A model may set
   * batch_size, phase, dataset and optimizer; a dataset may set pipeline. A model's
   * `when: {OPTION: {VALUE: {...}}}` holds defaults that follow one of its own choices. */
  const char* defaults;
  /* A model's usual input, without the batch, for datasets that can take any shape. */
  int64_t usual_rank;
  const int64_t* usual_shape;
  /* A model's usual number of classes, or 0. A model's integer option named "classes" replaces it;
   * where the user leaves that option out, the host sets it from the dataset's "target" field. */
  int64_t usual_classes;
} PbComponent;
#define PB_COMPONENT_SIZE PB_SIZE_THROUGH(PbComponent, usual_classes)

typedef struct PbPlugin {
  uint64_t size;
  int64_t abi_version; /* PB_ABI_VERSION */
  const char* name;
  const char* version;
  int64_t component_count;
  const PbComponent* const* components;
} PbPlugin;
#define PB_PLUGIN_SIZE PB_SIZE_THROUGH(PbPlugin, components)

#define PB_ENTRY_NAME "plugbench_plugin"

#ifdef __cplusplus
extern "C" {
#endif
/* Returns data that lives as long as the process. Touches no device, thread or file. */
__attribute__((visibility("default"))) const PbPlugin* plugbench_plugin(void);
#ifdef __cplusplus
}
#endif

#endif

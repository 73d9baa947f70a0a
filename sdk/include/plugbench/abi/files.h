/* A model says here which files and folders it takes, so that `plugbench run PATH` can stand for
 * the obvious experiment while the host knows no format. Added in 0.2. */
#ifndef PLUGBENCH_ABI_FILES_H
#define PLUGBENCH_ABI_FILES_H

#include <plugbench/abi/base.h>

#define PB_FILES_ID "files/1"

/* Copies what it is given. */
typedef void (*PbTakeKeys)(void* host, const char* keys);

typedef struct PbFilesInterface {
  uint64_t size;
  /* The model's path option, which the host sets to `path`. */
  const char* option;
  /* `path` is absolute or, if nothing exists there, as the user typed it. For one that the model
   * takes, this calls `take` once with a YAML map of experiment keys, such as "{phase: infer}". For
   * one that is not of its kind it returns PB_OK without calling it, and it fails for one that is
   * of its kind but unusable. It runs in a process of its own, and must be quick. */
  PbStatus (*open)(const char* path, void* host, PbTakeKeys take, const PbError* error);
} PbFilesInterface;
#define PB_FILES_INTERFACE_SIZE PB_SIZE_THROUGH(PbFilesInterface, open)

#endif

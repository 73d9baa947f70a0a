/* A model says here which files and folders it takes, so that `plugbench run PATH` can stand for
 * the obvious experiment while the host knows no format. Added in 0.2. */
#ifndef PLUGBENCH_ABI_FILES_H
#define PLUGBENCH_ABI_FILES_H

#include <plugbench/abi/base.h>

#define PB_FILES_ID "files/1"

/* Copies what it is given. */
typedef void (*PbTakeKeys)(void* host, const char* keys);
typedef void (*PbTakePath)(void* host, const char* path);

/* What a file holds, for people. Owned by the host, which copies all that it is given. The text may
 * come from the file, and need not be UTF-8. */
typedef struct PbFileSummary {
  uint64_t size;
  void* self;
  /* The rows that follow stand under this title, as a table. */
  void (*section)(void* self, const char* title);
  void (*row)(void* self, int64_t cell_count, const char* const* cells);
  /* Says why the model cannot run the file. */
  void (*object)(void* self, const char* reason);
} PbFileSummary;
#define PB_FILE_SUMMARY_SIZE PB_SIZE_THROUGH(PbFileSummary, object)

typedef struct PbFilesInterface {
  uint64_t size;
  /* The model's path option, which the host sets to `path`. */
  const char* option;
  /* `path` is absolute or, if nothing exists there, as the user typed it. For one that the model
   * takes, this calls `take` once with a YAML map of experiment keys, such as "{phase: infer}". For
   * one that is not of its kind it returns PB_OK without calling it, and it fails for one that is
   * of its kind but unusable. It runs in a process of its own, and must be quick. */
  PbStatus (*open)(const char* path, void* host, PbTakeKeys take, const PbError* error);
  /* The rest is optional. Each gets a value of the option, and runs as `open` does. Each
   * may fail only for a file from which the model could not be made either. */

  /* Calls `take` once with a YAML map of the defaults that depend on the file, such as
   * "{batch_size: 8}". They have the keys of a model's own defaults, and outrank only those. */
  PbStatus (*defaults)(const char* path, void* host, PbTakeKeys take, const PbError* error);
  /* For `plugbench describe PATH`. */
  PbStatus (*summarize)(const char* path, const PbFileSummary* summary, const PbError* error);
  /* Calls `take` for each other file that the model reads along with this one, such as its weights,
   * so that the host notices when one changes. A relative path starts at the file's folder. */
  PbStatus (*companions)(const char* path, void* host, PbTakePath take, const PbError* error);
} PbFilesInterface;
#define PB_FILES_INTERFACE_SIZE PB_SIZE_THROUGH(PbFilesInterface, companions)

#endif

/* How a component adds to a run's results. Owned by the host, which copies all that it is given. */
#ifndef PLUGBENCH_ABI_REPORT_H
#define PLUGBENCH_ABI_REPORT_H

#include <plugbench/abi/base.h>

#define PB_HIGHER_IS_BETTER 1
#define PB_LOWER_IS_BETTER 2

typedef struct PbReport {
  uint64_t size;
  void* self;
  void (*metric)(void* self, const char* name, double value);
  /* A fact in words, such as a library's version. */
  void (*property)(void* self, const char* name, const char* value);
  /* A sentence that the user should read beside the numbers. */
  void (*note)(void* self, const char* text);
  /* Lists a file among the results and returns the path to write it to, valid as long as the
   * report. Returns null when the host keeps no files from this call. */
  const char* (*artifact)(void* self, const char* name, const char* file_name);
  /* Added in 0.2, and may be null. Says which way a metric is better, so that a comparison fails
   * when it gets worse. */
  void (*direction)(void* self, const char* name, int32_t direction);
} PbReport;
#define PB_REPORT_SIZE PB_SIZE_THROUGH(PbReport, direction)

#endif

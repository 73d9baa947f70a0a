/* How a model that trains as one of several replicas averages its gradients with those of the
 * others. Every replica must begin the same averages in the same order. */
#ifndef PLUGBENCH_ABI_REPLICAS_H
#define PLUGBENCH_ABI_REPLICAS_H

#include <plugbench/abi/base.h>

/* Owned by the host. Call it only within a step, on that step's thread. */
typedef struct PbReplicas {
  uint64_t size;
  void* self;
  /* Once the context's stream has finished what it holds now, starts to replace each value, in the
   * device's memory, with its mean over the replicas. All get the same bits. Returns at once; the
   * values must be left alone until this average has ended. */
  PbStatus (*begin_average)(void* self, float* values, int64_t count, const PbError* error);
  /* Makes the stream's later work wait for the oldest average that has not been ended. On the CPU,
   * waits for it. A step ends every average that it begins. */
  PbStatus (*end_average)(void* self, const PbError* error);
} PbReplicas;
#define PB_REPLICAS_SIZE PB_SIZE_THROUGH(PbReplicas, end_average)

#endif

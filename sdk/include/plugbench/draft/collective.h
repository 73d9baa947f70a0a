/* UNSTABLE: this interface may change in any release. Its id changes with it.
 *
 * A collective starts the replicas of a case, and carries what they exchange. */
#ifndef PLUGBENCH_DRAFT_COLLECTIVE_H
#define PLUGBENCH_DRAFT_COLLECTIVE_H

#include <plugbench/abi/report.h>
#include <plugbench/abi/tensor.h>

#define PB_KIND_COLLECTIVE "collective"
#define PB_COLLECTIVE_ID "draft/collective/1"

typedef struct PbMembership {
  int32_t rank;
  int32_t count;
  int32_t local_rank; /* among the replicas on this machine */
  int32_t local_count;
} PbMembership;

/* Every replica makes the same calls on its team, in the same order and one at a time, though not
 * all from one thread. */
typedef struct PbCollectiveInterface {
  uint64_t size;
  /* Gives the words of a command that, followed by a program and its arguments, starts `count`
   * copies of it. They are dealt in turn to the machines of `host_file`, which may be null. */
  PbStatus (*launcher)(int32_t count, const char* host_file, void* words,
                       void (*add_word)(void* words, const char* word), const PbError* error);

  PbStatus (*join)(void** team, PbMembership* membership, const PbError* error);
  /* Says where the values of `average` will lie. The device is current on this thread. Reports the
   * version of each library that carries them as a property. */
  PbStatus (*attach)(void* team, PbDevice device, const PbReport* report, const PbError* error);
  /* Only after all has gone well, for it waits for the others. Frees the team. */
  PbStatus (*leave)(void* team, const PbError* error);

  /* On host memory, and done on return. `all` receives each replica's `bytes`, in rank order. */
  PbStatus (*gather)(void* team, const void* own, uint64_t bytes, void* all, const PbError* error);
  PbStatus (*broadcast)(void* team, void* data, uint64_t bytes, const PbError* error); /* from 0 */

  /* In place. On the CPU it is done on return; on a GPU it is queued on `stream`. */
  PbStatus (*average)(void* team, float* values, int64_t count, void* stream, const PbError* error);
  /* Only this replica and `peer` call it. It sends `bytes` of host memory each way, and is done on
   * return. */
  PbStatus (*exchange)(void* team, int32_t peer, const void* own, void* theirs, uint64_t bytes,
                       const PbError* error);
} PbCollectiveInterface;

#endif

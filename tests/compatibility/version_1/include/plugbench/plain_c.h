/* For a plugin in C: the whole ABI, and the few things that the C++ wrapper would do for it.
 * Nothing here crosses the boundary. */
#ifndef PLUGBENCH_PLAIN_C_H
#define PLUGBENCH_PLAIN_C_H

#include <plugbench/abi/downloads.h>
#include <plugbench/abi/evaluator.h>
#include <plugbench/abi/layer.h>
#include <plugbench/abi/plugin.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Writes a message as printf would, cut at 1,023 bytes, and returns `status`:
 *
 *   return pb_fail(error, PB_NOT_FOUND, "%s is absent; set 'path'", path); */
__attribute__((format(printf, 3, 4))) static inline PbStatus pb_fail(const PbError* error,
                                                                     PbStatus status,
                                                                     const char* format, ...) {
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  error->write(error->self, message);
  return status;
}

/* Null if there is none. An option that is required, or has a default, is always there. */
static inline const PbValue* pb_find_value(const PbValues* values, const char* name) {
  for (int64_t i = 0; values && i < values->count; ++i) {
    if (strcmp(values->items[i]->name, name) == 0) {
      return values->items[i];
    }
  }
  return NULL; /* NOLINT(modernize-use-nullptr): this is C */
}

/* Copies a struct that starts with `size` into one of `bytes`. The fields that its writer did not
 * know are zero, and the copy's `size` covers only what the copy holds. */
static inline void pb_copy_struct(void* copy, size_t bytes, const void* written) {
  uint64_t size = 0;
  memcpy(&size, written, sizeof size);
  size = size < bytes ? size : bytes;
  memset(copy, 0, bytes);
  memcpy(copy, written, size);
  memcpy(copy, &size, sizeof size);
}

/* The generator of random.hpp, value for value: each depends on its key and its index alone. */
typedef struct PbRandom {
  uint64_t key;
} PbRandom;

static inline uint64_t pb_random_bits(PbRandom random, int64_t index) {
  uint64_t value = random.key + (uint64_t)index * UINT64_C(0x9e3779b97f4a7c15);
  value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
  return value ^ (value >> 31);
}
static inline PbRandom pb_random(uint64_t seed) {
  const PbRandom unmixed = {seed};
  const PbRandom mixed = {pb_random_bits(unmixed, 1)};
  return mixed;
}
/* An independent generator for a split, an epoch or a sample. */
static inline PbRandom pb_random_fork(PbRandom random, int64_t number) {
  return pb_random(~pb_random_bits(random, number));
}
/* In [0, 1), in steps of 2^-24. */
static inline float pb_random_uniform(PbRandom random, int64_t index) {
  return (float)(pb_random_bits(random, index) >> 40) * 0x1p-24F;
}

#endif

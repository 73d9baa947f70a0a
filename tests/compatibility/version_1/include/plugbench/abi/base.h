/* What every part of the plugin ABI shares: growable structs, statuses and error messages.
 *
 * Unless a slot says otherwise, its arguments are valid only during the call, calls on one object
 * come from one thread at a time, and text is UTF-8 that ends in a zero byte. No exception may
 * cross a call in either direction. Whoever allocates, frees. A call that fails creates nothing, so
 * its caller reads none of its results and destroys none.
 *
 * The two sides may be of different ages. Ignore a flag that you do not know, unless its field says
 * otherwise. Answer a device, phase, precision, type or other code that you do not know with
 * PB_UNSUPPORTED. */
#ifndef PLUGBENCH_ABI_BASE_H
#define PLUGBENCH_ABI_BASE_H

#include <stddef.h>
#include <stdint.h>

/* A struct that starts with `size` may grow at its end. Its writer sets `size` to the end of the
 * last field that it knows; a reader treats the fields past it as zero, which always means the
 * older behaviour. Such a struct is never embedded by value or put in an array, and one without
 * `size` never changes.
 *
 * A field is always there unless its comment names the release that added it; ask PB_HAS before
 * reading one of those. What a release adds starts at a multiple of 8 bytes, never in padding.
 * Never copy the other side's struct by assignment: that reads past an older one, and keeps the
 * `size` of a newer one. pb::copy_of and pb_copy_struct do it safely. */
#define PB_SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(__typeof__(((type*)0)->field)))
#define PB_HAS(type, pointer, field) ((pointer)->size >= PB_SIZE_THROUGH(type, field))

typedef int32_t PbStatus;
#define PB_OK 0
#define PB_FAILED 1        /* also the meaning of any status that the reader does not know */
#define PB_UNSUPPORTED 2   /* a sound request that this device or component cannot serve */
#define PB_OUT_OF_MEMORY 3 /* the message gives the bytes needed */
#define PB_NOT_FOUND 4     /* data that is absent, as opposed to damaged */
#define PB_DIVERGED 5      /* the numbers are no longer finite */
#define PB_WRONG 6         /* a kernel's results are not those of its oracle */

/* Owned by the caller. A call that returns anything but PB_OK first writes what went wrong, where,
 * and what to do. `write` copies the message. */
typedef struct PbError {
  void* self;
  void (*write)(void* self, const char* message);
} PbError;

#endif

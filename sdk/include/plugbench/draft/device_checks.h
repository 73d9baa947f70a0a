/* UNSTABLE: this interface may change in any release. Its id changes with it.
 *
 * What a back end offers to `plugbench health`. A `device` is one that the back end has opened. A
 * check goes on for about `seconds`, gives its best rate, and returns PB_WRONG for a wrong bit. */
#ifndef PLUGBENCH_DRAFT_DEVICE_CHECKS_H
#define PLUGBENCH_DRAFT_DEVICE_CHECKS_H

#include <plugbench/abi/report.h>

#define PB_DEVICE_CHECKS_ID "draft/device_checks/1"

#define PB_COPY_HOST (-1)

typedef struct PbDeviceChecks {
  uint64_t size;
  /* Large products of random matrices. PB_UNSUPPORTED for a PB_PRECISION_* that it lacks. */
  PbStatus (*multiply)(void* device, int32_t precision, double seconds, double* flops_per_second,
                       const PbError* error);
  PbStatus (*stream_memory)(void* device, double seconds, double* bytes_per_second,
                            const PbError* error);
  /* Writes patterns to up to this share of the free memory, and reads them back. */
  PbStatus (*test_memory)(void* device, double share, double seconds, uint64_t* tested_bytes,
                          const PbError* error);

  /* The rest is null for a device that is the host. */

  /* Copies to another of the back end's devices, or to PB_COPY_HOST, and back. Reports the metrics
   * "out" and "back" in bytes a second, and the property "path", which is the same for pairs of
   * devices that are connected alike. */
  PbStatus (*copy)(void* device, int32_t other, double seconds, const PbReport* report,
                   const PbError* error);
  /* Reports what it can read of these metrics. The nominal rates: "fp32_flops_per_second" and its
   * like, "memory_bytes_per_second" and "link_bytes_per_second". Now, and as they should be:
   * "link_width" and "full_link_width", "link_generation" and "full_link_generation",
   * "power_limit_watts" and "full_power_limit_watts". And "full_clock_mhz". */
  PbStatus (*read_attributes)(void* device, const PbReport* report, const PbError* error);

  /* Watches a device that it does not open. `read_errors` reports metrics that only grow:
   * "corrected_errors" and "uncorrected_errors" of its memory, "link_replays", "hot_seconds" in
   * which heat or the power brake lowered its clocks, and "xid_errors" with the property "xids".
   * For one that it cannot read, it reports a property of that name with the reason. */
  PbStatus (*open_errors)(int32_t index, void** watch, const PbError* error);
  PbStatus (*read_errors)(void* watch, const PbReport* report, const PbError* error);
  void (*close_errors)(void* watch);
} PbDeviceChecks;

#endif

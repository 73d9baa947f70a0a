// Makes a back-end component of a class derived from Device, which also has:
//
//   T(int32_t index, int32_t threads);
//   static constexpr int64_t priority;
//   static int32_t count_devices();
//   static void describe_device(int32_t index, const pb::Report&);
//   static void describe_libraries(const pb::Report&);
#pragma once

#include <plugbench/draft/backend.h>
#include <plugbench/draft/device_checks.h>

#include <plugbench/plugin.hpp>
#include <plugbench/report.hpp>

#include "plugins/backends/device/device.hpp"

namespace engine {

// The slots that need no more than a Device. The `void*` of a device is always a Device*.
PbBackendInterface device_table(bool tunes);
const PbDeviceChecks& device_checks();

template <class T>
pb::Component backend(const char* name, const char* summary, bool tunes = false,
                      const PbQueues* queues = nullptr,
                      const PbDeviceChecks& checks = device_checks()) {
  static const PbBackendInterface table = [&] {
    PbBackendInterface result = device_table(tunes);
    result.priority = T::priority;
    result.queues = queues;
    result.count_devices = [](int32_t* count, const PbError* error) {
      return pb::guard(error, [&] { *count = T::count_devices(); });
    };
    result.describe_device = [](int32_t index, const PbReport* report, const PbError* error) {
      return pb::guard(error, [&] { T::describe_device(index, pb::Report(report)); });
    };
    result.describe_libraries = [](const PbReport* report, const PbError* error) {
      return pb::guard(error, [&] { T::describe_libraries(pb::Report(report)); });
    };
    result.open = [](int32_t index, int32_t threads, void** device, const PbError* error) {
      return pb::guard(error, [&] { *device = static_cast<Device*>(new T(index, threads)); });
    };
    return result;
  }();
  return pb::Component(PB_KIND_BACKEND, name, summary)
      .offers({PB_BACKEND_ID, &table})
      .offers({PB_DEVICE_CHECKS_ID, &checks});
}

}  // namespace engine

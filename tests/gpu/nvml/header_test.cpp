// Our declarations of NVML against NVIDIA's.
#include <doctest/doctest.h>
// The temperature is read by a function that older drivers have too.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <nvml.h>

#include <cstddef>
#include <string>
#include <type_traits>

#include "plugins/backends/cuda/nvml.hpp"

namespace {

using namespace gpu::nvml;

// Whether the two are passed, and pointed at, in the same way.
template <class Ours, class Theirs>
constexpr bool alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else if constexpr (std::is_same_v<Ours, Card>) {
    return std::is_same_v<Theirs*, nvmlDevice_t>;
  } else if constexpr (std::is_same_v<Ours, Process>) {
    return std::is_same_v<Theirs, nvmlProcessInfo_t>;
  } else if constexpr (std::is_same_v<Ours, EventSet>) {
    return std::is_same_v<Theirs*, nvmlEventSet_t>;
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_signed_v<Ours> == std::is_signed_v<Theirs> &&
           std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
  }
}

template <class Wanted = Status, class... Ours, class Result, class... Theirs>
bool fits(Function<Ours...> ours, std::type_identity<Result(Theirs...)> /*theirs*/,
          const std::string& name) {
  return name == ours.name && alike<Wanted, Result>() && (alike<Ours, Theirs>() && ...);
}

#define THEIRS(function) std::type_identity<decltype(function)>(), #function

TEST_CASE("our declarations agree with nvml.h") {
  CHECK(fits(start, THEIRS(nvmlInit_v2)));
  CHECK(fits(stop, THEIRS(nvmlShutdown)));
  CHECK(fits<const char*>(error_text, THEIRS(nvmlErrorString)));
  CHECK(fits(driver_version, THEIRS(nvmlSystemGetDriverVersion)));
  CHECK(fits(card_at, THEIRS(nvmlDeviceGetHandleByPciBusId_v2)));
  CHECK(fits(link_width, THEIRS(nvmlDeviceGetCurrPcieLinkWidth)));
  CHECK(fits(max_link_width, THEIRS(nvmlDeviceGetMaxPcieLinkWidth)));
  CHECK(fits(limit_milliwatts, THEIRS(nvmlDeviceGetEnforcedPowerLimit)));
  CHECK(fits(max_clock_mhz, THEIRS(nvmlDeviceGetMaxClockInfo)));
  CHECK(fits(millijoules, THEIRS(nvmlDeviceGetTotalEnergyConsumption)));
  CHECK(fits(fields, THEIRS(nvmlDeviceGetFieldValues)));
  CHECK(fits(compute_processes, THEIRS(nvmlDeviceGetComputeRunningProcesses_v3)));
  CHECK(fits(clock_mhz, THEIRS(nvmlDeviceGetClockInfo)));
  CHECK(fits(celsius, THEIRS(nvmlDeviceGetTemperature)));
  CHECK(fits(milliwatts, THEIRS(nvmlDeviceGetPowerUsage)));
  CHECK(fits(default_limit_milliwatts, THEIRS(nvmlDeviceGetPowerManagementDefaultLimit)));
  CHECK(fits(link_generation, THEIRS(nvmlDeviceGetCurrPcieLinkGeneration)));
  CHECK(fits(max_link_generation, THEIRS(nvmlDeviceGetMaxPcieLinkGeneration)));
  CHECK(fits(link_replays, THEIRS(nvmlDeviceGetPcieReplayCounter)));
  CHECK(fits(bus_bits, THEIRS(nvmlDeviceGetMemoryBusWidth)));
  CHECK(fits(ecc_errors, THEIRS(nvmlDeviceGetTotalEccErrors)));
  CHECK(fits(create_events, THEIRS(nvmlEventSetCreate)));
  CHECK(fits(register_events, THEIRS(nvmlDeviceRegisterEvents)));
  CHECK(fits(next_event, THEIRS(nvmlEventSetWait_v2)));
  CHECK(fits(free_events, THEIRS(nvmlEventSetFree)));
  CHECK_FALSE(alike<uint32_t*, unsigned long long*>());

  CHECK(success == NVML_SUCCESS);
  CHECK(insufficient_size == NVML_ERROR_INSUFFICIENT_SIZE);
  CHECK(timeout == NVML_ERROR_TIMEOUT);
  CHECK(die_sensor == NVML_TEMPERATURE_GPU);
  CHECK(corrected == NVML_MEMORY_ERROR_TYPE_CORRECTED);
  CHECK(uncorrected == NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
  CHECK(since_driver_load == NVML_VOLATILE_ECC);
  CHECK(xid_event == nvmlEventTypeXidCriticalError);
  CHECK(offsetof(Event, xid) == offsetof(nvmlEventData_t, eventData));
  CHECK(sm_clock == NVML_CLOCK_SM);
  CHECK(memory_clock == NVML_CLOCK_MEM);
  CHECK(driver_version_bytes == NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE);
  CHECK(unsigned_long_type == NVML_VALUE_TYPE_UNSIGNED_LONG);
  CHECK(unsigned_long_long_type == NVML_VALUE_TYPE_UNSIGNED_LONG_LONG);
  CHECK(offsetof(Field, id) == offsetof(nvmlFieldValue_t, fieldId));
  CHECK(offsetof(Field, type) == offsetof(nvmlFieldValue_t, valueType));
  CHECK(offsetof(Field, status) == offsetof(nvmlFieldValue_t, nvmlReturn));
  CHECK(offsetof(Field, value) == offsetof(nvmlFieldValue_t, value));
}

TEST_CASE("the fields of throttling are those of the driver that this nvml.h came with") {
  CHECK(throttling_fields({570, 172}) ==
        std::vector<uint32_t>{NVML_FI_DEV_PERF_POLICY_POWER, NVML_FI_DEV_PERF_POLICY_THERMAL});
#ifdef NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN
  // This field lost its number to them in 575, and has it back since 580.82.
  const std::pair driver(580, NVML_FI_PWR_SMOOTHING_ENABLED == 251 ? 82 : 65);
  CHECK(throttling_fields(driver) ==
        std::vector<uint32_t>{NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP,
                              NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN,
                              NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN,
                              NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN});
#endif
}

}  // namespace

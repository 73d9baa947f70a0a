// The part of NVML's ABI that we use. The library comes with the driver, and its header is an
// optional part of the toolkit. tests/gpu/nvml checks all of this against that header.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace gpu::nvml {

inline constexpr const char* library_name = "libnvidia-ml.so.1";

using Status = uint32_t;
inline constexpr Status success = 0;
inline constexpr Status insufficient_size = 7;
inline constexpr Status timeout = 10;

inline constexpr uint32_t sm_clock = 1;
inline constexpr uint32_t memory_clock = 2;
inline constexpr uint32_t die_sensor = 0;
inline constexpr uint32_t corrected = 0;
inline constexpr uint32_t uncorrected = 1;
inline constexpr uint32_t since_driver_load = 0;
inline constexpr uint64_t xid_event = 8;

// The fields that count the nanoseconds for which the clocks were held down: by the power cap, by
// the driver for heat, by the hardware for heat, and by the power brake. Drivers before 575 have
// only the first two. 580.82 moved the last three, and gave their numbers to other fields.
inline std::vector<uint32_t> throttling_fields(std::pair<int, int> driver) {
  if (driver < std::pair(575, 0)) {
    return {74, 75};
  }
  const uint32_t heat = driver < std::pair(580, 82) ? 251 : 269;
  return {74, heat, heat + 1, heat + 2};
}

inline constexpr uint32_t driver_version_bytes = 80;

inline constexpr uint32_t unsigned_long_type = 2;
inline constexpr uint32_t unsigned_long_long_type = 3;

struct Field {
  uint32_t id = 0;
  uint32_t scope = 0;
  int64_t timestamp = 0;
  int64_t latency = 0;
  uint32_t type = 0;
  Status status = success;
  uint64_t value = 0;  // a union, which holds this for the two types above
};

struct Card;
struct Process;
struct EventSet;

struct Event {
  Card* card = nullptr;
  uint64_t type = 0;
  uint64_t xid = 0;
  uint32_t gpu_instance = 0;
  uint32_t compute_instance = 0;
};

// A function's exported name, and its parameters. Each but `error_text` returns a Status.
template <class... Parameters>
struct Function {
  const char* name;
};

inline constexpr Function<> start{"nvmlInit_v2"};
inline constexpr Function<> stop{"nvmlShutdown"};
inline constexpr Function<Status> error_text{"nvmlErrorString"};  // returns const char*
inline constexpr Function<char*, uint32_t> driver_version{"nvmlSystemGetDriverVersion"};
inline constexpr Function<const char*, Card**> card_at{"nvmlDeviceGetHandleByPciBusId_v2"};
inline constexpr Function<Card*, uint32_t*> link_width{"nvmlDeviceGetCurrPcieLinkWidth"};
inline constexpr Function<Card*, uint32_t*> max_link_width{"nvmlDeviceGetMaxPcieLinkWidth"};
inline constexpr Function<Card*, uint32_t*> limit_milliwatts{"nvmlDeviceGetEnforcedPowerLimit"};
inline constexpr Function<Card*, uint32_t, uint32_t*> max_clock_mhz{"nvmlDeviceGetMaxClockInfo"};
inline constexpr Function<Card*, uint64_t*> millijoules{"nvmlDeviceGetTotalEnergyConsumption"};
inline constexpr Function<Card*, int32_t, Field*> fields{"nvmlDeviceGetFieldValues"};
inline constexpr Function<Card*, uint32_t*, Process*> compute_processes{
    "nvmlDeviceGetComputeRunningProcesses_v3"};
inline constexpr Function<Card*, uint32_t, uint32_t*> clock_mhz{"nvmlDeviceGetClockInfo"};
inline constexpr Function<Card*, uint32_t, uint32_t*> celsius{"nvmlDeviceGetTemperature"};
inline constexpr Function<Card*, uint32_t*> milliwatts{"nvmlDeviceGetPowerUsage"};
inline constexpr Function<Card*, uint32_t*> default_limit_milliwatts{
    "nvmlDeviceGetPowerManagementDefaultLimit"};
inline constexpr Function<Card*, uint32_t*> link_generation{"nvmlDeviceGetCurrPcieLinkGeneration"};
inline constexpr Function<Card*, uint32_t*> max_link_generation{
    "nvmlDeviceGetMaxPcieLinkGeneration"};
inline constexpr Function<Card*, uint32_t*> link_replays{"nvmlDeviceGetPcieReplayCounter"};
inline constexpr Function<Card*, uint32_t*> bus_bits{"nvmlDeviceGetMemoryBusWidth"};
inline constexpr Function<Card*, uint32_t, uint32_t, uint64_t*> ecc_errors{
    "nvmlDeviceGetTotalEccErrors"};
inline constexpr Function<EventSet**> create_events{"nvmlEventSetCreate"};
inline constexpr Function<Card*, uint64_t, EventSet*> register_events{"nvmlDeviceRegisterEvents"};
inline constexpr Function<EventSet*, Event*, uint32_t> next_event{"nvmlEventSetWait_v2"};
inline constexpr Function<EventSet*> free_events{"nvmlEventSetFree"};

}  // namespace gpu::nvml

// In place of the driver's NVML, for the emulator's GPUs, of which the second has a narrow link and
// a low power limit. The function that TEST_NVML_FAILS names is not supported.
#include <cstdlib>
#include <string_view>

#include "plugins/backends/cuda/nvml.hpp"

struct gpu::nvml::Card {
  std::string_view address;
  uint32_t link_width;
  uint32_t milliwatts;
};

namespace {

using namespace gpu::nvml;

constexpr Status not_started = 1;
constexpr Status invalid_argument = 2;
constexpr Status not_supported = 3;
constexpr Status not_found = 6;

int& starts() {
  static int count = 0;
  return count;
}

bool fails(std::string_view name) {
  const char* failing = std::getenv("TEST_NVML_FAILS");
  return failing != nullptr && name == failing;
}

template <class T>
Status answer(std::string_view function, T* target, T value) {
  if (starts() == 0 || fails(function)) {
    return starts() == 0 ? not_started : not_supported;
  }
  *target = value;
  return success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVML's names
extern "C" {

Status nvmlInit_v2() {
  if (fails(__func__)) {
    return not_supported;
  }
  ++starts();
  return success;
}

Status nvmlShutdown() {
  if (starts()-- == 0) {
    std::abort();
  }
  return success;
}

const char* nvmlErrorString(Status status) {
  return status == not_supported ? "Not Supported" : status == not_found ? "Not Found" : "Other";
}

Status nvmlDeviceGetHandleByPciBusId_v2(const char* address, Card** card) {
  static Card first{"0000:01:00.0", 16, 700'000};
  static Card second{"0000:02:00.0", 4, 262'500};
  Card* found = address == first.address ? &first : &second;
  return address == found->address ? answer(__func__, card, found) : not_found;
}

Status nvmlDeviceGetCurrPcieLinkWidth(Card* card, uint32_t* width) {
  return answer(__func__, width, card->link_width);
}

Status nvmlDeviceGetMaxPcieLinkWidth(Card* /*card*/, uint32_t* width) {
  return answer(__func__, width, 16U);
}

Status nvmlDeviceGetEnforcedPowerLimit(Card* card, uint32_t* milliwatts) {
  return answer(__func__, milliwatts, card->milliwatts);
}

Status nvmlDeviceGetMaxClockInfo(Card* /*card*/, uint32_t clock, uint32_t* megahertz) {
  return clock != 1 && clock != 2 ? invalid_argument
                                  : answer(__func__, megahertz, clock == 1 ? 1980U : 2619U);
}

// Each reading is 2.5 J above the one before, from beyond 32 bits.
Status nvmlDeviceGetTotalEnergyConsumption(Card* /*card*/, uint64_t* energy) {
  static uint64_t total = 5'000'000'000;
  return answer(__func__, energy, total += 2500);
}

Status nvmlDeviceGetFieldValues(Card* /*card*/, int32_t count, Field* values) {
  for (Field* field = values; field != values + count; ++field) {
    const bool power = field->id == 74;
    const bool known = (power || field->id == 75) && !fails("fields") && !(power && fails("power"));
    field->status = known ? success : not_supported;
    field->type = 3;
    field->value = power ? 6'000'000'000 : 250'000'000;
  }
  return answer(__func__, &count, count);
}

Status nvmlDeviceGetComputeRunningProcesses_v3(Card* card, uint32_t* count, Process* processes) {
  if (*count != 0 || processes != nullptr) {
    return invalid_argument;
  }
  const uint32_t listed = fails("listing") ? 0 : card->link_width == 16 ? 1 : 3;
  const Status status = answer(__func__, count, listed);
  return status == success && listed > 0 ? insufficient_size : status;
}
}
// NOLINTEND(readability-identifier-naming)

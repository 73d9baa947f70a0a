#include "core/base/system/machine/sensors.hpp"

#include <algorithm>
#include <format>
#include <utility>

#include "core/base/system/files/io.hpp"
#include "core/base/system/machine/affinity.hpp"
#include "core/base/system/machine/system_file.hpp"
#include "core/base/system/process/signals.hpp"
#include "core/base/text/strings.hpp"

namespace plugbench {

CpuSensors::CpuSensors(const std::filesystem::path& root)
    : rapl_(root / "sys/class/powercap"), read_at_seconds_(now_seconds()) {
  constexpr size_t most_clocks = 4;
  std::error_code absent;
  for (int cpu = 0; cpu < most_cpus && clocks_.size() < most_clocks; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof starting_affinity, starting_affinity.data())) {
      const auto file =
          root / std::format("sys/devices/system/cpu/cpu{}/cpufreq/scaling_cur_freq", cpu);
      if (std::filesystem::exists(file, absent)) {
        clocks_.push_back(file);
      }
    }
  }
  for (const auto& entry : std::filesystem::directory_iterator(root / "sys/class/hwmon", absent)) {
    const std::string driver = trimmed(read_if_present(entry.path() / "name"));
    if (driver == "coretemp" || driver == "k10temp" || driver == "cpu_thermal") {
      temperatures_.push_back(entry.path() / "temp1_input");
    }
  }
}

SensorReadings CpuSensors::read() {
  SensorReadings readings;
  double clocks = 0;
  for (const std::filesystem::path& file : clocks_) {
    if (const std::optional<double> kilohertz = leading_number(read_if_present(file))) {
      const double mean = readings.clock_mhz.value_or(0);
      readings.clock_mhz = mean + (*kilohertz / 1000 - mean) / ++clocks;
    }
  }
  for (const std::filesystem::path& file : temperatures_) {
    if (const std::optional<double> thousandths = leading_number(read_if_present(file))) {
      readings.temperature_celsius =
          std::max(readings.temperature_celsius, std::optional(*thousandths / 1000));
    }
  }
  const double joules = rapl_.take_joules();
  const double since = std::exchange(read_at_seconds_, now_seconds());
  if (rapl_.problem().empty()) {
    readings.power_watts = joules / (read_at_seconds_ - since);
  }
  return readings;
}

std::optional<double> memory_errors(const std::string& kind, const std::filesystem::path& root) {
  std::optional<double> sum;
  std::error_code absent;
  for (const auto& controller :
       std::filesystem::directory_iterator(root / "sys/devices/system/edac/mc", absent)) {
    if (const auto count = leading_number(read_if_present(controller.path() / (kind + "_count")))) {
      sum = sum.value_or(0) + *count;
    }
  }
  return sum;
}

}  // namespace plugbench

// What Linux tells of the processors' clock, heat and power, and of errors in memory.
#pragma once

#include "core/base/numeric/timeline.hpp"
#include "core/base/system/machine/counters.hpp"

namespace plugbench {

class CpuSensors {
 public:
  // `root` is the folder that holds sys.
  explicit CpuSensors(const std::filesystem::path& root = "/");

  [[nodiscard]] bool any() const {
    return !clocks_.empty() || !temperatures_.empty() || rapl_.problem().empty();
  }
  // The mean clock of a few of this process's CPUs, the hottest package, and the power of all
  // packages since the last call.
  SensorReadings read();

 private:
  std::vector<std::filesystem::path> clocks_;
  std::vector<std::filesystem::path> temperatures_;
  Rapl rapl_;
  double read_at_seconds_;
};

// From the memory controllers' EDAC counters. `kind` is "ce" for corrected ones, or "ue".
std::optional<double> memory_errors(const std::string& kind,
                                    const std::filesystem::path& root = "/");

}  // namespace plugbench

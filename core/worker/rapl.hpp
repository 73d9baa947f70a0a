// The energy of the processors and their memory, from the RAPL counters that Linux's powercap has.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace plugbench {

class Rapl {
 public:
  // A counter wraps around within minutes, and a second turn between two readings would be lost.
  static constexpr double reading_seconds = 10;

  explicit Rapl(const std::filesystem::path& powercap = "/sys/class/powercap");

  // The energy since the last call, or since construction. Meaningless once there is a problem.
  double take_joules();
  // Why the counters cannot be read, or empty.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  struct Zone {
    std::filesystem::path counter;
    uint64_t range_microjoules = 0;
    uint64_t last_microjoules = 0;
  };

  uint64_t read(const std::filesystem::path& file);

  std::vector<Zone> zones_;
  std::string problem_;
};

}  // namespace plugbench

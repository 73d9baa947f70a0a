#include "core/worker/rapl.hpp"

#include <cerrno>
#include <fstream>

namespace plugbench {
namespace {

namespace fs = std::filesystem;

// A package includes its cores and not its memory. "psys" and the zones of intel-rapl-mmio count
// the same energy again. AMD's processors use Intel's name.
bool counts(const fs::path& zone) {
  std::string name;
  std::ifstream(zone / "name") >> name;
  return zone.filename().string().starts_with("intel-rapl:") &&
         (name.starts_with("package") || name == "dram");
}

}  // namespace

Rapl::Rapl(const fs::path& powercap) {
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(powercap, absent)) {
    if (const fs::path& zone = entry.path(); counts(zone)) {
      const fs::path counter = zone / "energy_uj";
      zones_.push_back({counter, read(zone / "max_energy_range_uj"), read(counter)});
    }
  }
  if (zones_.empty()) {
    problem_ = powercap.string() + " has no RAPL counter, as is usual in a virtual machine";
  }
}

uint64_t Rapl::read(const fs::path& file) {
  std::ifstream stream(file);
  const bool forbidden = !stream && errno == EACCES;
  uint64_t number = 0;
  if (!(stream >> number) && problem_.empty()) {
    problem_ = forbidden ? "only root may read " + file.string() + "; `chmod a+r` would allow it"
                         : "cannot read a number from " + file.string();
  }
  return number;
}

double Rapl::take_joules() {
  uint64_t microjoules = 0;
  for (Zone& zone : zones_) {
    const uint64_t now = read(zone.counter);
    microjoules += now + (now < zone.last_microjoules ? zone.range_microjoules : 0);
    microjoules -= zone.last_microjoules;
    zone.last_microjoules = now;
  }
  return static_cast<double>(microjoules) / 1e6;
}

}  // namespace plugbench

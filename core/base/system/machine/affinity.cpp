#include "core/base/system/machine/affinity.hpp"

#include <sched.h>

#include <algorithm>
#include <system_error>
#include <tuple>

#include "core/base/system/files/io.hpp"
#include "core/base/system/machine/system_file.hpp"

namespace plugbench {
namespace {

int32_t topology_number(const std::filesystem::path& topology, int32_t cpu, const char* name,
                        int32_t otherwise) {
  const std::filesystem::path file = topology / ("cpu" + std::to_string(cpu)) / "topology" / name;
  return static_cast<int32_t>(leading_number(read_if_present(file)).value_or(otherwise));
}

}  // namespace

std::vector<int32_t> share_of(std::vector<int32_t> cpus, int32_t place, int32_t places,
                              const std::filesystem::path& topology) {
  std::map<int32_t, std::tuple<int32_t, int32_t, int32_t>> positions;
  for (const int32_t cpu : cpus) {
    positions[cpu] = {topology_number(topology, cpu, "physical_package_id", 0),
                      topology_number(topology, cpu, "thread_siblings_list", cpu), cpu};
  }
  std::ranges::sort(cpus, {}, [&](int32_t cpu) { return positions.at(cpu); });
  const ptrdiff_t length = std::ssize(cpus) / places;
  return {cpus.begin() + place * length, cpus.begin() + (place + 1) * length};
}

std::map<int32_t, std::vector<int32_t>> by_package(const std::vector<int32_t>& cpus,
                                                   const std::filesystem::path& topology) {
  std::map<int32_t, std::vector<int32_t>> packages;
  for (const int32_t cpu : cpus) {
    packages[topology_number(topology, cpu, "physical_package_id", 0)].push_back(cpu);
  }
  return packages;
}

void keep_to(const std::vector<int32_t>& cpus) {
  CpuMask mask{};
  for (const int32_t cpu : cpus) {
    CPU_SET_S(cpu, sizeof mask, mask.data());
  }
  if (sched_setaffinity(0, sizeof mask, mask.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot bind a process to its cores");
  }
}

void keep_to_share(const Machine& machine, int32_t place, int32_t places, int32_t threads) {
  if (const std::vector<int32_t> share = share_of(machine.allowed_cpus, place, places);
      std::ssize(share) >= threads) {
    keep_to(share);
  }
}

}  // namespace plugbench

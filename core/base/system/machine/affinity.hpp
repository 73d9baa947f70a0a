// Which CPUs a thread may run on, and how processes divide a machine's cores.
#pragma once

#include <sched.h>

#include <array>
#include <filesystem>

#include "core/base/system/machine/machine.hpp"

namespace plugbench {

inline constexpr int most_cpus = 8192;  // that Linux can be built for
using CpuMask = std::array<cpu_set_t, most_cpus / CPU_SETSIZE>;

// Empty if it cannot be read.
inline CpuMask read_affinity() noexcept {
  CpuMask mask{};
  sched_getaffinity(0, sizeof mask, mask.data());
  return mask;
}

// Read before main, and so before any plugin is loaded.
inline const CpuMask starting_affinity = read_affinity();

// Under OMP_PROC_BIND, OMP_PLACES and the like, OpenMP binds the main thread to one CPU, and each
// thread that it starts inherits that. This gives the calling thread all the process's CPUs again.
inline void unbind_this_thread() {
  sched_setaffinity(0, sizeof starting_affinity, starting_affinity.data());
}

// Divides a machine's cores among the replicas on it.
// Equal shares, each within one package and of whole cores where the numbers allow. `topology` is
// the folder of cpu0, cpu1 and so on.
std::vector<int32_t> share_of(std::vector<int32_t> cpus, int32_t place, int32_t places,
                              const std::filesystem::path& topology = "/sys/devices/system/cpu");

// The CPUs by their package, which is a socket.
std::map<int32_t, std::vector<int32_t>> by_package(
    const std::vector<int32_t>& cpus,
    const std::filesystem::path& topology = "/sys/devices/system/cpu");

// Binds the calling thread, and so the processes that it starts. Throws std::system_error.
void keep_to(const std::vector<int32_t>& cpus);
// Binds this process to its share, unless that has fewer CPUs than it has threads.
void keep_to_share(const Machine& machine, int32_t place, int32_t places, int32_t threads);

}  // namespace plugbench

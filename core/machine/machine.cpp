#include "core/machine/machine.hpp"

#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <stdexcept>

#include "core/experiment/experiment.hpp"
#include "core/machine/system_file.hpp"
#include "core/process/files.hpp"

namespace plugbench {
namespace {

constexpr int32_t most_cpus = 8192;  // that Linux can be built for

std::vector<int32_t> allowed_cpus() {
  std::array<cpu_set_t, most_cpus / CPU_SETSIZE> mask{};
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) {
    throw std::runtime_error("cannot read which CPUs this process may use");
  }
  std::vector<int32_t> cpus;
  for (int32_t cpu = 0; cpu < most_cpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) {
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

// By name and not by prefix: results get shared, and a prefix could match a secret.
std::map<std::string, std::string> speed_variables() {
  std::map<std::string, std::string> variables;
  for (const char* name :
       {"OMP_NUM_THREADS", "OMP_WAIT_POLICY", "OMP_PROC_BIND", "OMP_PLACES", "OMP_DYNAMIC",
        "OMP_THREAD_LIMIT", "GOMP_SPINCOUNT", "GOMP_CPU_AFFINITY", "KMP_AFFINITY", "KMP_BLOCKTIME",
        "ONEDNN_MAX_CPU_ISA", "ONEDNN_VERBOSE", "CUDA_VISIBLE_DEVICES", "CUDA_LAUNCH_BLOCKING",
        "NVIDIA_TF32_OVERRIDE", "LD_LIBRARY_PATH", "LD_PRELOAD"}) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') {
      variables[name] = value;
    }
  }
  return variables;
}

}  // namespace

Machine read_machine() {
  utsname system{};
  uname(&system);
  Machine machine;
  machine.host = system.nodename;
  machine.system = std::string(system.sysname) + " " + system.release + " " + system.machine;
  machine.cpu = keyed_value("/proc/cpuinfo", "model name");
  if (machine.cpu.empty()) {
    machine.cpu = system.machine;
  }
  machine.online_cpus = static_cast<int32_t>(sysconf(_SC_NPROCESSORS_ONLN));
  machine.allowed_cpus = allowed_cpus();
  const std::string governor =
      read_if_present("/sys/devices/system/cpu/cpu" + std::to_string(machine.allowed_cpus.at(0)) +
                      "/cpufreq/scaling_governor");
  machine.governor = governor.substr(0, governor.find('\n'));
  machine.memory_bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  machine.cgroup = read_cgroup();
  machine.variables = speed_variables();
  return machine;
}

int32_t usable_cores(const Machine& machine) {
  const auto allowed = static_cast<double>(machine.allowed_cpus.size());
  return std::max(
      1, static_cast<int32_t>(std::min(allowed, machine.cgroup.cpu_cores.value_or(allowed))));
}

int32_t default_threads(const Machine& machine) {
  const auto found = machine.variables.find("OMP_NUM_THREADS");
  if (found == machine.variables.end()) {
    return usable_cores(machine);
  }
  // A list gives the counts of nested levels; the first is the outermost.
  const std::vector<std::string> levels = split(found->second, ", ");
  const std::string first = levels.empty() ? "" : levels.front();
  int32_t threads = 0;
  const char* end = first.data() + first.size();
  if (std::from_chars(first.data(), end, threads).ptr != end || threads < 1 ||
      threads > most_cpus) {
    throw Refusal("OMP_NUM_THREADS is '" + found->second +
                  "'; unset it, or set it to a whole number from 1 to " +
                  std::to_string(most_cpus));
  }
  return threads;
}

}  // namespace plugbench

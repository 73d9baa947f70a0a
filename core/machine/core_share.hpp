// Divides a machine's cores among the replicas on it.
#pragma once

#include <filesystem>

#include "core/machine/machine.hpp"

namespace plugbench {

// Equal shares, each within one package and of whole cores where the numbers allow. `topology` is
// the folder of cpu0, cpu1 and so on.
std::vector<int32_t> share_of(std::vector<int32_t> cpus, int32_t place, int32_t places,
                              const std::filesystem::path& topology = "/sys/devices/system/cpu");

// Binds this process to its share, unless that has fewer CPUs than it has threads.
void keep_to_share(const Machine& machine, int32_t place, int32_t places, int32_t threads);

}  // namespace plugbench

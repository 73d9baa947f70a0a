// What Linux tells of this process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace plugbench {

uint64_t peak_resident_bytes();

// What could be allocated without swapping, within the limit of every enclosing cgroup. `root`
// is where /proc and /sys lie.
uint64_t available_host_bytes(const std::filesystem::path& root = "/");

struct LoadedLibrary {
  std::filesystem::path file;  // the real path
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

std::vector<LoadedLibrary> loaded_libraries();

}  // namespace plugbench

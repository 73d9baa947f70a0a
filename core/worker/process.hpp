// What Linux tells of this process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace plugbench {

uint64_t peak_resident_bytes();

struct LoadedLibrary {
  std::filesystem::path file;  // the real path
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

std::vector<LoadedLibrary> loaded_libraries();

}  // namespace plugbench

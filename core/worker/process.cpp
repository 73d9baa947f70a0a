#include "core/worker/process.hpp"

#include <link.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

namespace plugbench {
namespace {

namespace fs = std::filesystem;

// The number after `key` at the start of a line. An empty key reads a file of one number.
std::optional<uint64_t> read_number(const fs::path& file, const std::string& key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(key)) {
      const size_t digits = line.find_first_of("0123456789", key.size());
      if (digits != std::string::npos) {
        return std::stoull(line.substr(digits));
      }
    }
  }
  return std::nullopt;
}

uint64_t read_kibibytes(const fs::path& file, const std::string& key) {
  const std::optional<uint64_t> number = read_number(file, key);
  if (!number) {
    throw std::runtime_error("cannot read '" + key + "' from " + file.string());
  }
  return *number * 1024;
}

struct CgroupFiles {
  const char* mount;
  const char* limit;
  const char* usage;
  const char* prefix;  // of the keys in memory.stat that count the groups below too
};

constexpr CgroupFiles version1{"sys/fs/cgroup/memory", "memory.limit_in_bytes",
                               "memory.usage_in_bytes", "total_"};
constexpr CgroupFiles version2{"sys/fs/cgroup", "memory.max", "memory.current", ""};

uint64_t room_in(const fs::path& folder, const CgroupFiles& files) {
  const std::optional<uint64_t> limit = read_number(folder / files.limit, "");
  if (!limit) {
    return std::numeric_limits<uint64_t>::max();
  }
  uint64_t used = read_number(folder / files.usage, "").value_or(0);
  // The kernel gives up cached files before it enforces the limit.
  for (const std::string cache : {"inactive_file ", "active_file "}) {
    used -= std::min(used, read_number(folder / "memory.stat", files.prefix + cache).value_or(0));
  }
  return *limit - std::min(*limit, used);
}

int add_library(dl_phdr_info* info, size_t /*size*/, void* list) {
  std::error_code no_file;  // as for the program itself and the vDSO
  LoadedLibrary library{fs::canonical(info->dlpi_name, no_file),
                        std::numeric_limits<uintptr_t>::max(), 0};
  for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
    if (segment.p_type == PT_LOAD) {
      const uintptr_t begin = info->dlpi_addr + segment.p_vaddr;
      library.begin = std::min(library.begin, begin);
      library.end = std::max(library.end, begin + segment.p_memsz);
    }
  }
  if (!no_file) {
    static_cast<std::vector<LoadedLibrary>*>(list)->push_back(library);
  }
  return 0;
}

}  // namespace

uint64_t peak_resident_bytes() {
  // getrusage would count the parent's peak from before the exec.
  return read_kibibytes("/proc/self/status", "VmHWM:");
}

uint64_t available_host_bytes(const fs::path& root) {
  uint64_t bytes = read_kibibytes(root / "proc/meminfo", "MemAvailable:");
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) {
      continue;
    }
    const CgroupFiles& files = unified ? version2 : version1;
    fs::path folder = root / files.mount;
    bytes = std::min(bytes, room_in(folder, files));
    const fs::path group = line.substr(line.find(':', line.find(':') + 1) + 1);
    for (const fs::path& part : group.relative_path()) {
      folder /= part;
      bytes = std::min(bytes, room_in(folder, files));
    }
  }
  return bytes;
}

std::vector<LoadedLibrary> loaded_libraries() {
  std::vector<LoadedLibrary> libraries;
  dl_iterate_phdr(add_library, &libraries);
  return libraries;
}

}  // namespace plugbench

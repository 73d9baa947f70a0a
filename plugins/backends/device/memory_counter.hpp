// Counts the bytes that a device has given out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

namespace engine {

class MemoryCounter {
 public:
  void add(void* address, uint64_t bytes) {
    sizes_[address] = bytes;
    held_bytes_ += bytes;
    peak_bytes_ = std::max(peak_bytes_, held_bytes_);
  }
  // Returns its size, or 0 for an address that is not held.
  uint64_t remove(void* address) noexcept {
    const auto entry = sizes_.extract(address);
    const uint64_t bytes = entry ? entry.mapped() : 0;
    held_bytes_ -= bytes;
    return bytes;
  }
  [[nodiscard]] uint64_t peak_bytes() const { return peak_bytes_; }

 private:
  std::map<void*, uint64_t> sizes_;
  uint64_t held_bytes_ = 0;
  uint64_t peak_bytes_ = 0;
};

}  // namespace engine

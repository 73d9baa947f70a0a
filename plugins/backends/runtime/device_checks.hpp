// The checks of draft/device_checks.h that are the same on every device.
#pragma once

#include "plugins/backends/device/allocation.hpp"

namespace engine {

double check_products(Device& device, int32_t precision, double seconds);
double check_bandwidth(Device& device, double seconds);
uint64_t check_memory(Device& device, double share, double seconds);

// Memory that holds one pattern at a time.
class PatternedMemory {
 public:
  explicit PatternedMemory(Device& device);

  // Allocates a further block, with the present pattern.
  void* grow(uint64_t bytes);
  // Throws PB_WRONG if the pattern is not there any more. `cause` starts the message.
  void check_and_advance(const std::string& cause);
  [[nodiscard]] uint64_t bytes() const { return words_ * sizeof(uint64_t); }

 private:
  [[nodiscard]] uint64_t wrong_words() const;

  Device& device_;
  Allocation count_;
  std::vector<Allocation> blocks_;
  std::vector<PatternPass> passes_;
  int64_t words_ = 0;
  int64_t pattern_ = 0;
};

}  // namespace engine

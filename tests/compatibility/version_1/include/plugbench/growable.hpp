// Copies a struct that starts with `size`, which the other side may know as longer or shorter.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace pb {

// The fields that its writer did not know are zero, and `size` covers only what the copy holds.
template <class Growable>
Growable copy_of(const Growable* written) {
  uint64_t size = 0;
  std::memcpy(&size, written, sizeof size);
  size = std::min<uint64_t>(size, sizeof(Growable));
  Growable copy{};
  std::memcpy(&copy, written, size);
  copy.size = size;
  return copy;
}

}  // namespace pb

// The elements of a library's operands, and the check of the memory that they lie in.
#pragma once

#include <plugbench/tensor.hpp>

#include "tests/gpu/emulator/device.hpp"

namespace doubles {

// Calls `work` with `data` as a pointer to its elements, so that a loop asks for the type once.
template <class Work>
void with_elements(const void* data, PbType type, const Work& work) {
  pb::dispatch<float, pb::Bfloat16, pb::Float16>(
      type, [&]<class T>(T) { work(static_cast<T*>(const_cast<void*>(data))); });
}

inline float load(const void* data, PbType type, int64_t index) {
  float value = 0;
  with_elements(data, type, [&](auto* elements) { value = static_cast<float>(elements[index]); });
  return value;
}

inline void store(void* data, PbType type, int64_t index, double value) {
  with_elements(data, type,
                [&]<class T>(T* elements) { elements[index] = T(static_cast<float>(value)); });
}

// To a 16-bit type. Any other keeps the value.
inline double rounded(double value, PbType type) {
  const auto single = static_cast<float>(value);
  return type == pb::bfloat16  ? static_cast<float>(pb::Bfloat16(single))
         : type == pb::float16 ? static_cast<float>(pb::Float16(single))
                               : value;
}

// What a tensor core keeps of an fp32 input: 10 bits of the mantissa.
inline float to_tf32(float value) {
  return pb::bit_cast<float>((pb::bit_cast<uint32_t>(value) + 0x1000U) & ~0x1fffU);
}

inline void require(bool holds, const std::string& complaint) {
  if (!holds) {
    throw std::invalid_argument(complaint);
  }
}

struct Region {
  std::string name;
  const void* address;
  int64_t bytes;
  int64_t alignment_bytes;
  bool is_written;
};

inline void check_regions(const std::vector<Region>& regions) {
  for (const Region& region : regions) {
    const auto start = reinterpret_cast<uintptr_t>(region.address);
    if (region.bytes == 0) {
      continue;
    }
    require(emulator::is_device_memory(region.address, region.bytes),
            region.name + " does not lie inside a device allocation");
    require(start % region.alignment_bytes == 0, region.name + " is misaligned");
    for (const Region& other : regions) {
      const auto other_start = reinterpret_cast<uintptr_t>(other.address);
      require(&other == &region || !region.is_written || other.bytes == 0 ||
                  start + region.bytes <= other_start || other_start + other.bytes <= start,
              region.name + " overlaps " + other.name);
    }
  }
}

}  // namespace doubles

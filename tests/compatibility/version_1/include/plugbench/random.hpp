// Counter-based random numbers: a value depends on its key and its index alone, so it is the same
// on every device, in every layout and with any number of threads.
#pragma once

#include <cmath>
#include <cstdint>
#include <plugbench/portable.hpp>
#include <string_view>

namespace pb {

class Random {
 public:
  PB_HOST_DEVICE explicit Random(uint64_t seed) : key_(mix(seed + increment)) {}

  // An independent generator for a step, an epoch or a sample.
  [[nodiscard]] PB_HOST_DEVICE Random fork(int64_t number) const { return Random(~bits(number)); }
  // The same for a layer or a purpose.
  [[nodiscard]] Random fork(std::string_view name) const {
    Random result = *this;
    for (const char letter : name) {
      result = result.fork(static_cast<unsigned char>(letter));
    }
    return result;
  }

  [[nodiscard]] PB_HOST_DEVICE uint64_t bits(int64_t index) const {
    return mix(key_ + static_cast<uint64_t>(index) * increment);
  }
  // In [0, 1), in steps of 2^-24.
  [[nodiscard]] PB_HOST_DEVICE float uniform(int64_t index) const {
    return static_cast<float>(static_cast<int32_t>(bits(index) >> 40U)) * 0x1p-24F;
  }
  // Of mean 0 and sigma 1, from the uniform values 2 * index and 2 * index + 1. Its last bits
  // depend on the device's logf and cosf.
  [[nodiscard]] PB_HOST_DEVICE float normal(int64_t index) const {
    constexpr float turn = 6.2831853F;
    return sqrtf(-2 * logf(1 - uniform(2 * index))) * cosf(turn * uniform(2 * index + 1));
  }
  // In [0, bound). The bias is bound / 2^64.
  [[nodiscard]] PB_HOST_DEVICE int64_t below(int64_t bound, int64_t index) const {
    return static_cast<int64_t>(bits(index) % static_cast<uint64_t>(bound));
  }

 private:
  // The constants are those of SplitMix64.
  static constexpr uint64_t increment = 0x9e3779b97f4a7c15U;
  PB_HOST_DEVICE static uint64_t mix(uint64_t value) {
    value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27U)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31U);
  }

  uint64_t key_;
};

}  // namespace pb

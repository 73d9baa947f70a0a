// A checksum of bits, quick enough to take of every result of a step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <plugbench/portable.hpp>

namespace plugbench {

// The checksum is the sum of these terms, in any order. The factor is odd and the product is whole,
// so any change to one word changes the sum.
PB_HOST_DEVICE inline uint64_t checksum_term(uint32_t word, int64_t index) {
  return uint64_t{word} * (2 * static_cast<uint32_t>(index) + 1);
}

// Of a part of some memory, which starts `first_word` words into it.
inline uint64_t checksum_of(const void* part, size_t bytes, int64_t first_word = 0) {
  const auto* data = static_cast<const std::byte*>(part);
  const auto words = static_cast<int64_t>(bytes / sizeof(uint32_t));
  uint64_t sum = 0;
  for (int64_t i = 0; i < words; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, data + i * sizeof(word), sizeof(word));
    sum += checksum_term(word, first_word + i);
  }
  uint32_t rest = 0;
  if (bytes % sizeof(rest) != 0) {
    std::memcpy(&rest, data + words * sizeof(rest), bytes % sizeof(rest));
  }
  return sum + checksum_term(rest, first_word + words);
}

}  // namespace plugbench

// The patterns of a memory test.
#pragma once

#include <cstdint>
#include <plugbench/portable.hpp>

namespace engine {

// Patterns count from 0, and each odd one is the inverse of the one before it, so that every bit is
// stored both ways. Those that depend on the word's index also show a fault in the addressing.
PB_HOST_DEVICE inline uint64_t pattern_word(int64_t pattern, int64_t index) {
  uint64_t word = static_cast<uint64_t>(index + pattern / 2 + 1) * 0x9e3779b97f4a7c15U;
  word ^= word >> 29U;
  word = pattern / 2 == 1 ? 0x5555555555555555U : pattern / 2 == 2 ? 0 : word;
  return pattern % 2 == 0 ? word : ~word;
}

// One pass over memory, which checks one pattern and writes the next.
struct PatternPass {
  static constexpr int64_t none = -1;

  uint64_t* words;
  int64_t count;
  int64_t first_index;
  int64_t expected;
  int64_t next;
  uint64_t* wrong_words;  // a count, to which it adds
};

}  // namespace engine

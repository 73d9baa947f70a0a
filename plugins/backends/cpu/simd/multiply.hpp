// One thread's matrix product on operands that it does not pack: the caller lays them out, and says
// what it will need next.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace cpu {

// Floats in a cache line, and in the widest vector.
constexpr int64_t line_floats = 16;
// The rows of a register tile.
constexpr int64_t tile_rows = 6;
// No instruction set has wider panels.
constexpr int64_t widest_panel = 64;

constexpr int64_t divide_up(int64_t count, int64_t unit) {
  return (count + unit - 1) / unit;
}
constexpr int64_t round_up(int64_t count, int64_t unit) {
  return divide_up(count, unit) * unit;
}
// Room for `count` floats, such that equal places in a run of them spread over the cache's sets.
constexpr int64_t odd_lines(int64_t count) {
  return (divide_up(count, line_floats) | 1) * line_floats;
}

struct Left {
  const float* values;
  int64_t row_stride;
  int64_t depth_stride;
};

// The rows of these two start on cache lines.
struct Right {
  const float* values;
  int64_t row_stride;
  int64_t panel_stride = 0;  // from one panel to the next; 0 if they lie side by side
};
struct Result {
  float* values;
  int64_t row_stride;
  bool accumulate = false;
};

// Memory to bring into the cache meanwhile, at an even pace.
struct Upcoming {
  const float* values = nullptr;
  int64_t count = 0;
  // If it is not 0, this is `count` cache lines that start so many bytes apart. It has no parts.
  int64_t stride_bytes = 0;

  [[nodiscard]] Upcoming part(int64_t index, int64_t parts) const {
    return {values + index * count / parts, divide_up(count, parts)};
  }
};

// result = left right, or with `accumulate` +=. `columns` is a multiple of line_floats.
void multiply(int64_t rows, int64_t columns, int64_t depth, Left left, Right right, Result result,
              std::span<const Upcoming> upcoming = {});

// The columns that `multiply` takes at once. It is fastest on a right operand of that row stride.
int64_t panel_floats();
// The floats in one vector.
int64_t vector_floats();
// The floats that one core's second-level cache holds.
int64_t second_level_floats();
// Highway's name for the instruction set that was chosen.
std::string vector_target();

}  // namespace cpu

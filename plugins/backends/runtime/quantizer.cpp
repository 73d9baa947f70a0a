// The columns of a block are the lanes of each loop. A block's largest magnitude would get the
// lowest code, whose scale may therefore be negative. Of the scales around that one, each column
// takes the one with the least error.
#include "plugins/backends/runtime/quantizer.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <format>
#include <plugbench/error.hpp>

namespace engine {
namespace {

constexpr int64_t panel_columns = StoredMatrix::panel_columns;
constexpr int64_t block_depth = StoredMatrix::block_depth;
// Beyond these a scale, or its inverse, would leave the range of floats.
constexpr float largest_weight = 1e38F;
constexpr float negligible_weight = 1e-30F;

using Lanes = std::array<float, panel_columns>;
using Block = std::array<Lanes, block_depth>;

// What the largest magnitude is divided by: `count` evenly spaced numbers.
struct Divisors {
  float first;
  float step;
  int count;
};
constexpr Divisors int4_divisors{7, 0.125F, 16};
constexpr Divisors int8_divisors{128, -0.5F, 16};
// A block's largest weight counts so much more than its smallest. Counting all alike clips the
// large ones too readily, which costs a language model more than it gains.
constexpr float emphasis = 10;

inline float code_of(float value, float inverse_scale, float zero_code) {
  constexpr float shifter = 0x1.8p23F;  // adding it rounds to a whole number
  const float scaled = std::min(std::max(value * inverse_scale, -zero_code), zero_code - 1);
  return (scaled + shifter) - shifter;
}

inline float inverse_of(float scale) {
  return scale != 0 ? 1 / scale : 0;
}

inline Lanes choose_scales(const Block& block, float zero_code, Divisors divisors) {
  Lanes extremes{};
  for (const Lanes& values : block) {
#pragma omp simd
    for (int64_t i = 0; i < panel_columns; ++i) {
      extremes[i] = std::abs(values[i]) > std::abs(extremes[i]) ? values[i] : extremes[i];
    }
  }
  Lanes best{};
  Lanes least_errors{};
  least_errors.fill(INFINITY);
  for (int attempt = 0; attempt < divisors.count; ++attempt) {
    const float divisor = divisors.first + divisors.step * static_cast<float>(attempt);
    Lanes scales{};
    Lanes inverses{};
    Lanes errors{};
#pragma omp simd
    for (int64_t i = 0; i < panel_columns; ++i) {
      const float extreme = std::abs(extremes[i]) > negligible_weight ? extremes[i] : 0;
      scales[i] = static_cast<float>(pb::Bfloat16(-extreme / divisor));
      inverses[i] = inverse_of(scales[i]);
    }
    for (const Lanes& values : block) {
#pragma omp simd
      for (int64_t i = 0; i < panel_columns; ++i) {
        const float scaled = values[i] * inverses[i];
        const float error = scaled - code_of(values[i], inverses[i], zero_code);
        errors[i] += error * error * (1 + emphasis / divisor * std::abs(scaled));
      }
    }
#pragma omp simd
    for (int64_t i = 0; i < panel_columns; ++i) {
      const float step = scales[i] * inverse_of(extremes[i]);
      const float error = errors[i] * step * step;
      best[i] = error < least_errors[i] ? scales[i] : best[i];
      least_errors[i] = std::min(least_errors[i], error);
    }
  }
  return best;
}

// Each line of a block is one 32-bit word for each column.
using Line = std::array<uint32_t, panel_columns>;

inline void store_bf16(const Block& block, uint8_t* lines) {
  for (int64_t step = 0; step < block_depth; step += 2, lines += sizeof(Line)) {
    Line line{};
#pragma omp simd
    for (int64_t i = 0; i < panel_columns; ++i) {
      line[i] = pb::Bfloat16(block[step][i]).bits | uint32_t{pb::Bfloat16(block[step + 1][i]).bits}
                                                        << 16U;
    }
    std::memcpy(lines, line.data(), sizeof(line));
  }
}

inline void store_codes(const StoredMatrix& panel, const Block& block, uint8_t* scale_bytes,
                        uint8_t* code_bytes) {
  const auto zero_code = static_cast<float>(panel.zero_code());
  const Lanes scales =
      choose_scales(block, zero_code, panel.bits() == 4 ? int4_divisors : int8_divisors);
  Lanes inverses{};
  std::ranges::transform(scales, inverses.begin(), inverse_of);
  std::array<Line, block_depth / 4> lines{};
  for (int64_t step = 0; step < block_depth; ++step) {
    Line& line = lines[step / 4 % panel.bits()];
    const auto shift = static_cast<uint32_t>(step % 4 * 8 + step / 4 / panel.bits() * 4);
#pragma omp simd
    for (int64_t i = 0; i < panel_columns; ++i) {
      const float code = code_of(block[step][i], inverses[i], zero_code) + zero_code;
      line[i] |= static_cast<uint32_t>(static_cast<int32_t>(code)) << shift;
    }
  }
  std::memcpy(code_bytes, lines.data(), panel.block_bytes());
  std::array<pb::Bfloat16, panel_columns> narrow{};
  std::ranges::transform(scales, narrow.begin(), [](float scale) { return pb::Bfloat16(scale); });
  std::memcpy(scale_bytes, narrow.data(), sizeof(narrow));
}

// By the reader that verification uses. No scale that is tried is off by more than two codes.
void check_reads_back(const StoredMatrix& panel, const float* columns, const uint8_t* data) {
  const float share = panel.is_integer() ? 2 / static_cast<float>(panel.zero_code()) : 0x1p-8F;
  std::vector<float> found(panel.depth);
  for (int64_t column = 0; column < panel.columns; ++column, columns += panel.depth) {
    panel.read_column(data, column, found.data());
    for (int64_t first = 0; first < panel.depth; first += block_depth) {
      float largest = 0;
      float error = 0;
      const int64_t end = std::min(first + block_depth, panel.depth);
#pragma omp simd reduction(max : largest, error)
      for (int64_t i = first; i < end; ++i) {
        largest = std::max(largest, std::abs(columns[i]));
        error = std::max(error, std::abs(found[i] - columns[i]));
      }
      if (!(error <= share * largest + negligible_weight)) {
        throw pb::Error(std::format("in {} it is off by {:.3g}, among values of up to {:.3g}",
                                    name_of(panel.format), error, largest),
                        PB_WRONG);
      }
    }
  }
}

}  // namespace

void quantize_panel(const StoredMatrix& panel, const float* columns, uint8_t* data) {
  const float* end = columns + panel.columns * panel.depth;
  const auto is_bad = [](float value) { return !(std::abs(value) <= largest_weight); };
  if (std::count_if(columns, end, is_bad) > 0) {
    throw pb::Error(std::format(
        "it holds {}, which {} cannot store; use weights from before their training diverged",
        *std::find_if(columns, end, is_bad), name_of(panel.format)));
  }
  std::fill_n(data, panel.scale_bytes(), 0);
  pb::vectorized([&] {
    for (int64_t index = 0; index < panel.blocks(); ++index) {
      Block block{};
      const int64_t steps = std::min(block_depth, panel.depth - index * block_depth);
      for (int64_t column = 0; column < panel.columns; ++column) {
        for (int64_t step = 0; step < steps; ++step) {
          block[step][column] = columns[column * panel.depth + index * block_depth + step];
        }
      }
      uint8_t* codes = data + panel.codes_at(0, index);
      panel.is_integer() ? store_codes(panel, block, data + panel.scale_at(0, index), codes)
                         : store_bf16(block, codes);
    }
  });
  check_reads_back(panel, columns, data);
}

}  // namespace engine

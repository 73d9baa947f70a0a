// A tile of 6 rows by 4 vectors (2 where there are only 16 registers) stays in registers. The depth
// is cut so that a panel of the right operand stays in the first-level cache while every tile of
// rows passes over it.
#include "plugins/backends/cpu/simd/multiply.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/multiply.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {

// What one tile prefetches: an address for each step of its depth.
struct Stretch {
  const char* first;
  int64_t step_bytes;
};

// Shares the upcoming memory out among the tiles.
class Lookahead {
 public:
  Lookahead(std::span<const Upcoming> upcoming, int64_t steps) : rest_(upcoming) {
    int64_t bytes = 0;
    for (const Upcoming& range : upcoming) {
      bytes += range.count * float_bytes;
    }
    pace_bytes_ = std::min(divide_up(bytes, std::max<int64_t>(steps, 1)), line_bytes);
  }

  // `idle` is an address that is in cache already.
  Stretch take(int64_t steps, const void* idle) {
    for (; left_bytes_ <= 0 && !rest_.empty(); rest_ = rest_.subspan(1)) {
      next_ = reinterpret_cast<const char*>(rest_.front().values);
      left_bytes_ = rest_.front().count * float_bytes;
      stride_bytes_ = rest_.front().stride_bytes;
    }
    if (left_bytes_ <= 0 || steps == 0) {
      return {static_cast<const char*>(idle), 0};
    }
    if (stride_bytes_ != 0) {
      left_bytes_ -= steps * float_bytes;
      return {std::exchange(next_, next_ + steps * stride_bytes_), stride_bytes_};
    }
    // A tile cannot go on to the next range, so the last one of a range hurries to its end.
    const bool ends = 2 * pace_bytes_ * steps > left_bytes_;
    const Stretch stretch{next_,
                          ends ? std::min(divide_up(left_bytes_, steps), line_bytes) : pace_bytes_};
    next_ += stretch.step_bytes * steps;
    left_bytes_ -= stretch.step_bytes * steps;
    return stretch;
  }

 private:
  static constexpr int64_t float_bytes = sizeof(float);
  static constexpr int64_t line_bytes = line_floats * float_bytes;
  std::span<const Upcoming> rest_;
  const char* next_ = nullptr;
  int64_t left_bytes_ = 0;
  int64_t stride_bytes_ = 0;
  int64_t pace_bytes_;
};

template <int Rows, int Vectors>
void multiply_tile(int64_t depth, const Left& left, const Right& right, const Result& result,
                   Stretch ahead) {
  const Tag tag;
  float* const target = result.values;
  const int64_t target_stride = result.row_stride;
  Vector sums[Rows][Vectors];
  HWY_UNROLL(6)
  for (int row = 0; row < Rows; ++row) {
    HWY_UNROLL(4)
    for (int i = 0; i < Vectors; ++i) {
      sums[row][i] = hn::Zero(tag);
      if (i * lanes % line_floats == 0) {
        __builtin_prefetch(target + row * target_stride + i * lanes, 1);
      }
    }
  }
  const float* factors = left.values;
  const float* panel = right.values;
  HWY_UNROLL(2)
  for (int64_t k = 0; k < depth; ++k) {
    __builtin_prefetch(ahead.first, 0, 2);
    ahead.first += ahead.step_bytes;
    Vector columns[Vectors];
    HWY_UNROLL(4)
    for (int i = 0; i < Vectors; ++i) {
      columns[i] = hn::Load(tag, panel + i * lanes);
    }
    HWY_UNROLL(6)
    for (int row = 0; row < Rows; ++row) {
      const Vector factor = hn::Set(tag, factors[row * left.row_stride]);
      HWY_UNROLL(4)
      for (int i = 0; i < Vectors; ++i) {
        sums[row][i] = hn::MulAdd(factor, columns[i], sums[row][i]);
      }
    }
    factors += left.depth_stride;
    panel += right.row_stride;
  }
  const bool accumulate = result.accumulate;
  HWY_UNROLL(6)
  for (int row = 0; row < Rows; ++row) {
    HWY_UNROLL(4)
    for (int i = 0; i < Vectors; ++i) {
      float* at = target + row * target_stride + i * lanes;
      hn::Store(accumulate ? hn::Add(sums[row][i], hn::Load(tag, at)) : sums[row][i], tag, at);
    }
  }
}

template <int Vectors>
constexpr std::array tiles_by_rows{multiply_tile<1, Vectors>, multiply_tile<2, Vectors>,
                                   multiply_tile<3, Vectors>, multiply_tile<4, Vectors>,
                                   multiply_tile<5, Vectors>, multiply_tile<6, Vectors>};

template <int Vectors = tile_vectors>
const auto& tiles_of_width(int64_t columns) {
  if constexpr (Vectors * lanes > line_floats) {
    if (columns < Vectors * lanes) {
      return tiles_of_width<Vectors - 1>(columns);
    }
  }
  return tiles_by_rows<Vectors>;
}

int64_t deepest_panel() {
  constexpr int64_t usual_cache_bytes = 32768;
  static const int64_t cache_bytes = std::max(sysconf(_SC_LEVEL1_DCACHE_SIZE), usual_cache_bytes);
  // A third is left to the other two operands.
  return cache_bytes * 2 / 3 / (std::max(tile_columns, 2 * line_floats) * int64_t{sizeof(float)});
}

void multiply(int64_t rows, int64_t columns, int64_t depth, Left left, Right right, Result result,
              std::span<const Upcoming> upcoming) {
  const int64_t row_tiles = divide_up(rows, tile_rows);
  const int64_t passes = std::max<int64_t>(divide_up(depth, deepest_panel()), 1);
  Lookahead lookahead(upcoming, row_tiles * divide_up(columns, tile_columns) * depth);
  for (int64_t column = 0; column < columns; column += tile_columns) {
    const auto& tiles = tiles_of_width(columns - column);
    const float* top = right.values + column % panel_columns +
                       column / panel_columns * std::max(right.panel_stride, panel_columns);
    for (int64_t pass = 0; pass < passes; ++pass) {
      const int64_t first = pass * depth / passes;
      const int64_t steps = (pass + 1) * depth / passes - first;
      const Right panel{top + first * right.row_stride, right.row_stride};
      for (int64_t row = 0, count = 0; row < rows; row += count) {
        // A last tile of one or two rows would wait on its own sums, so two share what is left.
        const int64_t rest = rows - row;
        count = rest >= 2 * tile_rows ? tile_rows : (rest > tile_rows ? (rest + 1) / 2 : rest);
        tiles[count - 1](steps,
                         {left.values + row * left.row_stride + first * left.depth_stride,
                          left.row_stride, left.depth_stride},
                         panel,
                         {result.values + row * result.row_stride + column, result.row_stride,
                          result.accumulate || pass > 0},
                         lookahead.take(steps, panel.values));
      }
    }
  }
}

int64_t panel_floats() {
  return panel_columns;
}

int64_t vector_floats() {
  return lanes;
}

const char* vector_target() {
  return hwy::TargetName(HWY_TARGET);
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(multiply);
HWY_EXPORT(panel_floats);
HWY_EXPORT(vector_floats);
HWY_EXPORT(vector_target);

void multiply(int64_t rows, int64_t columns, int64_t depth, Left left, Right right, Result result,
              std::span<const Upcoming> upcoming) {
  HWY_DYNAMIC_DISPATCH(multiply)(rows, columns, depth, left, right, result, upcoming);
}

int64_t panel_floats() {
  return HWY_DYNAMIC_DISPATCH(panel_floats)();
}

int64_t vector_floats() {
  return HWY_DYNAMIC_DISPATCH(vector_floats)();
}

int64_t second_level_floats() {
  constexpr int64_t usual_cache_bytes = 1 << 19;
  static const int64_t cache_bytes = std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), usual_cache_bytes);
  return cache_bytes / int64_t{sizeof(float)};
}

std::string vector_target() {
  return HWY_DYNAMIC_DISPATCH(vector_target)();
}

}  // namespace cpu
#endif

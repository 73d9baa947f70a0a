// A tile of 6 rows by 4 vectors (2 where there are only 16 registers) stays in registers. Its rows
// of the left operand stay in the first-level cache while the panels of the right one pass by, so
// that the left operand and the result are each met once, and in the order of memory.
#include "plugins/backends/cpu/simd/strip.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/strip.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {
namespace {

// A last tile with this many rows or fewer has a kernel of its own.
constexpr int short_tile_rows = 4;
// A place in the list of upcoming lines has this many bits of fraction.
constexpr unsigned fraction_bits = 16;

struct Lookahead {
  uint64_t place;
  uint64_t pace;  // for each two steps of a tile's depth
};

// For a tile that hangs over an edge, whose sums are at `sums`.
HWY_NOINLINE void finish_edge(const Strip& strip, const float* sums, int64_t first_row,
                              int64_t first_column) {
  const Tag tag;
  const Vector least = hn::Set(tag, strip.activation.least);
  const Vector most = hn::Set(tag, strip.activation.most);
  const int64_t columns = std::min(tile_columns, strip.columns - first_column);
  for (int64_t row = 0; row < std::min(tile_rows, strip.rows - first_row); ++row) {
    const int64_t at = strip.row_offsets[first_row + row] + first_column;
    for (int64_t i = 0; i < columns; i += lanes) {
      Vector sum = hn::Load(tag, sums + row * tile_columns + i);
      if (strip.bias != nullptr) {
        sum = hn::Add(sum, load_up_to(tag, strip.bias + first_column + i, columns - i));
      }
      if (strip.addend != nullptr) {
        sum = hn::Add(sum, load_up_to(tag, strip.addend + at + i, columns - i));
      }
      store_up_to(clamped(sum, least, most), tag, strip.result + at + i, columns - i);
    }
  }
}

template <int Rows, int Vectors>
HWY_INLINE void finish(const Strip& strip, Vector (&sums)[Rows][Vectors], int64_t first_row,
                       int64_t column) {
  const Tag tag;
  if (first_row + Rows > strip.rows || column + Vectors * lanes > strip.columns) {
    HWY_ALIGN float stored[tile_rows * tile_columns];
    for_each_sum(sums, [&](Vector& sum, int row, int64_t i)
                           HWY_ATTR { hn::Store(sum, tag, stored + row * tile_columns + i); });
    finish_edge(strip, stored, first_row, column);
    return;
  }
  const int64_t* offsets = strip.row_offsets + first_row;
  if (const float* bias = strip.bias) {
    for_each_sum(sums, [&](Vector& sum, int /*row*/, int64_t i)
                           HWY_ATTR { sum = hn::Add(sum, hn::LoadU(tag, bias + column + i)); });
  }
  if (const float* addend = strip.addend) {
    for_each_sum(sums, [&](Vector& sum, int row, int64_t i) HWY_ATTR {
      sum = hn::Add(sum, hn::LoadU(tag, addend + column + offsets[row] + i));
    });
  }
  if (strip.activation.has_bounds()) {
    const Vector most = hn::Set(tag, strip.activation.most);
    for_each_sum(sums, [&](Vector& sum, int /*row*/, int64_t /*i*/)
                           HWY_ATTR { sum = clamped(sum, hn::Zero(tag), most); });
  }
  float* const result = strip.result + column;
  for_each_sum(sums, [&](Vector& sum, int row, int64_t i)
                         HWY_ATTR { hn::StoreU(sum, tag, result + offsets[row] + i); });
}

// The tiles from `first_row`, between two columns.
template <int Rows, int Vectors>
void multiply_tiles(const Strip& strip, int64_t first_row, int64_t begin, int64_t end,
                    Lookahead& lookahead) {
  // Past the last row, a tile repeats it.
  const float* rows[Rows];
  HWY_UNROLL(6)
  for (int row = 0; row < Rows; ++row) {
    rows[row] = strip.left.values + first_row / tile_rows * strip.left_tile_stride +
                std::min<int64_t>(row, strip.rows - first_row - 1) * strip.left.row_stride;
  }
  const int64_t left_step = strip.left.depth_stride;
  const int64_t right_step = strip.right.row_stride;
  const int64_t pairs_end = strip.depth / 2 * 2 * left_step;
  const float* const* const upcoming = strip.upcoming.data();
  const uint64_t pace = lookahead.pace;
  uint64_t place = lookahead.place;
  for (int64_t column = begin; column < end; column += tile_columns) {
    const float* panel = strip.right.values + column / panel_columns * strip.right.panel_stride +
                         column % panel_columns;
    Vector sums[Rows][Vectors];
    for_each_sum(sums,
                 [](Vector& sum, int /*row*/, int64_t /*i*/) HWY_ATTR { sum = hn::Zero(Tag()); });
    for (int64_t at = 0; at < pairs_end;) {
      __builtin_prefetch(upcoming[place >> fraction_bits], 0, 2);
      place += pace;
      HWY_UNROLL(2)
      for (int i = 0; i < 2; ++i, at += left_step, panel += right_step) {
        add_step(sums, rows, at, panel);
        // Or GCC gives each row of the second step an address of its own, and runs out of
        // registers.
        asm("" : "+r"(at));
      }
    }
    if (strip.depth % 2 != 0) {
      add_step(sums, rows, pairs_end, panel);
    }
    finish(strip, sums, first_row, column);
  }
  lookahead.place = place;
}

template <int Rows, int Vectors = tile_vectors>
auto tiles_of_width(int64_t columns) {
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * lanes) {
      return tiles_of_width<Rows, Vectors - 1>(columns);
    }
  }
  return multiply_tiles<Rows, Vectors>;
}

template <int Rows>
void multiply_rows(const Strip& strip, int64_t first_row, Lookahead& lookahead) {
  const int64_t whole = strip.columns / tile_columns * tile_columns;
  multiply_tiles<Rows, tile_vectors>(strip, first_row, 0, whole, lookahead);
  if (whole < strip.columns) {
    tiles_of_width<Rows>(strip.columns - whole)(strip, first_row, whole, strip.columns, lookahead);
  }
}

}  // namespace

void multiply_strip(const Strip& strip) {
  const auto pairs = static_cast<uint64_t>(std::max<int64_t>(
      divide_up(strip.rows, tile_rows) * divide_up(strip.columns, tile_columns) * (strip.depth / 2),
      1));
  Lookahead lookahead{0,
                      (std::min<uint64_t>(strip.upcoming.size(), pairs) << fraction_bits) / pairs};
  for (int64_t row = 0; row < strip.rows; row += tile_rows) {
    if (strip.rows - row > short_tile_rows) {
      multiply_rows<tile_rows>(strip, row, lookahead);
    } else {
      multiply_rows<short_tile_rows>(strip, row, lookahead);
    }
  }
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(multiply_strip);

void multiply_strip(const Strip& strip) {
  HWY_DYNAMIC_DISPATCH(multiply_strip)(strip);
}

}  // namespace cpu
#endif

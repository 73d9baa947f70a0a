// A tile of 3 to 6 rows by up to 4 vectors (2 where there are only 16 registers) stays in
// registers, and a row of tiles passes over the whole block, which is in the second-level cache.
//
// Nothing else is in cache until a tile fetches it, at an even pace. Its depth has one segment for
// each of its rows. In a segment it fetches that row of its own result and addend, its share of
// that row of the next tiles' left operand, and its share of the next block's panel.
#include "plugins/backends/cpu/simd/packed_block.hpp"

#include <algorithm>
#include <utility>

#include "plugins/backends/cpu/simd/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/packed_block.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/normal-inl.hpp"
#include "plugins/backends/cpu/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t float_bytes = sizeof(float);
constexpr int64_t line_bytes = line_floats * float_bytes;
// The steps of the depth in one turn of the innermost loop.
constexpr int64_t turn_steps = 2;
// How far ahead a panel is brought into the first-level cache.
constexpr int64_t steps_ahead = 8;

// What a row of tiles fetches.
struct Fetching {
  const char* left;
  int64_t left_pace;  // bytes in each turn
  const char* panels;
  int64_t panel_pace;
};

const char* bytes_at(const float* values) {
  return reinterpret_cast<const char*>(values);
}

// Of the last vector, only `last_lanes` are inside the result.
template <int Rows, int Vectors>
HWY_INLINE void store_tile(const PackedBlock& block, Vector (&sums)[Rows][Vectors], int64_t first,
                           int64_t column, int64_t last_lanes) {
  const Tag tag;
  const int64_t stride = block.result_stride;
  const auto count_at = [=](int64_t i) { return i == (Vectors - 1) * lanes ? last_lanes : lanes; };
  if (const float* bias = block.bias) {
    for_each_sum(sums, [&](Vector& sum, int /*row*/, int64_t i) HWY_ATTR {
      sum = hn::Add(sum, load_up_to(tag, bias + column + i, count_at(i)));
    });
  }
  if (const float* addend = block.addend) {
    for_each_sum(sums, [&](Vector& sum, int row, int64_t i) HWY_ATTR {
      sum = hn::Add(sum, load_up_to(tag, addend + first + row * stride + i, count_at(i)));
    });
  }
  if (block.activation.has_bounds()) {
    const Vector most = hn::Set(tag, block.activation.most);
    for_each_sum(sums, [&](Vector& sum, int /*row*/, int64_t /*i*/)
                           HWY_ATTR { sum = clamped(sum, hn::Zero(tag), most); });
  }
  float* const result = block.result + first;
  for_each_sum(sums, [&](Vector& sum, int row, int64_t i) HWY_ATTR {
    store_up_to(sum, tag, result + row * stride + i, count_at(i));
  });
}

template <int Rows, int Vectors, bool Whole>
void multiply_packed_tile(const PackedBlock& block, int64_t first_row, int64_t column,
                          const Fetching& fetching) {
  const float* rows[Rows];
  for (int row = 0; row < Rows; ++row) {
    rows[row] = block.factors.left + (first_row + row) * block.left_stride;
  }
  const int64_t in_panels = column / panel_columns * block.panel_stride + column % panel_columns;
  const float* panel = block.factors.panels + in_panels;
  const int64_t first = first_row * block.result_stride + column;
  const int64_t turns = block.depth / turn_steps;
  const int64_t left_pace = fetching.left_pace;
  const int64_t panel_pace = fetching.panel_pace;
  const char* next_panel = fetching.panels + in_panels * float_bytes;
  Vector sums[Rows][Vectors];
  for_each_sum(sums,
               [](Vector& sum, int /*row*/, int64_t /*i*/) HWY_ATTR { sum = hn::Zero(Tag()); });
  const int64_t segment_steps = divide_up(turns, Rows) * turn_steps;
  int64_t at = 0;
  HWY_UNROLL(1)
  for (int64_t row = 0; row < Rows; ++row) {
    const int64_t in_result = first + row * block.result_stride;
    for (int64_t i = 0; i < Vectors * lanes; i += line_floats) {
      prefetch_to_write(block.result + in_result + i);
      if (block.addend != nullptr && block.addend != block.result) {
        prefetch_to_second_cache(block.addend + in_result + i);
      }
    }
    const char* next_left = fetching.left + row * block.left_stride * float_bytes;
    for (const int64_t end = std::min(at + segment_steps, turns * turn_steps); at < end;) {
      prefetch_to_second_cache(std::exchange(next_left, next_left + left_pace));
      prefetch_to_second_cache(std::exchange(next_panel, next_panel + panel_pace));
      HWY_UNROLL(2)
      for (int i = 0; i < turn_steps; ++i, panel += panel_columns) {
        for (int64_t j = 0; j < Vectors * lanes; j += line_floats) {
          __builtin_prefetch(panel + steps_ahead * panel_columns + j);
        }
        add_step(sums, rows, at + i, panel);
      }
      at += turn_steps;
      // Or GCC gives each row an address that moves, and runs out of registers.
      asm("" : "+r"(at));
    }
  }
  if (at < block.depth) {
    add_step(sums, rows, at, panel);
  }
  store_tile(block, sums, first, column,
             Whole ? lanes : block.columns - column - (Vectors - 1) * lanes);
}

template <int Rows, int Vectors = tile_vectors>
auto tile_for(int64_t columns) {
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * lanes) {
      return tile_for<Rows, Vectors - 1>(columns);
    }
  }
  return Vectors == tile_vectors && columns >= tile_columns
             ? multiply_packed_tile<Rows, tile_vectors, true>
             : multiply_packed_tile<Rows, Vectors, false>;
}

// Whatever of the activation a tile has left, on its rows while they are in the first-level cache.
template <int Rows>
void activate_rows(const PackedBlock& block, float* values) {
  const int64_t stride = block.result_stride;
  if (block.activation.rest.kind != engine::Function::gelu) {
    for (int row = 0; row < Rows; ++row) {
      block.activation.apply_rest(values + row * stride, block.columns);
    }
    return;
  }
  for_each_vector(block.columns, [=](int64_t column, int64_t count) HWY_ATTR {
    Vector x[Rows];
    Vector shares[Rows];
    HWY_UNROLL(6)
    for (int row = 0; row < Rows; ++row) {
      x[row] = load_up_to(Tag(), values + row * stride + column, count);
    }
    shares_below(x, shares);
    HWY_UNROLL(6)
    for (int row = 0; row < Rows; ++row) {
      store_up_to(hn::Mul(x[row], shares[row]), Tag(), values + row * stride + column, count);
    }
  });
}

template <int Rows = tile_rows>
void multiply_row_of_tiles(const PackedBlock& block, int64_t first_row, int64_t rows,
                           Fetching fetching) {
  if constexpr (Rows > fewest_block_rows) {
    if (rows < Rows) {
      multiply_row_of_tiles<Rows - 1>(block, first_row, rows, fetching);
      return;
    }
  }
  const int64_t segment_turns = divide_up(block.depth / turn_steps, Rows);
  for (int64_t column = 0; column < block.columns; column += tile_columns) {
    tile_for<Rows>(block.columns - column)(block, first_row, column, fetching);
    fetching.left += segment_turns * fetching.left_pace;
  }
  activate_rows<Rows>(block, block.result + first_row * block.result_stride);
}

}  // namespace

void multiply_block(const PackedBlock& block) {
  const int64_t down = divide_up(block.rows, tile_rows);
  const int64_t across = divide_up(block.columns, tile_columns);
  const int64_t left_pace = divide_up(tile_rows * turn_steps * float_bytes, across);
  const int64_t panel_pace =
      std::min(divide_up(turn_steps * panel_columns * float_bytes, down), line_bytes);
  // The rows are shared out evenly, since a tile of one or two would wait on its own sums.
  const int64_t height = block.rows / down;
  const int64_t taller = block.rows % down;
  for (int64_t i = 0, row = 0; i < down; ++i) {
    const int64_t end = row + height + (i < taller ? 1 : 0);
    const float* next_left =
        end < block.rows ? block.factors.left + end * block.left_stride : block.next.left;
    const int64_t fetched = i * (block.depth / turn_steps) * panel_pace;
    multiply_row_of_tiles(
        block, row, end - row,
        {bytes_at(next_left), left_pace, bytes_at(block.next.panels) + fetched, panel_pace});
    row = end;
  }
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(multiply_block);

void multiply_block(const PackedBlock& block) {
  HWY_DYNAMIC_DISPATCH(multiply_block)(block);
}

}  // namespace cpu
#endif

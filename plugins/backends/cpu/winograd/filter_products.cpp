// A register tile is one vector of outputs by 4 rows by the 6 positions in one row of them (2 where
// there are only 16 registers). For each input it applies that row of G down the filter's columns,
// and then G across, which is 12 operations beside 24. G's factors wait until the sums are stored.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/winograd/filter_products.cpp"
#include "plugins/backends/cpu/winograd/filter_products.hpp"
// The rest must come after this.
#include <hwy/foreach_target.h>

#include "plugins/backends/cpu/winograd/matrices-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::winograd::HWY_NAMESPACE {

constexpr int64_t line_size = filter_side * lanes;
constexpr int64_t filter_size = filter_side * line_size;
using Usual = Points<usual_tile>;
constexpr int side = Usual::count;
constexpr float a = Usual::point(0);
constexpr float b = Usual::point(1);
constexpr float points[side] = {0, a, -a, b, -b, 0};
constexpr float factors[side] = {Usual::weight_of_zero(), Usual::weight(0), Usual::weight(0),
                                 Usual::weight(1),        Usual::weight(1), 1};

constexpr int tiles_in_row = HWY_REGISTERS >= 32 ? 1 : 3;
// For each input of a tile, so that the fewest tiles fetch a whole filter.
constexpr int prefetches = lanes == line_floats ? 2 : 1;

struct Lookahead {
  const char* address;
  int64_t pace;  // bytes for each input of each tile
};

// The polynomial with these coefficients, at the point of a position.
HWY_INLINE Vector value_at(int position, const Vector (&x)[filter_side]) {
  if (points[position] == 0) {
    return position == 0 ? x[0] : x[2];
  }
  const float point = position <= 2 ? a : b;
  const Vector even = plus(x[0], point * point, x[2]);
  return points[position] > 0 ? plus(even, point, x[1]) : minus(even, point, x[1]);
}

// In the `Outer` rows of positions, G only picks the first or the last line of the filter.
template <bool Outer, int... Columns>
HWY_NOINLINE void multiply_tile(const FilterProducts& operands, int64_t position_row, int64_t row,
                                Lookahead& lookahead) {
  const Tag tag;
  constexpr int count = sizeof...(Columns);
  constexpr int columns[] = {Columns...};
  const float* inputs[count];
  Vector sums[count][row_unit];
  HWY_UNROLL(24)
  for (int i = 0; i < count * row_unit; ++i) {
    inputs[i / row_unit] = operands.inputs.at(position_row * side + columns[i / row_unit], row);
    sums[i / row_unit][i % row_unit] = hn::Zero(tag);
  }
  const Vector point = hn::Set(tag, points[position_row]);
  const float* filter = operands.filters + (Outer && position_row > 0 ? 2 * line_size : 0);
  Lookahead ahead = lookahead;
  for (int64_t left = operands.count; left > 0; --left, filter += filter_size) {
    HWY_UNROLL(2)
    for (int i = 0; i < prefetches; ++i, ahead.address += ahead.pace) {
      __builtin_prefetch(ahead.address, 0, 2);
    }
    Vector line[filter_side];
    HWY_UNROLL(3)
    for (int i = 0; i < filter_side; ++i) {
      const auto tap = [&](int down) HWY_ATTR {
        return hn::Load(tag, filter + down * line_size + i * lanes);
      };
      line[i] = Outer ? tap(0) : hn::MulAdd(hn::MulAdd(tap(2), point, tap(1)), point, tap(0));
    }
    HWY_UNROLL(6)
    for (int i = 0; i < count; ++i) {
      const Vector value = value_at(columns[i], line);
      HWY_UNROLL(4)
      for (int k = 0; k < row_unit; ++k) {
        sums[i][k] = hn::MulAdd(value, hn::Set(tag, inputs[i][k * group]), sums[i][k]);
      }
      ++inputs[i];
      // Or GCC addresses by an index, which costs an Intel core a second slot for each product.
      asm("" : "+r"(inputs[i]));
    }
  }
  lookahead = ahead;
  const Slab products = operands.products;
  const bool accumulate = operands.accumulate;
  HWY_UNROLL(24)
  for (int i = 0; i < count * row_unit; ++i) {
    float* const to = products.at(position_row * side + columns[i / row_unit], row + i % row_unit);
    const Vector before = accumulate ? hn::Load(tag, to) : hn::Zero(tag);
    const float factor = factors[position_row] * factors[columns[i / row_unit]];
    hn::Store(plus(before, factor, sums[i / row_unit][i % row_unit]), tag, to);
  }
}

template <bool Outer>
void multiply_positions(const FilterProducts& operands, int64_t position_row, Lookahead& ahead) {
  for (int64_t row = 0; row < operands.rows; row += row_unit) {
    if constexpr (tiles_in_row == 1) {
      multiply_tile<Outer, 0, 5, 1, 2, 3, 4>(operands, position_row, row, ahead);
    } else {
      multiply_tile<Outer, 0, 5>(operands, position_row, row, ahead);
      multiply_tile<Outer, 1, 2>(operands, position_row, row, ahead);
      multiply_tile<Outer, 3, 4>(operands, position_row, row, ahead);
    }
  }
}

void multiply_by_filters(const FilterProducts& operands) {
  const int64_t tiles = side * divide_up(operands.rows, row_unit) * tiles_in_row;
  Lookahead ahead{reinterpret_cast<const char*>(operands.filters + operands.count * filter_size),
                  divide_up(filter_size * int64_t{sizeof(float)}, tiles * prefetches)};
  for (int64_t row = 0; row < side; ++row) {
    (points[row] == 0 ? multiply_positions<true> : multiply_positions<false>)(operands, row, ahead);
  }
}

}  // namespace cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu::winograd {

HWY_EXPORT(multiply_by_filters);

void multiply_by_filters(const FilterProducts& operands) {
  HWY_DYNAMIC_DISPATCH(multiply_by_filters)(operands);
}

}  // namespace cpu::winograd
#endif

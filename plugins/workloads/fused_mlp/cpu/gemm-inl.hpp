// Small matrix products on operands that are in cache, with nothing packed.
//
// A block of 6 rows by a panel of 2 vectors (4 where there are 32 registers) stays in registers for
// the whole depth. The left factor is read one broadcast value at a time, so it may have any
// strides. A panel of the right factor stays in the first-level cache while all rows go past it.
//
// Highway includes this file once for each instruction set, so its guard toggles.
#if defined(FUSED_MLP_GEMM_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSED_MLP_GEMM_INL
#undef FUSED_MLP_GEMM_INL
#else
#define FUSED_MLP_GEMM_INL
#endif

#include <hwy/highway.h>

#include <type_traits>

#include "layout.hpp"

HWY_BEFORE_NAMESPACE();
namespace mlp::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<float, line_floats>;
using Vector = hn::Vec<Tag>;
constexpr int64_t lanes = hn::MaxLanes(Tag());
constexpr int block_rows = 6;
constexpr int panel_vectors = HWY_REGISTERS >= 32 ? 4 : 2;

// What happens to a product's values on their way to memory.
enum class Finish { store, relu, add, where_positive };

struct Result {
  float* values;
  int64_t stride;
  Finish finish = Finish::store;
  const float* signs = nullptr;  // for where_positive; laid out like the values
};

struct Left {
  const float* values;
  int64_t row_stride;
  int64_t depth_stride;
};

struct Right {
  const float* values;
  int64_t stride;
};

// In this form a NaN stays a NaN.
HWY_INLINE Vector relu(Vector x) {
  return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(Tag())), x);
}

// Calls body(first column, vectors) for panels of up to `Most` vectors that cover the columns.
template <int Most, class Body>
HWY_INLINE void for_each_panel(int64_t columns, const Body& body, int64_t first = 0) {
  for (; first + Most * lanes <= columns; first += Most * lanes) {
    body(first, std::integral_constant<int, Most>());
  }
  if constexpr (Most > 1) {
    for_each_panel<Most / 2>(columns, body, first);
  }
}

template <int Rows, int Vectors>
HWY_NOINLINE void multiply_block(int64_t depth, const Left& a, const Right& b, const Result& c,
                                 int64_t first_row, int64_t first_column) {
  const Tag tag;
  Vector sums[Rows][Vectors];
  const auto for_each_sum = [&](const auto& body) HWY_ATTR {
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) {
      HWY_UNROLL(4)
      for (int v = 0; v < Vectors; ++v) {
        body(sums[r][v], r, v);
      }
    }
  };
  for_each_sum([&](Vector& sum, int, int) HWY_ATTR { sum = hn::Zero(tag); });

  const float* left = a.values + first_row * a.row_stride;
  const float* right = b.values + first_column;
  const int64_t row_stride = a.row_stride;
  const int64_t left_step = a.depth_stride;
  const int64_t right_step = b.stride;
  HWY_UNROLL(2)
  for (int64_t k = 0; k < depth; ++k, left += left_step, right += right_step) {
    for_each_sum([&](Vector& sum, int r, int v) HWY_ATTR {
      sum = hn::MulAdd(hn::Set(tag, left[r * row_stride]), hn::Load(tag, right + v * lanes), sum);
    });
  }

  const int64_t stride = c.stride;
  const int64_t corner = first_row * stride + first_column;
  float* const values = c.values + corner;
  const auto store = [&](const auto& finish) HWY_ATTR {
    for_each_sum([&](Vector& sum, int r, int v) HWY_ATTR {
      const int64_t at = r * stride + v * lanes;
      hn::Store(finish(sum, at), tag, values + at);
    });
  };
  switch (c.finish) {
    case Finish::store: return store([](Vector sum, int64_t) HWY_ATTR { return sum; });
    case Finish::relu: return store([](Vector sum, int64_t) HWY_ATTR { return relu(sum); });
    case Finish::add:
      return store([&](Vector sum, int64_t at)
                       HWY_ATTR { return hn::Add(sum, hn::Load(tag, values + at)); });
    case Finish::where_positive:
      return store([&, signs = c.signs + corner](Vector sum, int64_t at) HWY_ATTR {
        return hn::IfThenElseZero(hn::Gt(hn::Load(tag, signs + at), hn::Zero(tag)), sum);
      });
  }
}

// `columns` is a whole number of cache lines.
inline void multiply(int64_t rows, int64_t columns, int64_t depth, const Left& a, const Right& b,
                     const Result& c) {
  for_each_panel<panel_vectors>(columns, [&](int64_t column, auto vectors) HWY_ATTR {
    constexpr int count = decltype(vectors)::value;
    int64_t row = 0;
    // Two blocks of 4 keep the multipliers busy, where one of 6 and one of 2 would not.
    for (; rows - row >= block_rows && rows - row != 8; row += block_rows) {
      multiply_block<block_rows, count>(depth, a, b, c, row, column);
    }
    for (; rows - row >= 4; row += 4) {
      multiply_block<4, count>(depth, a, b, c, row, column);
    }
    for (; rows - row >= 3; row += 3) {
      multiply_block<3, count>(depth, a, b, c, row, column);
    }
    for (; row < rows; ++row) {
      multiply_block<1, count>(depth, a, b, c, row, column);
    }
  });
}

}  // namespace mlp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

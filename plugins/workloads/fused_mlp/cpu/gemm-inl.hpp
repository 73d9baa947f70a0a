// Small matrix products on operands that are in cache, with nothing packed.
//
// A block of 6 rows by a panel of 2 vectors (4 where there are 32 registers) stays in registers for
// the whole depth. The left factor is read one broadcast value at a time, so it may have any
// strides. A panel of the right factor stays in the first-level cache while all rows go past it.
#if defined(FUSED_MLP_GEMM_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FUSED_MLP_GEMM_INL
#undef FUSED_MLP_GEMM_INL
#else
#define FUSED_MLP_GEMM_INL
#endif

#include "vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace mlp::cpu::HWY_NAMESPACE {

constexpr int panel_vectors = HWY_REGISTERS >= 32 ? 4 : 2;

// What happens to a product's values on their way to memory. The last two read what they replace.
enum class Finish { store, relu, add, where_positive };

struct Result {
  float* values;
  int64_t stride;
  Finish finish = Finish::store;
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

// The sums of one block of a product.
template <int Rows, int Vectors>
class Block {
 public:
  // `values` is the block's corner in the result.
  HWY_INLINE Block(float* values, int64_t stride) : values_(values), stride_(stride) {
    for_each_sum([](Vector& sum, int, int) HWY_ATTR { sum = hn::Zero(Tag()); });
  }

  // Adds a column of the left factor times a row of the right.
  HWY_INLINE void add(const float* left, int64_t row_stride, const float* right) {
    for_each_sum([&](Vector& sum, int r, int v) HWY_ATTR {
      sum =
          hn::MulAdd(hn::Set(Tag(), left[r * row_stride]), hn::Load(Tag(), right + v * lanes), sum);
    });
  }

  HWY_INLINE void store(Finish finish) {
    const auto with = [&](const auto& finished) HWY_ATTR {
      for_each_sum([&](Vector& sum, int r, int v) HWY_ATTR {
        float* at = values_ + r * stride_ + v * lanes;
        hn::Store(finished(sum, at), Tag(), at);
      });
    };
    switch (finish) {
      case Finish::store: return with([](Vector sum, float*) HWY_ATTR { return sum; });
      case Finish::relu: return with([](Vector sum, float*) HWY_ATTR { return relu(sum); });
      case Finish::add:
        return with([](Vector sum, float* at)
                        HWY_ATTR { return hn::Add(sum, hn::Load(Tag(), at)); });
      case Finish::where_positive:
        return with([](Vector sum, float* at) HWY_ATTR {
          return hn::IfThenElseZero(hn::Gt(hn::Load(Tag(), at), hn::Zero(Tag())), sum);
        });
    }
  }

 private:
  template <class Body>
  HWY_INLINE void for_each_sum(const Body& body) {
    HWY_UNROLL(6)
    for (int r = 0; r < Rows; ++r) {
      HWY_UNROLL(4)
      for (int v = 0; v < Vectors; ++v) {
        body(sums_[r][v], r, v);
      }
    }
  }

  Vector sums_[Rows][Vectors];
  float* values_;
  int64_t stride_;
};

template <int Rows, int Vectors>
HWY_NOINLINE HWY_FLATTEN void multiply_block(int64_t depth, const Left& a, const Right& b,
                                             const Result& c, int64_t first_row,
                                             int64_t first_column) {
  Block<Rows, Vectors> block(c.values + first_row * c.stride + first_column, c.stride);
  const float* left = a.values + first_row * a.row_stride;
  const float* right = b.values + first_column;
  const int64_t row_stride = a.row_stride;
  const int64_t left_step = a.depth_stride;
  const int64_t right_step = b.stride;
  HWY_UNROLL(2)
  for (int64_t k = 0; k < depth; ++k, left += left_step, right += right_step) {
    block.add(left, row_stride, right);
  }
  block.store(c.finish);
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

// Lane r is the product of row r with the column. `depth` is a whole number of cache lines.
HWY_INLINE Vector dot_products(const float* rows, int64_t stride, const float* column,
                               int64_t depth) {
  const Tag tag;
  Vector sums[lanes];
  HWY_UNROLL(16)
  for (Vector& sum : sums) {
    sum = hn::Zero(tag);
  }
  for (int64_t k = 0; k < depth; k += lanes) {
    HWY_UNROLL(16)
    for (int64_t r = 0; r < lanes; ++r) {
      sums[r] =
          hn::MulAdd(hn::Load(tag, rows + r * stride + k), hn::Load(tag, column + k), sums[r]);
    }
  }
#if HWY_TARGET != HWY_SCALAR
  // Adding neighbouring lanes packs two vectors into one, and keeps the rows in order.
  HWY_UNROLL(4)
  for (int64_t count = lanes / 2; count > 0; count /= 2) {
    HWY_UNROLL(8)
    for (int64_t i = 0; i < count; ++i) {
      sums[i] = hn::Add(hn::ConcatEven(tag, sums[2 * i + 1], sums[2 * i]),
                        hn::ConcatOdd(tag, sums[2 * i + 1], sums[2 * i]));
    }
  }
#endif
  return sums[0];
}

}  // namespace mlp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

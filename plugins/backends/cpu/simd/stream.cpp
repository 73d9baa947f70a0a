// The right operand is read as four streams, each of which runs through a quarter of its stored
// rows. That keeps more cache misses in flight than one stream, and suits the hardware's
// prefetchers. The rows of the left operand pass over the four stored rows a few at a time, while
// those are in the first-level cache.
#include "plugins/backends/cpu/simd/stream.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/stream.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {
namespace {

constexpr int streams = 4;
constexpr int most_rows = HWY_REGISTERS >= 32 ? 4 : 2;

// The hardware's prefetchers start late in a short stream, and stop at the end of each page.
HWY_INLINE void prefetch_after(const void* address) {
  constexpr uintptr_t ahead_bytes = 1024;
  __builtin_prefetch(static_cast<const char*>(address) + ahead_bytes);
}

HWY_INLINE Vector weights_at(const float* from, int64_t count) {
  prefetch_after(from);
  return load_up_to(Tag(), from, count);
}

HWY_INLINE Vector weights_at(const uint16_t* from, int64_t count) {
  prefetch_after(from);
  return load_bf16_up_to(from, count);
}

// The stored rows that the streams are at. One that is past the end repeats the last.
template <class Weight>
struct Heads {
  const Weight* values[streams];
  int64_t indices[streams];
  int count;  // of those that are not past the end
};

// Each stored row gives one column of the result.
template <int Rows, class Weight>
void take_dot_products(const StreamedProduct& product, const Heads<Weight>& heads, int64_t first) {
  const Tag tag;
  const int64_t depth = product.depth;
  const float* left = product.left + first * depth;
  Vector sums[Rows][streams];
  HWY_UNROLL(16)
  for (int i = 0; i < Rows * streams; ++i) {
    sums[i / streams][i % streams] = hn::Zero(tag);
  }
  for_each_vector(depth, [&](int64_t k, int64_t count) HWY_ATTR {
    HWY_UNROLL(4)
    for (int stream = 0; stream < streams; ++stream) {
      const Vector weights = weights_at(heads.values[stream] + k, count);
      HWY_UNROLL(4)
      for (int row = 0; row < Rows; ++row) {
        sums[row][stream] =
            hn::MulAdd(load_up_to(tag, left + row * depth + k, count), weights, sums[row][stream]);
      }
    }
  });
  HWY_UNROLL(16)
  for (int i = 0; i < Rows * streams; ++i) {
    product.result[(first + i / streams) * product.result_stride + heads.indices[i % streams]] =
        hn::ReduceSum(tag, sums[i / streams][i % streams]);
  }
}

// Each stored row is one step of the depth.
template <int Rows, class Weight>
void add_multiples(const StreamedProduct& product, const Heads<Weight>& heads, int64_t first) {
  const Tag tag;
  const int64_t stride = product.result_stride;
  float* const result = product.result + first * stride;
  Vector factors[Rows][streams];
  HWY_UNROLL(16)
  for (int i = 0; i < Rows * streams; ++i) {
    const float* row = product.left + (first + i / streams) * product.depth;
    factors[i / streams][i % streams] = hn::Set(tag, row[heads.indices[i % streams]]);
  }
  const int live = heads.count;
  for_each_vector(product.columns, [&](int64_t column, int64_t count) HWY_ATTR {
    Vector weights[streams];
    HWY_UNROLL(4)
    for (int stream = 0; stream < streams; ++stream) {
      weights[stream] = weights_at(heads.values[stream] + column, count);
    }
    HWY_UNROLL(4)
    for (int row = 0; row < Rows; ++row) {
      Vector sum = load_up_to(tag, result + row * stride + column, count);
      HWY_UNROLL(4)
      for (int stream = 0; stream < streams; ++stream) {
        sum = stream < live ? hn::MulAdd(factors[row][stream], weights[stream], sum) : sum;
      }
      store_up_to(sum, tag, result + row * stride + column, count);
    }
  });
}

template <int Rows, class Weight>
void pass_rows(const StreamedProduct& product, const Heads<Weight>& heads, int64_t first) {
  for (; first + Rows <= product.rows; first += Rows) {
    product.transposed ? take_dot_products<Rows>(product, heads, first)
                       : add_multiples<Rows>(product, heads, first);
  }
  if constexpr (Rows > 1) {
    pass_rows<Rows / 2>(product, heads, first);
  }
}

template <class Weight>
void stream_through(const StreamedProduct& product) {
  const int64_t stored_rows = product.transposed ? product.columns : product.depth;
  const int64_t quarter = divide_up(stored_rows, streams);
  for (int64_t step = 0; step < quarter; ++step) {
    Heads<Weight> heads{};
    for (int stream = 0; stream < streams; ++stream) {
      const int64_t index = stream * quarter + step;
      heads.count += index < stored_rows ? 1 : 0;
      heads.indices[stream] = index < stored_rows ? index : heads.indices[stream - 1];
      heads.values[stream] =
          static_cast<const Weight*>(product.right) + heads.indices[stream] * product.right_stride;
    }
    pass_rows<most_rows>(product, heads, 0);
  }
}

}  // namespace

void multiply_streaming(const StreamedProduct& product) {
  for (int64_t row = 0; row < product.rows && !product.transposed; ++row) {
    std::fill_n(product.result + row * product.result_stride, product.columns, 0.0F);
  }
  product.narrow ? stream_through<uint16_t>(product) : stream_through<float>(product);
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(multiply_streaming);

void multiply_streaming(const StreamedProduct& product) {
  HWY_DYNAMIC_DISPATCH(multiply_streaming)(product);
}

}  // namespace cpu
#endif

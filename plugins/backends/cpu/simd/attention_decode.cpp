// The attention of a few queries, on keys and values where they lie. The lanes run along the width,
// and the dot products of a vector's worth of keys are summed across the lanes together.
#include <algorithm>
#include <array>

#include "plugins/backends/cpu/simd/attention.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/attention_decode.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/attention-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {

// Sums each run of Count neighbouring lanes, through the vectors in their order.
template <int Count>
HWY_INLINE Vector add_all(const Vector* vectors) {
  if constexpr (Count == 1) {
    return *vectors;
  } else {
    const Vector low = add_all<Count / 2>(vectors);
    const Vector high = add_all<Count / 2>(vectors + Count / 2);
    return hn::Add(hn::ConcatEven(Tag(), high, low), hn::ConcatOdd(Tag(), high, low));
  }
}

// Keys whose sums are in registers together, for each query.
constexpr int keys_together = tile_vectors;
constexpr int64_t keys_ahead = 24;  // of the one being multiplied, to be prefetched

// Each vector of `products` gets one query's products with keys_together keys, in an equal share of
// the lanes for each. The last key stands for any later ones.
template <bool Narrow, int Count>
HWY_INLINE void multiply_keys(const LoneQuery* queries, const TokenRows& keys, int64_t first,
                              Vector (&products)[Count]) {
  const std::byte* rows[keys_together];
  Vector sums[Count][keys_together];
  for (int i = 0; i < keys_together; ++i) {
    rows[i] = keys.row(std::min(first + i, keys.count - 1));
    for (auto& own : sums) {
      own[i] = splat(0);
    }
  }
  for (int64_t column = 0; column < keys.width; column += lanes) {
    Vector parts[keys_together];
    for (int i = 0; i < keys_together; ++i) {
      parts[i] = load_row(rows[i], Narrow, column, keys.width);
    }
    HWY_UNROLL(4)
    for (int query = 0; query < Count; ++query) {
      const Vector factor = hn::Load(Tag(), queries[query].scaled + column);
      for (int i = 0; i < keys_together; ++i) {
        sums[query][i] = hn::MulAdd(factor, parts[i], sums[query][i]);
      }
    }
  }
  HWY_UNROLL(4)
  for (int query = 0; query < Count; ++query) {
    products[query] = add_all<keys_together>(sums[query]);
  }
}

// Turns the products into the weights of the values. Returns what becomes of the earlier weights.
Vector weigh_keys(const Vector* products, int64_t count, const LoneQuery& query, float* weights) {
  const Tag tag;
  const Vector before = splat(*query.softmax.maxima);
  Vector largest = before;
  for (int64_t key = 0; key < count; key += lanes) {
    Vector score = add_all<lanes / keys_together>(products + key / keys_together);
    if (query.mask.values != nullptr) {
      score =
          masked(score, load_up_to(tag, query.mask.values + key, count - key), query.mask.selects);
    }
    score = hn::IfThenElse(hn::FirstN(tag, count - key), score, hidden_scores());
    largest = hn::Max(largest, score);
    hn::Store(score, tag, weights + key);
  }
  largest = hn::MaxOfLanes(tag, largest);
  Vector sum = splat(0);
  for (int64_t key = 0; key < count; key += lanes) {
    const Vector powers = quick_exp(hn::Sub(hn::Load(tag, weights + key), largest));
    sum = hn::Add(sum, powers);
    hn::Store(powers, tag, weights + key);
  }
  const Vector decay = quick_exp(hn::Sub(before, largest));
  *query.softmax.maxima = hn::GetLane(largest);
  *query.softmax.sums = *query.softmax.sums * hn::GetLane(decay) + hn::ReduceSum(tag, sum);
  return decay;
}

// Only a single vector may reach past the width.
template <bool Narrow, int Count, int Vectors>
HWY_INLINE void add_values(const LoneQuery* queries, const float* weights, const Vector* decays,
                           const TokenRows& values, int64_t column) {
  const int64_t end = Vectors == 1 ? values.width : column + Vectors * lanes;
  Vector sums[Count][Vectors];
  for (int i = 0; i < Count * Vectors; ++i) {
    sums[i / Vectors][i % Vectors] = splat(0);
  }
  for (int64_t key = 0; key < values.count; ++key) {
    HWY_UNROLL(4)
    for (int i = 0; i < Vectors; ++i) {
      const Vector part = load_row(values.row(key), Narrow, column + i * lanes, end);
      for (int query = 0; query < Count; ++query) {
        sums[query][i] = hn::MulAdd(splat(weights[query * chunk_keys + key]), part, sums[query][i]);
      }
    }
  }
  HWY_UNROLL(4)
  for (int query = 0; query < Count; ++query) {
    for (int i = 0; i < Vectors; ++i) {
      float* at = queries[query].softmax.results + column + i * lanes;
      hn::Store(hn::MulAdd(hn::Load(Tag(), at), decays[query], sums[query][i]), Tag(), at);
    }
  }
}

// The weights have pushed the keys and values out of the processor's caches. The rows may lie in a
// later chunk, or past the end, where a prefetch does no harm.
HWY_INLINE void prefetch_rows(const TokenRows& rows, int64_t first) {
  constexpr int64_t line_bytes = line_floats * sizeof(float);
  const int64_t row_bytes = rows.width * (rows.narrow ? 2 : 4);
  for (int64_t row = first; row < first + keys_together; ++row) {
    for (int64_t byte = 0; byte < row_bytes; byte += line_bytes) {
      __builtin_prefetch(rows.row(row) + byte);
    }
  }
}

template <bool Narrow, int Count>
void attend_together(const LoneQuery* queries, TokenRows keys, TokenRows values) {
  Vector products[Count][chunk_keys / keys_together];
  for (int64_t key = 0; key < round_up(keys.count, lanes); key += keys_together) {
    prefetch_rows(keys, key + keys_ahead);
    prefetch_rows(values, key);
    Vector found[Count];
    multiply_keys<Narrow>(queries, keys, key, found);
    for (int query = 0; query < Count; ++query) {
      products[query][key / keys_together] = found[query];
    }
  }
  HWY_ALIGN float weights[Count * chunk_keys];
  Vector decays[Count];
  for (int query = 0; query < Count; ++query) {
    decays[query] =
        weigh_keys(products[query], keys.count, queries[query], weights + query * chunk_keys);
  }
  int64_t column = 0;
  for (; column + tile_columns <= values.width; column += tile_columns) {
    add_values<Narrow, Count, tile_vectors>(queries, weights, decays, values, column);
  }
  for (; column < values.width; column += lanes) {
    add_values<Narrow, Count, 1>(queries, weights, decays, values, column);
  }
}

template <bool Narrow>
constexpr std::array attend_by_count{attend_together<Narrow, 1>, attend_together<Narrow, 2>,
                                     attend_together<Narrow, 3>, attend_together<Narrow, 4>};

void attend_chunk(std::span<const LoneQuery> queries, const TokenRows& keys,
                  const TokenRows& values) {
  const auto& kernels = keys.narrow ? attend_by_count<true> : attend_by_count<false>;
  kernels.at(queries.size() - 1)(queries.data(), keys, values);
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(attend_chunk);

void attend_chunk(std::span<const LoneQuery> queries, const TokenRows& keys,
                  const TokenRows& values) {
  HWY_DYNAMIC_DISPATCH(attend_chunk)(queries, keys, values);
}

}  // namespace cpu
#endif

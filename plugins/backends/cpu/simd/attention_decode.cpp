// One query's attention, on keys and values where they lie. The lanes run along the width, and the
// dot products of a vector's worth of keys are summed across the lanes together.
#include <algorithm>

#include "plugins/backends/cpu/simd/attention.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/attention_decode.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/attention-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {

// The sums of neighbouring lanes: those of `low`, and then those of `high`.
HWY_INLINE Vector add_neighbours(Vector low, Vector high) {
  return hn::Add(hn::ConcatEven(Tag(), high, low), hn::ConcatOdd(Tag(), high, low));
}

// The products with four keys, a quarter of the lanes for each. The last key stands for later ones.
template <bool Narrow>
HWY_INLINE Vector dot_four(const float* query, const TokenRows& keys, int64_t first) {
  const std::byte* rows[4];
  Vector sums[4];
  for (int i = 0; i < 4; ++i) {
    rows[i] = keys.row(std::min(first + i, keys.count - 1));
    sums[i] = splat(0);
  }
  const auto add = [&](int64_t column, int64_t end) HWY_ATTR {
    const Vector factor = hn::Load(Tag(), query + column);
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) {
      sums[i] = hn::MulAdd(factor, load_row(rows[i], Narrow, column, end), sums[i]);
    }
  };
  int64_t column = 0;
  for (; column + lanes <= keys.width; column += lanes) {
    add(column, column + lanes);
  }
  if (column < keys.width) {
    add(column, keys.width);
  }
  return add_neighbours(add_neighbours(sums[0], sums[1]), add_neighbours(sums[2], sums[3]));
}

template <bool Narrow>
void score_keys(const float* query, const TokenRows& keys, float* scores) {
  constexpr int64_t quads = lanes / 4;
  for (int64_t first = 0; first < keys.count; first += lanes) {
    Vector sums[quads];
    for (int64_t i = 0; i < quads; ++i) {
      sums[i] = dot_four<Narrow>(query, keys, first + 4 * i);
    }
    for (int64_t count = quads / 2; count > 0; count /= 2) {
      for (int64_t i = 0; i < count; ++i) {
        sums[i] = add_neighbours(sums[2 * i], sums[2 * i + 1]);
      }
    }
    hn::Store(sums[0], Tag(), scores + first);
  }
}

// Only a single vector may reach past the width.
template <bool Narrow, int Vectors>
HWY_INLINE void add_values(const float* weights, const TokenRows& values, int64_t column,
                           Vector decay, float* results) {
  const int64_t end = Vectors == 1 ? values.width : column + Vectors * lanes;
  Vector sums[Vectors];
  for (int i = 0; i < Vectors; ++i) {
    sums[i] = splat(0);
  }
  for (int64_t key = 0; key < values.count; ++key) {
    HWY_UNROLL(4)
    for (int i = 0; i < Vectors; ++i) {
      const Vector value = load_row(values.row(key), Narrow, column + i * lanes, end);
      sums[i] = hn::MulAdd(splat(weights[key]), value, sums[i]);
    }
  }
  for (int i = 0; i < Vectors; ++i) {
    float* at = results + column + i * lanes;
    hn::Store(hn::MulAdd(hn::Load(Tag(), at), decay, sums[i]), Tag(), at);
  }
}

template <bool Narrow>
void mix_values(const float* weights, const TokenRows& values, Vector decay, float* results) {
  constexpr int vectors = 4;
  int64_t column = 0;
  for (; column + vectors * lanes <= values.width; column += vectors * lanes) {
    add_values<Narrow, vectors>(weights, values, column, decay, results);
  }
  for (; column < values.width; column += lanes) {
    add_values<Narrow, 1>(weights, values, column, decay, results);
  }
}

void attend_chunk(const float* query, const TokenRows& keys, const TokenRows& values,
                  MaskValues mask, const RunningSoftmax& softmax) {
  const Tag tag;
  HWY_ALIGN float scores[chunk_keys];
  (keys.narrow ? score_keys<true> : score_keys<false>)(query, keys, scores);
  const Vector before = splat(*softmax.maxima);
  Vector largest = before;
  for (int64_t key = 0; key < keys.count; key += lanes) {
    Vector score = hn::Load(tag, scores + key);
    if (mask.values != nullptr) {
      score = masked(score, load_up_to(tag, mask.values + key, keys.count - key), mask.selects);
    }
    score = hn::IfThenElse(hn::FirstN(tag, keys.count - key), score, hidden_scores());
    largest = hn::Max(largest, score);
    hn::Store(score, tag, scores + key);
  }
  largest = hn::MaxOfLanes(tag, largest);
  Vector sum = splat(0);
  for (int64_t key = 0; key < keys.count; key += lanes) {
    const Vector weights = quick_exp(hn::Sub(hn::Load(tag, scores + key), largest));
    sum = hn::Add(sum, weights);
    hn::Store(weights, tag, scores + key);
  }
  const Vector decay = quick_exp(hn::Sub(before, largest));
  *softmax.maxima = hn::GetLane(largest);
  *softmax.sums = *softmax.sums * hn::GetLane(decay) + hn::ReduceSum(tag, sum);
  (values.narrow ? mix_values<true> : mix_values<false>)(scores, values, decay, softmax.results);
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(attend_chunk);

void attend_chunk(const float* query, const TokenRows& keys, const TokenRows& values,
                  MaskValues mask, const RunningSoftmax& softmax) {
  HWY_DYNAMIC_DISPATCH(attend_chunk)(query, keys, values, mask, softmax);
}

}  // namespace cpu
#endif

#include "plugins/backends/cpu/simd/attention.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/attention.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/attention-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {

// Each round moves one bit of the lane's number into the vector's.
HWY_INLINE void transpose(Vector (&square)[lanes]) {
  HWY_UNROLL(4)
  for (int64_t done = 1; done < lanes; done *= 2) {
    Vector next[lanes];
    HWY_UNROLL(8)
    for (int64_t i = 0; i < lanes / 2; ++i) {
      next[i] = hn::ConcatEven(Tag(), square[2 * i + 1], square[2 * i]);
      next[i + lanes / 2] = hn::ConcatOdd(Tag(), square[2 * i + 1], square[2 * i]);
    }
    HWY_UNROLL(16)
    for (int64_t i = 0; i < lanes; ++i) {
      square[i] = next[i];
    }
  }
}

void pack_rows(TokenRows from, float factor, float* to, int64_t to_stride) {
  for (int64_t row = 0; row < from.count; ++row, to += to_stride) {
    const std::byte* first = from.row(row);
    int64_t column = 0;
    for (; column + lanes <= from.width; column += lanes) {
      const Vector values = load_row(first, from.narrow, column, column + lanes);
      hn::Store(hn::Mul(values, splat(factor)), Tag(), to + column);
    }
    for (; column < round_up(from.width, line_floats); column += lanes) {
      const Vector values = load_row(first, from.narrow, column, std::max(column, from.width));
      hn::Store(hn::Mul(values, splat(factor)), Tag(), to + column);
    }
  }
}

void pack_panel(TokenRows from, float factor, float* panel) {
  for (int64_t token = 0; token < round_up(from.count, line_floats); token += lanes) {
    for (int64_t column = 0; column < from.width; column += lanes) {
      Vector square[lanes];
      for (int64_t i = 0; i < lanes; ++i) {
        square[i] = token + i < from.count
                        ? load_row(from.row(token + i), from.narrow, column, from.width)
                        : splat(0);
      }
      transpose(square);
      for (int64_t i = 0; i < std::min(lanes, from.width - column); ++i) {
        hn::Store(hn::Mul(square[i], splat(factor)), Tag(),
                  panel + (column + i) * query_panel_stride + token);
      }
    }
  }
}

void unpack_rows(const float* from, int64_t from_stride, TokenRows to) {
  for (int64_t row = 0; row < to.count; ++row, from += from_stride) {
    for (int64_t column = 0; column < to.width; column += lanes) {
      store_row(hn::Load(Tag(), from + column), to.row(row), to.narrow, column, to.width);
    }
  }
}

void unpack_panel(const float* panel, const float* factors, TokenRows to) {
  for (int64_t token = 0; token < to.count; token += lanes) {
    const Vector factor = hn::LoadU(Tag(), factors + token);
    for (int64_t column = 0; column < to.width; column += lanes) {
      Vector square[lanes];
      for (int64_t i = 0; i < lanes; ++i) {
        const int64_t row = std::min(column + i, to.width - 1);
        square[i] = hn::Mul(hn::Load(Tag(), panel + row * query_panel_stride + token), factor);
      }
      transpose(square);
      for (int64_t i = 0; i < std::min(lanes, to.count - token); ++i) {
        store_row(square[i], to.row(token + i), to.narrow, column, to.width);
      }
    }
  }
}

void dot_rows(TokenRows a, TokenRows b, float* products) {
  for (int64_t row = 0; row < a.count; ++row) {
    Vector sum = splat(0);
    for (int64_t column = 0; column < a.width; column += lanes) {
      sum = hn::MulAdd(load_row(a.row(row), a.narrow, column, a.width),
                       load_row(b.row(row), b.narrow, column, a.width), sum);
    }
    products[row] = hn::ReduceSum(Tag(), sum);
  }
}

void draw_kept(ScoreTile tile, pb::Random random, float rate, int64_t first, int64_t query_stride,
               float* kept) {
  const float factor = 1 / (1 - rate);
  for (int64_t key = 0; key < tile.keys; ++key, kept += query_panel_stride) {
#pragma omp simd
    for (int64_t column = 0; column < tile.columns; ++column) {
      kept[column] = random.uniform(first + key + column * query_stride) >= rate ? factor : 0;
    }
  }
}

// Applies both masks.
void hide_scores(ScoreTile tile) {
  const Tag tag;
  const auto [mask, selects, is_panel] = tile.mask;
  for (int64_t key = 0; mask != nullptr && key < tile.keys; ++key) {
    if (!is_panel && (mask[key] != 0) == selects) {
      continue;
    }
    for (int64_t column = 0; column < tile.columns; column += lanes) {
      const int64_t at = key * query_panel_stride + column;
      const Vector values = is_panel ? hn::Load(tag, mask + at) : splat(mask[key]);
      hn::Store(masked(hn::Load(tag, tile.scores + at), values, selects), tag, tile.scores + at);
    }
  }
  for (int64_t column = 0; column < tile.columns; column += lanes) {
    const int64_t seen = tile.seen + column;
    for (int64_t key = std::max<int64_t>(seen, 0); key < tile.keys; ++key) {
      float* at = tile.scores + key * query_panel_stride + column;
      const auto too_early = hn::FirstN(tag, std::min(key - seen + 1, lanes));
      hn::Store(hn::IfThenElse(too_early, hidden_scores(), hn::Load(tag, at)), tag, at);
    }
  }
}

void advance_softmax(ScoreTile tile, RunningSoftmax softmax) {
  const Tag tag;
  const int64_t end = tile.keys * query_panel_stride;
  hide_scores(tile);
  for (int64_t column = 0; column < tile.columns; column += lanes) {
    float* scores = tile.scores + column;
    const Vector before = hn::Load(tag, softmax.maxima + column);
    Vector largest = before;
    // Two keys at a time halve the chain of maxima. The middle one may be met twice.
    for (int64_t at = 0; 2 * at < end; at += query_panel_stride) {
      const Vector opposite = hn::Load(tag, scores + end - query_panel_stride - at);
      largest = hn::Max(largest, hn::Max(hn::Load(tag, scores + at), opposite));
    }
    Vector sum = splat(0);
    for (int64_t at = 0; at < end; at += query_panel_stride) {
      Vector weights = quick_exp(hn::Sub(hn::Load(tag, scores + at), largest));
      sum = hn::Add(sum, weights);
      if (tile.kept != nullptr) {
        weights = hn::Mul(weights, hn::Load(tag, tile.kept + at + column));
      }
      hn::Store(weights, tag, scores + at);
    }
    const Vector decay = quick_exp(hn::Sub(before, largest));
    hn::Store(largest, tag, softmax.maxima + column);
    hn::Store(hn::MulAdd(hn::Load(tag, softmax.sums + column), decay, sum), tag,
              softmax.sums + column);
    for (int64_t row = 0; row < softmax.width; ++row) {
      float* at = softmax.results + row * query_panel_stride + column;
      hn::Store(hn::Mul(hn::Load(tag, at), decay), tag, at);
    }
  }
}

void differentiate_softmax(ScoreTile tile, const float* log_sums, const float* means,
                           float* gradients) {
  const Tag tag;
  const int64_t end = tile.keys * query_panel_stride;
  hide_scores(tile);
  for (int64_t column = 0; column < tile.columns; column += lanes) {
    const Vector log_sum = hn::Load(tag, log_sums + column);
    const Vector mean = hn::Load(tag, means + column);
    for (int64_t at = column; at < end; at += query_panel_stride) {
      const Vector probability = quick_exp(hn::Sub(hn::Load(tag, tile.scores + at), log_sum));
      Vector weight = probability;
      Vector gradient = hn::Load(tag, gradients + at);
      if (tile.kept != nullptr) {
        weight = hn::Mul(weight, hn::Load(tag, tile.kept + at));
        gradient = hn::Mul(gradient, hn::Load(tag, tile.kept + at));
      }
      hn::Store(weight, tag, tile.scores + at);
      hn::Store(hn::Mul(probability, hn::Sub(gradient, mean)), tag, gradients + at);
    }
  }
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(pack_rows);
HWY_EXPORT(pack_panel);
HWY_EXPORT(unpack_rows);
HWY_EXPORT(unpack_panel);
HWY_EXPORT(dot_rows);
HWY_EXPORT(draw_kept);
HWY_EXPORT(advance_softmax);
HWY_EXPORT(differentiate_softmax);

void pack_rows(const TokenRows& from, float factor, float* to, int64_t to_stride) {
  HWY_DYNAMIC_DISPATCH(pack_rows)(from, factor, to, to_stride);
}

void pack_panel(const TokenRows& from, float factor, float* panel) {
  HWY_DYNAMIC_DISPATCH(pack_panel)(from, factor, panel);
}

void unpack_rows(const float* from, int64_t from_stride, const TokenRows& to) {
  HWY_DYNAMIC_DISPATCH(unpack_rows)(from, from_stride, to);
}

void unpack_panel(const float* panel, const float* factors, const TokenRows& to) {
  HWY_DYNAMIC_DISPATCH(unpack_panel)(panel, factors, to);
}

void dot_rows(const TokenRows& a, const TokenRows& b, float* products) {
  HWY_DYNAMIC_DISPATCH(dot_rows)(a, b, products);
}

void draw_kept(const ScoreTile& tile, pb::Random random, float rate, int64_t first,
               int64_t query_stride, float* kept) {
  HWY_DYNAMIC_DISPATCH(draw_kept)(tile, random, rate, first, query_stride, kept);
}

void advance_softmax(const ScoreTile& tile, const RunningSoftmax& softmax) {
  HWY_DYNAMIC_DISPATCH(advance_softmax)(tile, softmax);
}

void differentiate_softmax(const ScoreTile& tile, const float* log_sums, const float* means,
                           float* gradients) {
  HWY_DYNAMIC_DISPATCH(differentiate_softmax)(tile, log_sums, means, gradients);
}

}  // namespace cpu
#endif

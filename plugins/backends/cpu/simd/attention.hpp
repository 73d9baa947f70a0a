// The vector work of attention, other than its matrix products.
//
// A panel holds up to 64 queries, one in each column, so that a softmax runs down the columns and
// no step of it crosses lanes. Its rows start on cache lines, and are read and written in whole
// lines.
#pragma once

#include <plugbench/random.hpp>

#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {

constexpr int64_t panel_queries = 64;
constexpr int64_t query_panel_stride = odd_lines(panel_queries);
// What attend_chunk takes at once. The keys and values stay in the first-level cache.
constexpr int64_t chunk_keys = 64;
constexpr int64_t chunk_queries = 4;

// Some tokens of one head, in fp32 or bf16.
struct TokenRows {
  std::byte* first;
  int64_t stride_bytes;
  int64_t count;
  int64_t width;
  bool narrow;

  [[nodiscard]] std::byte* row(int64_t index) const { return first + index * stride_bytes; }
};

// These two multiply by `factor`, and pad each row of the target with zeros to a whole line.
void pack_rows(const TokenRows& from, float factor, float* to, int64_t to_stride);
void pack_panel(const TokenRows& from, float factor, float* panel);

void unpack_rows(const float* from, int64_t from_stride, const TokenRows& to);
// With a factor for each column.
void unpack_panel(const float* panel, const float* factors, const TokenRows& to);

// The dot product of each row of `a` with that of `b`.
void dot_rows(const TokenRows& a, const TokenRows& b, float* products);

// A piece of the mask, as floats.
struct MaskValues {
  const float* values = nullptr;
  bool selects = false;   // 0 hides a score; otherwise the values are added
  bool is_panel = false;  // otherwise there is one value for each key
};

// A panel with a row for each key.
struct ScoreTile {
  float* scores;
  int64_t keys;
  int64_t columns;  // a multiple of line_floats
  int64_t seen;     // column c sees the keys below seen + c
  MaskValues mask;
  const float* kept;  // dropout's factors, as a panel, or null
};

// Dropout's factors for a tile, whose first score has the index `first`.
void draw_kept(const ScoreTile& tile, pb::Random random, float rate, int64_t first,
               int64_t query_stride, float* kept);

// A softmax so far. `results` is the sum of the values, each times exp(its score - maximum).
struct RunningSoftmax {
  float* maxima;
  float* sums;
  float* results;
  int64_t width;
};

// Turns the scores into the weights of their values, and rescales the rest to the new maxima.
void advance_softmax(const ScoreTile& tile, const RunningSoftmax& softmax);
// Turns the scores into the weights of their values, and the gradients of those weights into the
// scores' gradients. `means` has each query's dy . y.
void differentiate_softmax(const ScoreTile& tile, const float* log_sums, const float* means,
                           float* gradients);

// One query, which is scaled and padded. The results of its softmax are one padded row.
struct LoneQuery {
  const float* scaled;
  MaskValues mask;
  RunningSoftmax softmax;
};

// Advances the softmax of up to chunk_queries queries by up to chunk_keys keys.
void attend_chunk(std::span<const LoneQuery> queries, const TokenRows& keys,
                  const TokenRows& values);

}  // namespace cpu

// How attention's kernels find their operands, and cut their work into panels, tiles and tasks.
#pragma once

#include "plugins/backends/cpu/block_copy.hpp"
#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/simd/attention.hpp"

namespace cpu {

constexpr int64_t tile_keys = 128;

// A tensor of [batch, heads, tokens, width]. Its heads are numbered through the whole batch.
class Heads {
 public:
  explicit Heads(const Tensor& tensor)
      : tensor_(tensor), strides_(tensor.strides()), element_bytes_(pb::size_of(tensor.type)) {}

  [[nodiscard]] TokenRows rows(const Frame& frame, int64_t head, int64_t first,
                               int64_t count) const {
    const int64_t heads = tensor_.shape[1];
    const int64_t offset =
        head / heads * strides_[0] + head % heads * strides_[1] + first * strides_[2];
    return {frame.at<std::byte>(tensor_) + offset * element_bytes_, strides_[2] * element_bytes_,
            count, tensor_.shape[3], tensor_.type == pb::bfloat16};
  }
  [[nodiscard]] int64_t element_bytes() const { return element_bytes_; }
  [[nodiscard]] const pb::Shape& strides() const { return strides_; }

 private:
  Tensor tensor_;
  pb::Shape strides_;
  int64_t element_bytes_;
};

// Neighbouring queries of one head.
struct Queries {
  int64_t head;
  int64_t first;
  int64_t count;

  [[nodiscard]] int64_t columns() const { return round_up(count, line_floats); }
};

struct AttentionProblem {
  explicit AttentionProblem(const engine::Attention& attention);

  [[nodiscard]] int64_t key_count(const Frame& frame) const;
  // Of those that exist. It is negative for a query that comes well before the first.
  [[nodiscard]] int64_t keys_seen(int64_t query, int64_t existing) const {
    return op.causal ? existing - (queries - 1 - query) : existing;
  }
  // Fills the buffer, which is a panel unless all the queries have the same values.
  MaskValues read_mask(const Frame& frame, const Queries& of, int64_t first_key, int64_t count,
                       float* buffer) const;

  engine::Attention op;
  Heads q, k, v, y, mask;
  int64_t key_heads;  // in the whole batch
  int64_t group;      // the query heads of each
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;
  BlockCopy copy_mask = nullptr;
};

// Hands out floats in whole cache lines. With no memory, it only counts them.
class FloatArena {
 public:
  explicit FloatArena(float* memory = nullptr) : memory_(memory) {}

  float* take(int64_t count) {
    const int64_t first = std::exchange(taken_, taken_ + round_up(count, line_floats));
    return memory_ != nullptr ? memory_ + first : nullptr;
  }
  float* take_panel(int64_t rows) { return take(rows * query_panel_stride); }
  [[nodiscard]] int64_t taken() const { return taken_; }

 private:
  float* memory_;
  int64_t taken_ = 0;
};

template <class Pass>
int64_t floats_taken_by(const AttentionProblem& problem) {
  FloatArena counter;
  const Pass pass(problem, counter);
  return counter.taken();
}

// The panels of all heads in one order, by key head first, and cut into runs of about equal work.
class PanelSchedule {
 public:
  PanelSchedule(const AttentionProblem& problem, int64_t threads, int64_t tasks_for_a_thread);

  [[nodiscard]] int64_t tasks() const { return std::ssize(starts_) - 1; }
  // Also for the task after the last.
  [[nodiscard]] int64_t first_panel(int64_t task) const { return starts_[task]; }
  [[nodiscard]] int64_t panels_of_key_head() const { return panels_of_key_head_; }
  [[nodiscard]] Queries queries_of(int64_t panel) const;
  // The scores that are computed, of which a causal mask leaves about half.
  [[nodiscard]] double scores() const { return scores_; }

 private:
  int64_t group_;
  int64_t queries_;
  int64_t in_panel_ = panel_queries;
  int64_t panels_of_key_head_ = 0;
  double scores_ = 0;
  std::vector<int64_t> starts_;
};

// The scores of some keys, for the queries of a panel from the column `skipped` on.
struct Tile {
  int64_t first_key;
  int64_t keys;
  int64_t skipped;
  int64_t seen;  // as in ScoreTile
};

// Calls body(tile) for those of up to tile_keys keys from `first` that some query sees. Along the
// causal diagonal the tiles are short, so that they can leave out more columns.
template <class Body>
void for_each_tile(const AttentionProblem& problem, const Queries& queries, int64_t existing,
                   int64_t first, const Body& body) {
  constexpr int64_t diagonal_keys = 32;
  const int64_t seen_by_all = problem.keys_seen(queries.first, existing);
  const int64_t end =
      std::min(first + tile_keys, problem.keys_seen(queries.first + queries.count - 1, existing));
  while (first < end) {
    const int64_t next =
        std::min(end, std::max(first, seen_by_all / diagonal_keys * diagonal_keys) + diagonal_keys);
    const int64_t skipped =
        std::max<int64_t>(first + 1 - seen_by_all, 0) / line_floats * line_floats;
    body(Tile{first, next - first, skipped, seen_by_all + skipped - first});
    first = next;
  }
}

// One thread's tile of scores, with its piece of the mask and of dropout.
class TileScores {
 public:
  TileScores(const AttentionProblem& problem, FloatArena& arena)
      : problem_(problem),
        scores_(arena.take_panel(tile_keys)),
        mask_(arena.take_panel(problem.op.mask ? tile_keys : 0)),
        kept_(arena.take_panel(problem.op.dropout.rate > 0 ? tile_keys : 0)) {}

  // From the tile's keys and the whole panel of scaled queries.
  [[nodiscard]] ScoreTile compute(const Frame& frame, const Queries& queries, const Tile& tile,
                                  Left keys, const float* panel,
                                  std::span<const Upcoming> upcoming = {}) const;

 private:
  const AttentionProblem& problem_;
  float* scores_;
  float* mask_;
  float* kept_;
};

// For a few queries, with neither dropout nor log_sums.
Kernel decoding_attention(const engine::Attention& op, int32_t threads);

}  // namespace cpu

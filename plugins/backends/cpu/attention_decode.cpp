// Attention of a few queries, which is bound by reading the keys and values. A task takes a range
// of one key head's keys, a chunk at a time, and all queries that share them use each chunk while
// it is in cache. The softmaxes of a head's ranges are then joined.
#include <cmath>
#include <numeric>

#include "plugins/backends/cpu/attention_tiles.hpp"

namespace cpu {
namespace {

class DecodingAttention {
 public:
  DecodingAttention(const engine::Attention& op, int32_t threads)
      : problem_(op),
        rows_(problem_.group * problem_.queries),
        query_floats_(round_up(problem_.width, line_floats)),
        state_floats_(line_floats + query_floats_ + round_up(problem_.value_width, line_floats)) {
    // Each thread then has as many ranges as any other, unless there are heads to spare.
    const int64_t heads = problem_.key_heads;
    if (heads < tasks_for_each_thread * threads) {
      most_ranges_ = std::min(threads / std::gcd<int64_t>(heads, threads),
                              divide_up(tasks_for_each_thread * threads, heads));
    }
  }

  void operator()(const Frame& frame) const {
    const int64_t existing = problem_.key_count(frame);
    const int64_t ranges = std::clamp<int64_t>(existing / least_range_keys, 1, most_ranges_);
    const int64_t tasks = problem_.key_heads * ranges;
    const int64_t task_reads = existing / ranges * (problem_.width + problem_.value_width);
    // Where there is little to read, one thread takes it all.
    const int64_t together = tasks * task_reads < grain ? tasks : 1;
    pb::parallel_ranges(frame.context, tasks, together, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t range = task % ranges;
        attend(frame, task / ranges, range, existing, range * existing / ranges,
               (range + 1) * existing / ranges);
      }
    });
    pb::parallel_ranges(frame.context, problem_.key_heads * rows_,
                        divide_up(grain, ranges * problem_.value_width),
                        [&](int64_t begin, int64_t end) {
                          for (int64_t row = begin; row < end; ++row) {
                            join(frame, row / rows_, row % rows_, ranges);
                          }
                        });
  }

  [[nodiscard]] uint64_t workspace_bytes() const {
    return bytes_of(problem_.key_heads * most_ranges_ * rows_ * state_floats_);
  }

 private:
  static constexpr int64_t least_range_keys = 48;

  struct State {
    float* query;
    RunningSoftmax softmax;
  };

  [[nodiscard]] State state_of(const Frame& frame, int64_t key_head, int64_t range,
                               int64_t row) const {
    float* first = frame.workspace<float>() +
                   ((key_head * most_ranges_ + range) * rows_ + row) * state_floats_;
    float* query = first + line_floats;
    return {query, {first, first + 1, query + query_floats_, problem_.value_width}};
  }

  [[nodiscard]] Queries query_of(int64_t key_head, int64_t row) const {
    return {key_head * problem_.group + row % problem_.group, row / problem_.group, 1};
  }

  void attend(const Frame& frame, int64_t key_head, int64_t range, int64_t existing, int64_t begin,
              int64_t end) const {
    for (int64_t row = 0; row < rows_; ++row) {
      const auto [query, softmax] = state_of(frame, key_head, range, row);
      const Queries own = query_of(key_head, row);
      pack_rows(problem_.q.rows(frame, own.head, own.first, 1),
                static_cast<float>(problem_.op.scale), query, 0);
      *softmax.maxima = std::numeric_limits<float>::lowest();
      *softmax.sums = 0;
      std::fill_n(softmax.results, round_up(softmax.width, line_floats), 0.0F);
    }
    std::array<LoneQuery, chunk_queries> together{};
    std::array<std::array<float, chunk_keys>, chunk_queries> masks{};
    for (int64_t first = begin; first < end; first += chunk_keys) {
      // The heads of one query see the same keys.
      for (int64_t row = 0, sharing = 0; row < rows_; row += sharing) {
        sharing = std::min(chunk_queries, problem_.group - row % problem_.group);
        const int64_t seen = problem_.keys_seen(row / problem_.group, existing);
        const int64_t count = std::min({first + chunk_keys, end, seen}) - first;
        if (count <= 0) {
          continue;
        }
        for (int64_t i = 0; i < sharing; ++i) {
          const auto [query, softmax] = state_of(frame, key_head, range, row + i);
          const Queries own = query_of(key_head, row + i);
          together[i] = {query, problem_.read_mask(frame, own, first, count, masks[i].data()),
                         softmax};
        }
        attend_chunk(std::span(together).first(sharing),
                     problem_.k.rows(frame, key_head, first, count),
                     problem_.v.rows(frame, key_head, first, count));
      }
    }
  }

  void join(const Frame& frame, int64_t key_head, int64_t row, int64_t ranges) const {
    const RunningSoftmax total = state_of(frame, key_head, 0, row).softmax;
    for (int64_t range = 1; range < ranges; ++range) {
      const RunningSoftmax part = state_of(frame, key_head, range, row).softmax;
      const float largest = std::max(*total.maxima, *part.maxima);
      const float own = std::exp(*total.maxima - largest);
      const float other = std::exp(*part.maxima - largest);
      *total.maxima = largest;
      *total.sums = own * *total.sums + other * *part.sums;
      for (int64_t i = 0; i < total.width; ++i) {
        total.results[i] = own * total.results[i] + other * part.results[i];
      }
    }
    const float inverse = *total.sums == 0 ? 0 : 1 / *total.sums;
    for (int64_t i = 0; i < total.width; ++i) {
      total.results[i] *= inverse;
    }
    const Queries query = query_of(key_head, row);
    unpack_rows(total.results, 0, problem_.y.rows(frame, query.head, query.first, 1));
  }

  AttentionProblem problem_;
  int64_t rows_;  // the queries of a key head
  int64_t query_floats_;
  int64_t state_floats_;
  int64_t most_ranges_ = 1;
};

}  // namespace

Kernel decoding_attention(const engine::Attention& op, int32_t threads) {
  const DecodingAttention kernel(op, threads);
  return {"decoding attention", kernel, kernel.workspace_bytes()};
}

}  // namespace cpu

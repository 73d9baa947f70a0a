// Attention with an online softmax. Queries, scores and results are all held transposed, as panels
// with a query in each column, so the two products are keys x queries and values^T x weights, and
// need no padding of either width. A few panels share each tile of keys and values, and the
// workspace does not depend on the number of tokens.
#include <cmath>

#include "plugins/backends/cpu/attention_tiles.hpp"

namespace cpu {
namespace {

// Up to here a panel would be mostly padding.
constexpr int64_t most_decoded_queries = 8;

// The rows that a thread reads and writes next. A head's are short and far apart, so the hardware
// does not fetch them ahead; the products of the panels before them do, in equal parts.
class UpcomingRows {
 public:
  void restart() { count_ = taken_ = 0; }
  void add(const TokenRows& rows) {
    constexpr int64_t piece_rows = 64;
    constexpr int64_t line_bytes = line_floats * sizeof(float);
    const int64_t row_bytes = rows.width * pb::size_of(rows.narrow ? pb::bfloat16 : pb::float32);
    for (int64_t row = 0; row < rows.count; row += piece_rows) {
      for (int64_t at = 0; at < row_bytes && count_ < pieces_.size(); at += line_bytes) {
        pieces_[count_++] = {reinterpret_cast<const float*>(rows.row(row) + at),
                             std::min(piece_rows, rows.count - row), rows.stride_bytes};
      }
    }
  }
  void share_among(int64_t products) { part_ = divide_up(static_cast<int64_t>(count_), products); }
  std::span<const Upcoming> take() {
    const size_t first = std::exchange(taken_, std::min(taken_ + part_, count_));
    return {pieces_.data() + first, taken_ - first};
  }

 private:
  std::array<Upcoming, 128> pieces_;
  size_t count_ = 0;
  size_t taken_ = 0;
  size_t part_ = 0;
};

// One thread's memory, and what it does with it.
class AttentionPass {
 public:
  static constexpr int64_t most_panels = 8;

  AttentionPass(const AttentionProblem& problem, FloatArena& arena)
      : problem_(problem),
        scores_(problem, arena),
        key_stride_(odd_lines(problem.width)),
        value_stride_(odd_lines(problem.value_width)),
        keys_(arena.take(tile_keys * key_stride_)),
        values_(arena.take(tile_keys * value_stride_)) {
    for (Panel& panel : panels_) {
      panel.scaled = arena.take_panel(problem.width);
      panel.softmax = {arena.take(panel_queries), arena.take(panel_queries),
                       arena.take_panel(problem.value_width), problem.value_width};
    }
  }

  // After the last of the panels that can run together with this one.
  static int64_t end_of_run(const PanelSchedule& schedule, int64_t first_panel) {
    return std::min(first_panel + most_panels,
                    round_up(first_panel + 1, schedule.panels_of_key_head()));
  }

  // For panels of one key head.
  void run(const Frame& frame, const PanelSchedule& schedule, int64_t first_panel, int64_t count,
           int64_t existing) {
    const std::span panels(panels_.data(), count);
    for (Panel& panel : panels) {
      panel.queries = schedule.queries_of(first_panel++);
      begin(frame, panel, existing);
    }
    const Queries& last = panels.back().queries;
    const int64_t key_head = last.head / problem_.group;
    const int64_t end = problem_.keys_seen(last.first + last.count - 1, existing);
    look_ahead(frame, schedule, first_panel, existing);
    upcoming_.share_among(2 * count * std::max<int64_t>(divide_up(end, tile_keys), 1));
    for (int64_t first = 0; first < end; first += tile_keys) {
      const int64_t keys = std::min(tile_keys, end - first);
      const Left rows = as_floats(problem_.k.rows(frame, key_head, first, keys));
      pack_rows(problem_.v.rows(frame, key_head, first, keys), 1, values_, value_stride_);
      for (const Panel& panel : panels) {
        for_each_tile(problem_, panel.queries, existing, first, [&](const Tile& tile) {
          advance(frame, panel, tile, rows, tile.first_key - first);
        });
      }
    }
    for (const Panel& panel : panels) {
      finish(frame, panel);
    }
  }

 private:
  struct Panel {
    Queries queries;
    float* scaled;
    RunningSoftmax softmax;
  };

  // A product reads only a few keys at a time, so their stride does no harm.
  [[nodiscard]] Left as_floats(const TokenRows& keys) const {
    if (!keys.narrow) {
      return {reinterpret_cast<const float*>(keys.first), problem_.k.strides()[2], 1};
    }
    pack_rows(keys, 1, keys_, key_stride_);
    return {keys_, key_stride_, 1};
  }

  void look_ahead(const Frame& frame, const PanelSchedule& schedule, int64_t next,
                  int64_t existing) {
    upcoming_.restart();
    const int64_t key_head = next / schedule.panels_of_key_head();
    if (key_head == problem_.key_heads) {
      return;
    }
    const int64_t keys = std::min(existing, 2 * tile_keys);
    upcoming_.add(problem_.k.rows(frame, key_head, 0, keys));
    upcoming_.add(problem_.v.rows(frame, key_head, 0, keys));
    for (const int64_t end = end_of_run(schedule, next); next < end; ++next) {
      const auto [head, first, count] = schedule.queries_of(next);
      upcoming_.add(problem_.q.rows(frame, head, first, count));
      upcoming_.add(problem_.y.rows(frame, head, first, count));
    }
  }

  void begin(const Frame& frame, const Panel& panel, int64_t existing) const {
    const auto [head, first, count] = panel.queries;
    pack_panel(problem_.q.rows(frame, head, first, count), static_cast<float>(problem_.op.scale),
               panel.scaled);
    // A maximum that is finite gives hidden scores a weight of 0, and not NaN.
    std::fill_n(panel.softmax.maxima, panel_queries, std::numeric_limits<float>::lowest());
    std::fill_n(panel.softmax.sums, panel_queries, 0.0F);
    // The first tile overwrites the results, unless it leaves some out.
    if (problem_.keys_seen(first, existing) <= 0) {
      std::fill_n(panel.softmax.results, problem_.value_width * query_panel_stride, 0.0F);
    }
  }

  void advance(const Frame& frame, const Panel& panel, const Tile& tile, Left keys, int64_t row) {
    const ScoreTile weights = scores_.compute(
        frame, panel.queries, tile, {keys.values + row * keys.row_stride, keys.row_stride, 1},
        panel.scaled, upcoming_.take());
    const auto [maxima, sums, results, width] = panel.softmax;
    const bool continues = tile.first_key > 0;
    advance_softmax(weights, {maxima + tile.skipped, sums + tile.skipped, results + tile.skipped,
                              continues ? width : 0});
    multiply(width, weights.columns, tile.keys, {values_ + row * value_stride_, 1, value_stride_},
             {weights.scores, query_panel_stride},
             {results + tile.skipped, query_panel_stride, continues}, upcoming_.take());
  }

  void finish(const Frame& frame, const Panel& panel) const {
    const auto [head, first, count] = panel.queries;
    const auto [maxima, sums, results, width] = panel.softmax;
    if (auto* log_sums = frame.at<float>(problem_.op.log_sums)) {
      log_sums += head * problem_.queries + first;
      for (int64_t i = 0; i < count; ++i) {
        log_sums[i] = sums[i] == 0 ? 0 : maxima[i] + std::log(sums[i]);
      }
    }
    for (int64_t i = 0; i < panel_queries; ++i) {
      sums[i] = sums[i] == 0 ? 0 : 1 / sums[i];
    }
    unpack_panel(results, sums, problem_.y.rows(frame, head, first, count));
  }

  const AttentionProblem& problem_;
  TileScores scores_;
  UpcomingRows upcoming_;
  int64_t key_stride_;
  int64_t value_stride_;
  float* keys_;
  float* values_;
  std::array<Panel, most_panels> panels_{};
};

}  // namespace

Kernel make_kernel(const engine::Attention& op, int32_t threads) {
  if (op.q.shape[2] <= most_decoded_queries && op.dropout.rate == 0 && !op.log_sums) {
    return decoding_attention(op, threads);
  }
  const AttentionProblem problem(op);
  const PanelSchedule schedule(problem, threads, tasks_for_each_thread);
  const int64_t own_floats = floats_taken_by<AttentionPass>(problem);
  const auto run = [problem, schedule, own_floats](const Frame& frame) {
    const int64_t existing = problem.key_count(frame);
    pb::parallel_for(frame.context, schedule.tasks(), [&](int64_t task, int32_t thread) {
      FloatArena arena(frame.workspace<float>() + thread * own_floats);
      AttentionPass pass(problem, arena);
      const int64_t end = schedule.first_panel(task + 1);
      for (int64_t first = schedule.first_panel(task), next = 0; first < end; first = next) {
        next = std::min(end, AttentionPass::end_of_run(schedule, first));
        pass.run(frame, schedule, first, next - first, existing);
      }
    });
  };
  return {.implementation = "tiled attention",
          .run = run,
          .workspace_bytes = bytes_of(threads * own_floats),
          .executed_flops =
              2 * schedule.scores() * static_cast<double>(problem.width + problem.value_width)};
}

}  // namespace cpu

// Attention's backward pass, which computes each tile of scores again, and from it all three
// gradients. Each thread has one run of panels, and holds a key head's keys, values and their
// gradients in fp32 while its panels pass over them. Where a key head is shared between threads,
// their sums are added afterwards, in a fixed order.
#include "plugins/backends/cpu/attention_tiles.hpp"

namespace cpu {
namespace {

// Rows that hold a key, or its gradient, and then its value.
struct KeyRows {
  explicit KeyRows(const AttentionProblem& problem)
      : value_column(round_up(problem.width, line_floats)),
        stride(odd_lines(value_column + problem.value_width)),
        floats(problem.keys * stride) {}

  int64_t value_column;
  int64_t stride;
  int64_t floats;
};

struct AttentionGradients {
  Heads dy, dq, dk, dv;
};

// One thread's memory, and what it does with it.
class AttentionGradientPass {
 public:
  AttentionGradientPass(const AttentionProblem& problem, FloatArena& arena)
      : problem_(problem),
        rows_(problem),
        scores_(problem, arena),
        score_gradients_(arena.take_panel(tile_keys)),
        q_panel_(arena.take_panel(problem.width)),
        dy_panel_(arena.take_panel(problem.value_width)),
        dq_panel_(arena.take_panel(problem.width)),
        q_and_dy_(arena.take(panel_queries * rows_.stride)),
        log_sums_(arena.take(panel_queries)),
        means_(arena.take(panel_queries)),
        scales_(arena.take(panel_queries)),
        k_and_v_(arena.take(rows_.floats)) {}

  // For panels of one key head. It stores their dq, and puts their share of dk and dv in `sums`.
  void run(const Frame& frame, const AttentionGradients& gradients, const PanelSchedule& schedule,
           int64_t first_panel, int64_t end_panel, float* sums) const {
    const int64_t key_head = first_panel / schedule.panels_of_key_head();
    const int64_t keys = problem_.keys;
    pack_rows(problem_.k.rows(frame, key_head, 0, keys), 1, k_and_v_, rows_.stride);
    pack_rows(problem_.v.rows(frame, key_head, 0, keys), 1, k_and_v_ + rows_.value_column,
              rows_.stride);
    std::fill_n(sums, rows_.floats, 0.0F);
    std::fill_n(scales_, panel_queries, static_cast<float>(problem_.op.scale));
    for (int64_t panel = first_panel; panel < end_panel; ++panel) {
      const Queries queries = schedule.queries_of(panel);
      begin(frame, queries, gradients.dy.rows(frame, queries.head, queries.first, queries.count));
      for (int64_t first = 0; first < keys; first += tile_keys) {
        for_each_tile(problem_, queries, keys, first,
                      [&](const Tile& tile) { advance(frame, queries, tile, sums); });
      }
      unpack_panel(dq_panel_, scales_,
                   gradients.dq.rows(frame, queries.head, queries.first, queries.count));
    }
  }

 private:
  void begin(const Frame& frame, const Queries& queries, const TokenRows& dy) const {
    const auto [head, first, count] = queries;
    const auto scale = static_cast<float>(problem_.op.scale);
    const TokenRows q = problem_.q.rows(frame, head, first, count);
    pack_rows(q, scale, q_and_dy_, rows_.stride);
    pack_panel(q, scale, q_panel_);
    pack_rows(dy, 1, q_and_dy_ + rows_.value_column, rows_.stride);
    pack_panel(dy, 1, dy_panel_);
    dot_rows(dy, problem_.y.rows(frame, head, first, count), means_);
    std::copy_n(frame.at<float>(problem_.op.log_sums) + head * problem_.queries + first, count,
                log_sums_);
    std::fill_n(dq_panel_, problem_.width * query_panel_stride, 0.0F);
  }

  // The columns past the last query hold anything, and reach no sum over the queries.
  void advance(const Frame& frame, const Queries& queries, const Tile& tile, float* sums) const {
    const auto [value_column, stride, floats] = rows_;
    const int64_t skipped = tile.skipped;
    const float* keys = k_and_v_ + tile.first_key * stride;
    const ScoreTile weights = scores_.compute(frame, queries, tile, {keys, stride, 1}, q_panel_);
    multiply(tile.keys, weights.columns, problem_.value_width, {keys + value_column, stride, 1},
             {dy_panel_ + skipped, query_panel_stride}, {score_gradients_, query_panel_stride});
    differentiate_softmax(weights, log_sums_ + skipped, means_ + skipped, score_gradients_);

    const auto add_to_sums = [&](const float* panel, int64_t column, int64_t width) {
      multiply(tile.keys, round_up(width, line_floats), queries.count - skipped,
               {panel, query_panel_stride, 1}, {q_and_dy_ + skipped * stride + column, stride},
               {sums + tile.first_key * stride + column, stride, true});
    };
    add_to_sums(weights.scores, value_column, problem_.value_width);
    add_to_sums(score_gradients_, 0, problem_.width);
    multiply(problem_.width, weights.columns, tile.keys, {keys, 1, stride},
             {score_gradients_, query_panel_stride},
             {dq_panel_ + skipped, query_panel_stride, true});
  }

  const AttentionProblem& problem_;
  KeyRows rows_;
  TileScores scores_;
  float* score_gradients_;
  float* q_panel_;
  float* dy_panel_;
  float* dq_panel_;
  float* q_and_dy_;
  float* log_sums_;
  float* means_;
  float* scales_;
  float* k_and_v_;
};

// The workspace has each task's pass, and then sums for it: those of a key head that an earlier
// task began, if there is one, and those of each key head that it begins.
class AttentionGradientKernel {
 public:
  AttentionGradientKernel(const engine::AttentionBackward& op, int32_t threads)
      : problem_(op.forward),
        gradients_{Heads(op.dy), Heads(op.dq), Heads(op.dk), Heads(op.dv)},
        rows_(problem_),
        schedule_(problem_, threads, 1),
        panels_(schedule_.panels_of_key_head()),
        pass_floats_(floats_taken_by<AttentionGradientPass>(problem_)),
        offsets_{0} {
    for (int64_t task = 0; task < schedule_.tasks(); ++task) {
      const int64_t first = schedule_.first_panel(task);
      const int64_t end = schedule_.first_panel(task + 1);
      const bool continues = first % panels_ != 0;
      const bool begins = round_up(first, panels_) < end;
      offsets_.push_back(offsets_.back() + pass_floats_ +
                         (continues && begins ? 2 : 1) * rows_.floats);
      if (begins && end % panels_ != 0) {
        unfinished_.push_back(task);
      }
    }
  }

  void operator()(const Frame& frame) const {
    pb::parallel_for(frame.context, schedule_.tasks(),
                     [&](int64_t task, int32_t /*thread*/) { run(frame, task); });
    const int64_t tiles = divide_up(problem_.keys, tile_keys);
    pb::parallel_for(frame.context, std::ssize(unfinished_) * tiles,
                     [&](int64_t piece, int32_t /*thread*/) {
                       finish(frame, unfinished_[piece / tiles], piece % tiles * tile_keys);
                     });
  }

  [[nodiscard]] uint64_t workspace_bytes() const { return bytes_of(offsets_.back()); }
  [[nodiscard]] double executed_flops() const {
    return 2 * schedule_.scores() *
           static_cast<double>(3 * problem_.width + 2 * problem_.value_width);
  }

 private:
  [[nodiscard]] float* continued_sums(const Frame& frame, int64_t task) const {
    return frame.workspace<float>() + offsets_[task] + pass_floats_;
  }
  [[nodiscard]] float* begun_sums(const Frame& frame, int64_t task) const {
    return frame.workspace<float>() + offsets_[task + 1] - rows_.floats;
  }

  void run(const Frame& frame, int64_t task) const {
    FloatArena arena(frame.workspace<float>() + offsets_[task]);
    const AttentionGradientPass pass(problem_, arena);
    const int64_t end = schedule_.first_panel(task + 1);
    for (int64_t first = schedule_.first_panel(task), next = 0; first < end; first = next) {
      next = std::min(end, round_up(first + 1, panels_));
      float* sums = first % panels_ == 0 ? begun_sums(frame, task) : continued_sums(frame, task);
      pass.run(frame, gradients_, schedule_, first, next, sums);
      if (next - first == panels_) {
        store(frame, sums, first / panels_, 0, problem_.keys);
      }
    }
  }

  // One tile of the last key head that the task began.
  void finish(const Frame& frame, int64_t task, int64_t first_key) const {
    const int64_t key_head = schedule_.first_panel(task + 1) / panels_;
    const int64_t keys = std::min(tile_keys, problem_.keys - first_key);
    float* total = begun_sums(frame, task) + first_key * rows_.stride;
    while (schedule_.first_panel(++task) / panels_ == key_head) {
      const float* part = continued_sums(frame, task) + first_key * rows_.stride;
      std::transform(total, total + keys * rows_.stride, part, total, std::plus<>());
    }
    store(frame, total, key_head, first_key, keys);
  }

  void store(const Frame& frame, const float* sums, int64_t key_head, int64_t first_key,
             int64_t keys) const {
    unpack_rows(sums, rows_.stride, gradients_.dk.rows(frame, key_head, first_key, keys));
    unpack_rows(sums + rows_.value_column, rows_.stride,
                gradients_.dv.rows(frame, key_head, first_key, keys));
  }

  AttentionProblem problem_;
  AttentionGradients gradients_;
  KeyRows rows_;
  PanelSchedule schedule_;
  int64_t panels_;  // of a key head
  int64_t pass_floats_;
  std::vector<int64_t> offsets_;
  std::vector<int64_t> unfinished_;  // the tasks that begin a key head and do not end it
};

}  // namespace

Kernel make_kernel(const engine::AttentionBackward& op, int32_t threads) {
  const AttentionGradientKernel kernel(op, threads);
  return {.implementation = "tiled attention gradient",
          .run = kernel,
          .workspace_bytes = kernel.workspace_bytes(),
          .executed_flops = kernel.executed_flops()};
}

}  // namespace cpu

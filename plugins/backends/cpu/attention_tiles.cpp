#include "plugins/backends/cpu/attention_tiles.hpp"

namespace cpu {

AttentionProblem::AttentionProblem(const engine::Attention& attention)
    : op(attention),
      q(op.q),
      k(op.k),
      v(op.v),
      y(op.y),
      mask(op.mask),
      key_heads(op.k.shape[0] * op.k.shape[1]),
      group(op.q.shape[1] / op.k.shape[1]),
      queries(op.q.shape[2]),
      keys(op.k.shape[2]),
      width(op.k.shape[3]),
      value_width(op.v.shape[3]),
      copy_mask(op.mask ? block_copy(op.mask.type, pb::float32) : nullptr) {}

int64_t AttentionProblem::key_count(const Frame& frame) const {
  const int64_t count = op.key_count ? *frame.at<int64_t>(op.key_count) : keys;
  if (count < 1 || count > keys) {
    throw pb::Error("attention was told of " + std::to_string(count) + " keys, in a cache of " +
                    std::to_string(keys));
  }
  return count;
}

MaskValues AttentionProblem::read_mask(const Frame& frame, const Queries& of, int64_t first_key,
                                       int64_t count, float* buffer) const {
  if (!op.mask) {
    return {};
  }
  const int64_t query_stride = mask.strides()[2];
  const int64_t key_stride = mask.strides()[3];
  const std::byte* from =
      mask.rows(frame, of.head, of.first, 1).first + first_key * key_stride * mask.element_bytes();
  const bool is_panel = of.count > 1 && query_stride != 0;
  if (is_panel) {
    copy_mask(from, {key_stride, query_stride}, buffer, {query_panel_stride, 1}, count, of.count,
              1);
  } else {
    copy_mask(from, {0, key_stride}, buffer, {0, 1}, 1, count, 1);
  }
  return {buffer, op.mask.type == pb::uint8, is_panel};
}

PanelSchedule::PanelSchedule(const AttentionProblem& problem, int64_t threads,
                             int64_t tasks_for_a_thread)
    : group_(problem.group), queries_(problem.queries), starts_{0} {
  // Narrower panels multiply more slowly, but few wide ones would leave threads idle.
  while (in_panel_ > line_floats &&
         problem.key_heads * group_ * divide_up(queries_, in_panel_) < 3 * (threads - 1)) {
    in_panel_ /= 2;
  }
  panels_of_key_head_ = group_ * divide_up(queries_, in_panel_);

  // Packing a panel takes about as long as this many keys.
  constexpr int64_t packing_keys = 16;
  std::vector<int64_t> costs;
  int64_t total = 0;
  for (int64_t panel = 0; panel < panels_of_key_head_; ++panel) {
    const Queries each = queries_of(panel);
    int64_t& cost = costs.emplace_back(packing_keys * each.columns());
    for (int64_t first = 0; first < problem.keys; first += tile_keys) {
      for_each_tile(problem, each, problem.keys, first, [&](const Tile& tile) {
        cost += tile.keys * (each.columns() - tile.skipped);
        scores_ += static_cast<double>(problem.key_heads * tile.keys * (each.count - tile.skipped));
      });
    }
    total += problem.key_heads * cost;
  }

  // A panel goes to the task in whose share of the work its middle lies.
  constexpr int64_t least_task_macs = 1 << 16;
  const int64_t least_cost = divide_up(least_task_macs, problem.width + problem.value_width);
  const int64_t share = std::max(divide_up(total, threads * tasks_for_a_thread), least_cost);
  const int64_t panels = problem.key_heads * panels_of_key_head_;
  for (int64_t panel = 0, done = 0, task = 0; panel < panels; ++panel) {
    const int64_t cost = costs[panel % panels_of_key_head_];
    const int64_t owner = (done + cost / 2) / share;
    if (std::exchange(task, owner) != owner && panel > 0) {
      starts_.push_back(panel);
    }
    done += cost;
  }
  starts_.push_back(panels);
}

Queries PanelSchedule::queries_of(int64_t panel) const {
  const int64_t first = panel % panels_of_key_head_ / group_ * in_panel_;
  return {panel / panels_of_key_head_ * group_ + panel % group_, first,
          std::min(in_panel_, queries_ - first)};
}

ScoreTile TileScores::compute(const Frame& frame, const Queries& queries, const Tile& tile,
                              Left keys, const float* panel,
                              std::span<const Upcoming> upcoming) const {
  const Queries rest{queries.head, queries.first + tile.skipped, queries.count - tile.skipped};
  multiply(tile.keys, rest.columns(), problem_.width, keys,
           {panel + tile.skipped, query_panel_stride}, {scores_, query_panel_stride}, upcoming);
  const engine::AttentionDropout& dropout = problem_.op.dropout;
  const ScoreTile made{scores_,
                       tile.keys,
                       rest.columns(),
                       tile.seen,
                       problem_.read_mask(frame, rest, tile.first_key, tile.keys, mask_),
                       dropout.rate > 0 ? kept_ : nullptr};
  if (dropout.rate > 0) {
    const int64_t first =
        (rest.head * problem_.queries + rest.first) * problem_.keys + tile.first_key;
    draw_kept(made, dropout.random.fork(frame.block->state.step), dropout.rate,
              dropout.first_index + first, problem_.keys, kept_);
  }
  return made;
}

}  // namespace cpu

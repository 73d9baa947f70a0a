// The product of many rows with a weight that does not change, and that is held only in panels of
// [depth, panel_floats()].
//
// A task has a rectangle of the result, and takes the depth a block at a time. Each step finds the
// weight in memory, so a block fetches the next one, and a task's last block the next task's first.
#include "plugins/backends/cpu/block_copy.hpp"
#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/simd/packed_block.hpp"

namespace cpu {
namespace {

class PackedProduct {
 public:
  PackedProduct(const engine::Matmul& op, int32_t threads)
      : op_(op),
        rows_(op.y.shape[0]),
        columns_(op.y.shape[1]),
        depth_(op.a.shape[1]),
        left_stride_(op.a.strides()[0]),
        panel_(panel_floats()),
        panels_(divide_up(columns_, panel_)),
        blocks_(divide_up(depth_, deepest_block())) {
    choose_tasks(threads);
  }

  [[nodiscard]] int64_t packed_floats() const { return panels_ * panel_ * depth_; }

  // The cache starts as zero, and so the last panel's padding stays.
  void copy_panels(const Frame& frame, bool packs) const {
    const Strides stored{op_.b.strides()[0], op_.b.strides()[1]};
    pb::parallel_for(frame.context, panels_, [&](int64_t i, int32_t /*thread*/) {
      float* weight = frame.at<float>(op_.b) + i * panel_ * stored.column;
      float* panel = static_cast<float*>(frame.cache) + i * panel_ * depth_;
      const int64_t width = std::min(panel_, columns_ - i * panel_);
      if (packs) {
        copy_floats(weight, stored, panel, {panel_, 1}, depth_, width);
      } else if (stored.column == 1) {
        copy_floats(panel, {panel_, 1}, weight, stored, depth_, width);
      } else {
        copy_floats(panel, {1, panel_}, weight, {stored.column, stored.row}, width, depth_);
      }
    });
  }

  void run(const Frame& frame) const {
    pb::parallel_for(frame.context, down_ * across_,
                     [&](int64_t task, int32_t /*thread*/) { run_task(frame, task); });
  }

 private:
  static constexpr int64_t tallest_block = 256;

  // A deeper block stores its sums less often. But it is narrower, so the left operand is read more
  // often, which is cheap only while a task's rows stay in the second-level cache.
  [[nodiscard]] int64_t deepest_block() const {
    constexpr int64_t usual_depth = 384;
    const bool rows_stay = std::min(rows_, tallest_block) * depth_ <= second_level_floats() * 2 / 3;
    return rows_stay ? 2 * usual_depth : usual_depth;
  }

  // Tries the ways to cut the result, by a rough cost for each step of the depth.
  void choose_tasks(int32_t threads) {
    // The cache also holds the next block, and the task's parts of the other operands.
    constexpr int64_t blocks_in_cache = 5;
    // Reading an element of either factor, in multiply-adds.
    constexpr double reading_cost = 2;
    const int64_t fitting =
        second_level_floats() / blocks_in_cache / divide_up(depth_, blocks_) / panel_;
    // A thread waits for its first block, and few rows would not repay that for a wide one.
    const int64_t widest = std::max<int64_t>(std::min(fitting, rows_ / panel_), 1);
    const int64_t least_down = divide_up(rows_, tallest_block);
    const int64_t least_across = divide_up(panels_, widest);
    const int64_t most_down = std::min(least_down + threads, divide_up(rows_, tile_rows));
    double best = std::numeric_limits<double>::infinity();
    for (int64_t down = least_down; down <= most_down; ++down) {
      for (int64_t across = least_across; across <= std::min(least_across + threads, panels_);
           ++across) {
        const auto height = static_cast<double>(divide_up(rows_, down));
        const auto width = static_cast<double>(divide_up(panels_, across) * panel_);
        const double cost = (height * width + reading_cost * (height + width)) *
                            static_cast<double>(divide_up(down * across, threads));
        if (cost < best) {
          best = cost;
          down_ = down;
          across_ = across;
        }
      }
    }
  }

  // These three also take the index after the last.
  [[nodiscard]] int64_t first_row(int64_t index) const { return index * rows_ / down_; }
  [[nodiscard]] int64_t first_column(int64_t index) const {
    return std::min(index * panels_ / across_ * panel_, columns_);
  }
  [[nodiscard]] int64_t first_step(int64_t block) const { return block * depth_ / blocks_; }

  [[nodiscard]] BlockFactors factors_of(const Frame& frame, int64_t task, int64_t block) const {
    return {frame.at<float>(op_.a) + first_row(task / across_) * left_stride_ + first_step(block),
            static_cast<const float*>(frame.cache) + first_column(task % across_) * depth_ +
                first_step(block) * panel_};
  }

  void run_task(const Frame& frame, int64_t task) const {
    const int64_t row = first_row(task / across_);
    const int64_t column = first_column(task % across_);
    const int64_t first = row * columns_ + column;
    PackedBlock block{.rows = first_row(task / across_ + 1) - row,
                      .columns = first_column(task % across_ + 1) - column,
                      .next = factors_of(frame, task, 0),
                      .left_stride = left_stride_,
                      .panel_stride = depth_ * panel_,
                      .result = frame.at<float>(op_.y) + first,
                      .result_stride = columns_,
                      .addend = op_.addend ? frame.at<float>(op_.addend) + first : nullptr,
                      .bias = op_.bias ? frame.at<float>(op_.bias) + column : nullptr};
    for (int64_t index = 0; index < blocks_; ++index) {
      block.depth = first_step(index + 1) - first_step(index);
      block.factors = block.next;
      if (index + 1 < blocks_) {
        block.next = factors_of(frame, task, index + 1);
      } else {
        block.next = task + 1 < down_ * across_ ? factors_of(frame, task + 1, 0) : block.next;
        block.activation = SplitActivation(op_.activation);
      }
      multiply_block(block);
      block.addend = block.result;
      block.bias = nullptr;
    }
  }

  engine::Matmul op_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  int64_t left_stride_;
  int64_t panel_;
  int64_t panels_;
  // How many parts each axis is cut into.
  int64_t blocks_;
  int64_t down_ = 1;
  int64_t across_ = 1;
};

}  // namespace

Kernel packed_product(const engine::Matmul& op, int32_t threads) {
  const PackedProduct product(op, threads);
  return {.implementation = "packed weights, " + vector_target() + suffix_of(op),
          .run = [product](const Frame& frame) { product.run(frame); },
          .cache_bytes = bytes_of(product.packed_floats()),
          .refresh = [product](const Frame& frame) { product.copy_panels(frame, true); },
          .cached = op.b,
          .restore = [product](const Frame& frame) { product.copy_panels(frame, false); }};
}

}  // namespace cpu

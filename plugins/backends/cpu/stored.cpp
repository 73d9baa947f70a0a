// The kernels of weights that are held in bf16, int8 or int4.
#include "plugins/backends/cpu/pipeline.hpp"
#include "plugins/backends/cpu/row_tasks.hpp"
#include "plugins/backends/cpu/simd/functions.hpp"
#include "plugins/backends/cpu/simd/stored_block.hpp"

namespace cpu {
namespace {

using engine::StoredMatrix;

// A task has a run of panels, and as many rows as stay in the second-level cache beside them.
class StoredProduct {
 public:
  StoredProduct(const engine::StoredMatmul& op, int32_t threads) : op_(op), rows_(op.y.shape[0]) {
    // Less than this does not repay waking a thread, and more is worth balancing between them.
    constexpr int64_t least_task_bytes = 1 << 14;
    constexpr int64_t long_task_bytes = 1 << 20;
    constexpr int64_t tallest_task = 16 * tile_rows;
    const int64_t row_bytes = op.x.shape[1] * pb::size_of(op.x.type);
    const int64_t fitting = second_level_floats() / row_bytes;
    down_ = divide_up(rows_, std::clamp(fitting, 4 * tile_rows, tallest_task));
    const int64_t work = op.matrix.bytes() * divide_up(rows_, tile_rows);
    const int64_t for_each_thread =
        std::clamp<int64_t>(work / threads / long_task_bytes, 1, 2 * tasks_for_each_thread);
    const int64_t tasks = std::min(threads * for_each_thread, divide_up(work, least_task_bytes));
    // So that no tile of a whole task lacks a panel.
    constexpr int64_t tile_panels = 2;
    panels_ = round_up(divide_up(op.matrix.panels(), divide_up(tasks, down_)), tile_panels);
    across_ = divide_up(op.matrix.panels(), panels_);
  }

  void operator()(const Frame& frame) const {
    pb::parallel_for(frame.context, down_ * across_,
                     [&](int64_t task, int32_t /*thread*/) { run_task(frame, task); });
  }

 private:
  void run_task(const Frame& frame, int64_t task) const {
    const StoredMatrix& matrix = op_.matrix;
    const int64_t row = task / across_ * rows_ / down_;
    const int64_t panel = task % across_ * panels_;
    const auto from_row = [&]<class T>(const Tensor& tensor, T) -> T* {
      if (!tensor) {
        return nullptr;
      }
      const int64_t row_bytes = tensor.shape[1] * pb::size_of(tensor.type);
      return reinterpret_cast<T*>(frame.at<std::byte>(tensor) + row * row_bytes);
    };
    const StoredBlock block{matrix,
                            frame.at<uint8_t>(op_.weights),
                            panel,
                            std::min(panels_, matrix.panels() - panel),
                            (task / across_ + 1) * rows_ / down_ - row,
                            from_row(op_.x, std::byte{}),
                            from_row(op_.scales, float{}),
                            from_row(op_.offsets, int32_t{}),
                            frame.at<float>(op_.bias),
                            from_row(op_.addend, float{}),
                            from_row(op_.y, float{})};
    multiply_stored(block);
    const int64_t first = panel * StoredMatrix::panel_columns;
    const int64_t count = std::min(panels_ * StoredMatrix::panel_columns, matrix.columns - first);
    for (int64_t i = 0; op_.activation && i < block.rows; ++i) {
      float* values = block.result + i * matrix.columns + first;
      apply({op_.activation.kind, static_cast<float>(op_.activation.parameter)}, {values}, values,
            count);
    }
  }

  engine::StoredMatmul op_;
  int64_t rows_;
  int64_t down_ = 1;
  int64_t across_ = 1;
  int64_t panels_ = 1;  // of a task
};

Candidates in_fp32(const engine::StoredMatmul& op, int32_t threads) {
  return engine::only({std::string(name_of(op.matrix.format)) + " weights" +
                           (op.scales ? " by int8, " : ", ") + stored_target() +
                           (op.addend ? " + add" : "") + engine::suffix_of(op.activation),
                       StoredProduct(op, threads)});
}

}  // namespace

Candidates make_candidates(const engine::StoredMatmul& op, const Target& target) {
  if (op.y.type == pb::float32) {
    return in_fp32(op, target.threads);
  }
  Pipeline pipeline({op.x, op.scales, op.offsets, op.weights, op.bias, op.addend, op.y});
  engine::StoredMatmul wide = op;
  for (Tensor* operand : {&wide.x, &wide.bias, &wide.addend}) {
    *operand = operand->type == pb::bfloat16 ? pipeline.widened(*operand) : *operand;
  }
  wide.y = pipeline.temporary(op.y.shape, engine::Layout::planar);
  return pipeline.around(in_fp32(wide, target.threads),
                         {make_kernel(engine::Convert{1, wide.y, op.y})});
}

Kernel make_kernel(const engine::RoundRows& op, int32_t threads) {
  const RowTasks rows(op.x, threads);
  const auto run = [op, rows](const Frame& frame) {
    const Floats x(frame, op.x);
    const int64_t depth = rows.columns();
    const int64_t runs = op.scales.shape[1];
    rows.for_each_row(frame, [&](int64_t row, int64_t /*task*/, RowTasks::Buffers buffers) {
      round_row(x.read(row * depth, depth, buffers[0]), depth, op.codes.shape[1] / runs,
                frame.at<int8_t>(op.codes) + row * op.codes.shape[1],
                frame.at<float>(op.scales) + row * runs,
                frame.at<int32_t>(op.offsets) + row * runs);
    });
  };
  return {"round to int8", run, rows.workspace_bytes()};
}

Kernel make_kernel(const engine::StoredGather& op, int32_t threads) {
  const RowTasks rows(op.y, threads);
  const auto run = [op, rows](const Frame& frame) {
    const Floats y(frame, op.y);
    const auto* indices = frame.at<int64_t>(op.indices);
    const int64_t depth = op.matrix.depth;
    rows.for_each_row(frame, [&](int64_t row, int64_t /*task*/, RowTasks::Buffers buffers) {
      const int64_t column =
          indices != nullptr ? engine::checked_index(indices[row], op.matrix.columns) : row;
      float* values = y.target(row * depth, buffers[0]);
      op.matrix.read_column(frame.at<uint8_t>(op.weights), column, values);
      y.commit(row * depth, depth, values);
    });
  };
  return {std::string("gather from ") + name_of(op.matrix.format), run, rows.workspace_bytes()};
}

}  // namespace cpu

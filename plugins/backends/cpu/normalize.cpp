// Layer norm and RMS norm, in a few passes over each row while it is in cache. For the gradients of
// the scale and the shift each task has sums of its own, which are added in a fixed order.
#include "plugins/backends/cpu/row_tasks.hpp"
#include "plugins/backends/cpu/simd/functions.hpp"

namespace cpu {
namespace {

using engine::Function;

void forward(const Frame& frame, const RowTasks& rows, const engine::Normalize& op) {
  const int64_t count = rows.columns();
  const Floats input(frame, op.x);
  const Floats output(frame, op.y);
  const bool is_fp32 = op.x.type == pb::float32 && op.y.type == pb::float32;
  const auto from = [&](const Tensor& tensor, int64_t row) {
    return tensor ? frame.at<float>(tensor) + row : nullptr;
  };
  rows.for_each_task(frame,
                     [&](int64_t first, int64_t end, int64_t /*task*/, RowTasks::Buffers buffers) {
                       // A buffer holds one row.
                       const int64_t together = is_fp32 ? end - first : 1;
                       for (int64_t row = first; row < end; row += together) {
                         float* y = output.target(row * count, buffers[0]);
                         normalize_rows({together, count, op.centered, op.epsilon,
                                         input.read(row * count, count, buffers[0]), y,
                                         frame.at<float>(op.scale), frame.at<float>(op.shift),
                                         from(op.mean, row), from(op.inverse_deviation, row)});
                         output.commit(row * count, count, y);
                       }
                     });
}

// The floats of a task's sums: those for dscale, and then those for dshift.
int64_t sum_floats(const RowTasks& rows, const engine::NormalizeBackward& op) {
  return op.dscale || op.dshift ? 2 * odd_lines(rows.columns()) : 0;
}

void backward(const Frame& frame, const RowTasks& rows, const engine::NormalizeBackward& op) {
  const int64_t count = rows.columns();
  const auto size = static_cast<double>(count);
  const int64_t floats = sum_floats(rows, op);
  auto* totals = frame.workspace<float>(rows.workspace_bytes());
  std::fill_n(totals, rows.tasks() * floats, 0.0F);
  const Floats input(frame, op.x);
  const Floats gradient(frame, op.dy);
  const Floats output(frame, op.dx);
  rows.for_each_row(frame, [&](int64_t row, int64_t task, RowTasks::Buffers buffers) {
    const float* x = input.read(row * count, count, buffers[0]);
    const float* dy = gradient.read(row * count, count, buffers[1]);
    const float mean = op.mean ? frame.at<float>(op.mean)[row] : 0;
    const float inverse = frame.at<float>(op.inverse_deviation)[row];
    if (floats > 0) {
      pb::vectorized([=, sums = totals + task * floats] {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) {
          sums[i] += dy[i] * ((x[i] - mean) * inverse);
          sums[floats / 2 + i] += dy[i];
        }
      });
    }
    if (op.scale) {
      apply({Function::multiply}, {dy, frame.at<float>(op.scale)}, buffers[1], count);
      dy = buffers[1];
    }
    const auto offset = static_cast<float>(op.mean ? sum_of(dy, count) / size : 0);
    const auto slope =
        static_cast<float>(sum_of_products(dy, 0, x, mean, count) / size * inverse * inverse);
    float* dx = output.target(row * count, buffers[1]);
    pb::vectorized([=] {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        dx[i] = (dy[i] - offset - (x[i] - mean) * slope) * inverse;
      }
    });
    output.commit(row * count, count, dx);
  });
  for (int64_t task = 1; task < rows.tasks(); ++task) {
    apply({Function::add}, {totals, totals + task * floats}, totals, floats);
  }
  if (op.dscale) {
    std::copy_n(totals, count, frame.at<float>(op.dscale));
  }
  if (op.dshift) {
    std::copy_n(totals + floats / 2, count, frame.at<float>(op.dshift));
  }
}

}  // namespace

Kernel make_kernel(const engine::Normalize& op, int32_t threads) {
  const RowTasks rows(op.x, threads);
  return {"normalize", [=](const Frame& frame) { forward(frame, rows, op); },
          rows.workspace_bytes()};
}

Kernel make_kernel(const engine::NormalizeBackward& op, int32_t threads) {
  const RowTasks rows(op.x, threads);
  return {"normalize gradient", [=](const Frame& frame) { backward(frame, rows, op); },
          rows.workspace_bytes() + bytes_of(rows.tasks() * sum_floats(rows, op))};
}

}  // namespace cpu

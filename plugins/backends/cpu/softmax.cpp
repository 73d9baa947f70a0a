// Softmax, its gradient and its cross-entropy. Each makes a few passes over a row while it is in
// cache, and takes each exponential once.
#include <numeric>

#include "plugins/backends/cpu/row_tasks.hpp"
#include "plugins/backends/cpu/simd/functions.hpp"

namespace cpu {
namespace {

void scale_row(float* values, int64_t count, float factor) {
  pb::vectorized([=] {
    for (int64_t i = 0; i < count; ++i) {
      values[i] *= factor;
    }
  });
}

// Returns the row's loss, and writes its gradient times `factor`, perhaps over the logits.
double cross_entropy(const float* logits, int64_t classes, int64_t label, double factor,
                     float* gradient) {
  const float largest = largest_of(logits, classes);
  const double margin = double{largest} - logits[label];
  const double total = exponentiate(logits, largest, gradient, classes);
  const double probability = gradient[label] / total;
  scale_row(gradient, classes, static_cast<float>(factor / total));
  gradient[label] = static_cast<float>(factor * (probability - 1));
  return std::log(total) + margin;
}

}  // namespace

Kernel make_kernel(const engine::Softmax& op, int32_t threads) {
  const RowTasks rows(op.x, threads);
  const auto run = [=, count = rows.columns()](const Frame& frame) {
    const Floats x(frame, op.x);
    const Floats y(frame, op.y);
    rows.for_each_row(frame, [&](int64_t row, int64_t /*task*/, RowTasks::Buffers buffers) {
      const float* values = x.read(row * count, count, buffers[0]);
      float* result = y.target(row * count, buffers[0]);
      const float largest = largest_of(values, count);
      if (largest == -std::numeric_limits<float>::infinity()) {
        std::fill_n(result, count, 0.0F);
      } else {
        scale_row(result, count,
                  static_cast<float>(1 / exponentiate(values, largest, result, count)));
      }
      y.commit(row * count, count, result);
    });
  };
  return {"softmax", run, rows.workspace_bytes()};
}

Kernel make_kernel(const engine::SoftmaxBackward& op, int32_t threads) {
  const RowTasks rows(op.y, threads);
  const auto run = [=, count = rows.columns()](const Frame& frame) {
    const Floats results(frame, op.y);
    const Floats gradients(frame, op.dy);
    const Floats target(frame, op.dx);
    rows.for_each_row(frame, [&](int64_t row, int64_t /*task*/, RowTasks::Buffers buffers) {
      const float* y = results.read(row * count, count, buffers[0]);
      const float* dy = gradients.read(row * count, count, buffers[1]);
      float* dx = target.target(row * count, buffers[1]);
      const auto mean = static_cast<float>(sum_of_products(y, 0, dy, 0, count));
      pb::vectorized([=] {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) {
          dx[i] = y[i] * (dy[i] - mean);
        }
      });
      target.commit(row * count, count, dx);
    });
  };
  return {"softmax gradient", run, rows.workspace_bytes()};
}

// Each task sums its share of the loss in fp64, and the shares are added in a fixed order.
Kernel make_kernel(const engine::SoftmaxLoss& op, int32_t threads) {
  const RowTasks rows(op.logits, threads);
  const auto run = [=, classes = rows.columns()](const Frame& frame) {
    const double counted =
        op.counted ? *frame.at<float>(op.counted) : static_cast<double>(op.logits.shape[0]);
    const double share = counted > 0 ? op.weight / counted : 0;
    const double factor = share * frame.block->state.loss_scale;
    const Floats logits(frame, op.logits);
    const Floats gradients(frame, op.gradient);
    auto* sums = frame.workspace<double>(rows.workspace_bytes());
    std::fill_n(sums, rows.tasks(), 0.0);
    rows.for_each_row(frame, [&](int64_t row, int64_t task, RowTasks::Buffers buffers) {
      const int64_t label = frame.at<int64_t>(op.labels)[row];
      float* gradient = gradients.target(row * classes, buffers[0]);
      if (op.counted && label == op.ignored_label) {
        std::fill_n(gradient, classes, 0.0F);
      } else {
        sums[task] += cross_entropy(logits.read(row * classes, classes, buffers[0]), classes,
                                    engine::checked_label(label, classes), factor, gradient);
      }
      gradients.commit(row * classes, classes, gradient);
    });
    frame.block->loss += share * std::accumulate(sums, sums + rows.tasks(), 0.0);
  };
  return {"softmax cross-entropy", run, rows.workspace_bytes() + rows.tasks() * sizeof(double)};
}

}  // namespace cpu

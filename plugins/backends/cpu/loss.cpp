// Elementwise losses. Each task sums its share in fp64, and the shares are added in a fixed order.
#include <numeric>

#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {
namespace {

// Returns the sum of the penalties, and writes their gradients times `factor`.
template <class T>
double penalize(const Frame& frame, const engine::ElementLoss& op, int64_t begin, int64_t end,
                float factor) {
  const T* prediction = frame.at<T>(op.prediction);
  const float* target = frame.at<float>(op.target);
  T* gradient = frame.at<T>(op.gradient);
  double sum = 0;
  for (int64_t i = begin; i < end; ++i) {
    const auto [loss, slope] = engine::penalty(op.kind, static_cast<float>(prediction[i]),
                                               target != nullptr ? target[i] : 0);
    gradient[i] = T(factor * slope);
    sum += loss;
  }
  return sum;
}

}  // namespace

Kernel make_kernel(const engine::ElementLoss& op) {
  const int64_t count = op.prediction.count();
  const int64_t tasks = divide_up(count, grain);
  const double share = op.weight / static_cast<double>(count);
  Kernel kernel{"elementwise loss", {}, tasks * sizeof(double)};
  with_compute_type(op.prediction.type, [&]<class T>(T) {
    kernel.run = [=](const Frame& frame) {
      const auto factor = static_cast<float>(share * frame.block->state.loss_scale);
      auto* sums = frame.workspace<double>();
      pb::parallel_ranges(frame.context, count, grain, [&](int64_t begin, int64_t end) {
        sums[begin / grain] = penalize<T>(frame, op, begin, end, factor);
      });
      frame.block->loss += share * std::accumulate(sums, sums + tasks, 0.0);
    };
  });
  return kernel;
}

}  // namespace cpu

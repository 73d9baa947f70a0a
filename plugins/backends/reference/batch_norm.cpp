#include <cmath>

#include "plugins/backends/reference/kernels.hpp"

namespace reference {
namespace {

// The sum of term(index, channel) in each channel.
template <class Term>
Values channel_sums(const engine::Extent& extent, const Term& term) {
  Values sums(static_cast<size_t>(extent.channels));
  for (int64_t i = 0; i < extent.count(); ++i) {
    sums[channel_of(extent, i)] += term(i, channel_of(extent, i));
  }
  return sums;
}

}  // namespace

void run(const Frame& frame, const engine::BatchNormForward& op) {
  const engine::Extent extent = op.x.extent();
  const auto count = static_cast<double>(extent.batch * extent.positions);
  Values x = load(frame, op.x);
  Values mean = load(frame, op.running_mean);
  Values variance = load(frame, op.running_variance);
  if (op.mean) {
    Values running_mean = mean;
    Values running_variance = variance;
    mean = channel_sums(extent, [&](int64_t i, int64_t) { return x[i] / count; });
    variance = channel_sums(
        extent, [&](int64_t i, int64_t c) { return (x[i] - mean[c]) * (x[i] - mean[c]) / count; });
    for (int64_t c = 0; c < extent.channels; ++c) {
      running_mean[c] += op.momentum * (mean[c] - running_mean[c]);
      running_variance[c] +=
          op.momentum * (variance[c] * count / (count - 1) - running_variance[c]);
    }
    store(frame, op.mean, mean);
    store(frame, op.variance, variance);
    store(frame, op.running_mean, running_mean);
    store(frame, op.running_variance, running_variance);
  }
  const Values scale = load(frame, op.scale);
  const Values shift = load(frame, op.shift);
  for (int64_t i = 0; i < extent.count(); ++i) {
    const int64_t c = channel_of(extent, i);
    x[i] = (x[i] - mean[c]) / std::sqrt(variance[c] + op.epsilon) * scale[c] + shift[c];
  }
  store(frame, op.y, activated(op.activation, x));
}

void run(const Frame& frame, const engine::BatchNormBackward& op) {
  const engine::Extent extent = op.x.extent();
  const auto count = static_cast<double>(extent.batch * extent.positions);
  const Values x = load(frame, op.x);
  const Values dy = load(frame, op.dy);
  const Values scale = load(frame, op.scale);
  const Values mean = load(frame, op.mean);
  const Values variance = load(frame, op.variance);
  const auto deviation = [&](int64_t c) { return std::sqrt(variance[c] + op.epsilon); };
  const auto normal = [&](int64_t i, int64_t c) { return (x[i] - mean[c]) / deviation(c); };
  const Values dshift = channel_sums(extent, [&](int64_t i, int64_t) { return dy[i]; });
  const Values dscale =
      channel_sums(extent, [&](int64_t i, int64_t c) { return dy[i] * normal(i, c); });
  Values dx = zeros_like(op.dx);
  for (int64_t i = 0; i < extent.count(); ++i) {
    const int64_t c = channel_of(extent, i);
    dx[i] = scale[c] / deviation(c) * (dy[i] - (dshift[c] + normal(i, c) * dscale[c]) / count);
  }
  store(frame, op.dx, dx);
  store(frame, op.dscale, dscale);
  store(frame, op.dshift, dshift);
}

}  // namespace reference

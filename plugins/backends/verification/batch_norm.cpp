#include "plugins/backends/verification/checks.hpp"

namespace verification {
namespace {

struct Moments {
  Estimate mean;
  Estimate variance;
};

Moments moments_of(const Values& x, int64_t channel) {
  const auto count = static_cast<double>(x.extent().batch * x.extent().positions);
  Sum values;
  Sum squares;
  for_each_in_channel(x.extent(), [&](int64_t sample, int64_t position) {
    const double value = x(sample, channel, position);
    values.add(value / count);
    squares.add(value * value / count);
  });
  // A kernel may take the variance as the difference of two large numbers, as this does.
  const Estimate mean = values.in_fp32();
  return {mean,
          {std::max(squares.value - mean.value * mean.value, 0.0),
           squares.in_fp32().tolerance + 2 * std::abs(mean.value) * mean.tolerance}};
}

Estimate moved(double from, double share, Estimate to) {
  return {from + share * (to.value - from),
          share * to.tolerance + few_units * (std::abs(from) + std::abs(to.value))};
}

}  // namespace

void check(const engine::BatchNormForward& op, Inspection& inspection) {
  const Values x = inspection.read(op.x);
  const auto count = static_cast<double>(x.extent().batch * x.extent().positions);
  std::map<int64_t, Moments> channels;
  for (const int64_t index : inspection.samples(op.y, {1})) {
    const int64_t channel = place_of(x.extent(), index).channel;
    if (!channels.contains(channel)) {
      const Moments running{{inspection.read(op.running_mean, channel)},
                            {inspection.read(op.running_variance, channel)}};
      const auto [mean, variance] = channels[channel] = op.mean ? moments_of(x, channel) : running;
      if (op.mean) {
        const double unbias = count / (count - 1);
        inspection.expect("the mean", op.mean, channel, mean);
        inspection.expect("the variance", op.variance, channel, variance);
        inspection.expect("the running mean", op.running_mean, channel,
                          moved(running.mean.value, op.momentum, mean));
        inspection.expect("the running variance", op.running_variance, channel,
                          moved(running.variance.value, op.momentum,
                                {variance.value * unbias, variance.tolerance * unbias}));
      }
    }
    const auto [mean, variance] = channels[channel];
    const double gain = inspection.read(op.scale, channel) / std::sqrt(variance.value + op.epsilon);
    const double shift = inspection.read(op.shift, channel);
    const double centred = x[index] - mean.value;
    const double slack = mean.tolerance + few_units * (std::abs(x[index]) + std::abs(mean.value)) +
                         std::abs(centred) * variance.tolerance / (variance.value + op.epsilon);
    Estimate result{centred * gain + shift, slack * std::abs(gain) + few_units * std::abs(shift)};
    // The activation may be a pass of its own, over values that were stored.
    result.tolerance += unit_of(op.y.type) * std::abs(result.value);
    inspection.expect("the result", op.y, index, activated(op.activation, result));
  }
  inspection.run();
}

void check(const engine::BatchNormBackward& op, Inspection& inspection) {
  const Values x = inspection.read(op.x);
  const Values dy = inspection.read(op.dy);
  const auto count = static_cast<double>(x.extent().batch * x.extent().positions);
  std::map<int64_t, std::pair<Estimate, Estimate>> channels;
  for (const int64_t index : inspection.samples(op.dx, {1})) {
    const int64_t channel = place_of(x.extent(), index).channel;
    const double mean = inspection.read(op.mean, channel);
    const double deviation = std::sqrt(inspection.read(op.variance, channel) + op.epsilon);
    if (!channels.contains(channel)) {
      Sum shift;
      Sum scale;
      for_each_in_channel(x.extent(), [&](int64_t sample, int64_t position) {
        const double gradient = dy(sample, channel, position);
        shift.add(gradient);
        scale.add(gradient * (x(sample, channel, position) - mean) / deviation);
      });
      auto& [dshift, dscale] = channels[channel] = {shift.in_fp32(), scale.in_fp32()};
      dscale.tolerance += dshift.tolerance * std::abs(mean) / deviation;
      inspection.expect("the shift's gradient", op.dshift, channel, dshift);
      inspection.expect("the scale's gradient", op.dscale, channel, dscale);
    }
    const auto [dshift, dscale] = channels[channel];
    const double gain = inspection.read(op.scale, channel) / deviation;
    const double normal = (x[index] - mean) / deviation;
    const double reach = (std::abs(x[index]) + std::abs(mean)) / deviation;
    const double slack =
        few_units * std::abs(dy[index]) + (dshift.tolerance + reach * dscale.tolerance) / count;
    inspection.expect("the input's gradient", op.dx, index,
                      {gain * (dy[index] - (dshift.value + normal * dscale.value) / count),
                       std::abs(gain) * slack});
  }
  inspection.run();
}

}  // namespace verification

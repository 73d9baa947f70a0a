#include "plugins/backends/runtime/initializer.hpp"

#include <cmath>
#include <numbers>

namespace engine {
namespace {

constexpr int table_steps = 4096;

// Quantiles of the normal cut at two sigma. Interpolating between them is within 1e-5 of the true
// quantile and ten times as fast as rejection, which matters with VGG16's 138 million weights.
std::vector<float> truncated_quantiles() {
  const double mass = std::erf(std::numbers::sqrt2);
  std::vector<float> table;
  double x = -2;
  for (int i = 0; i <= table_steps; ++i) {
    const double wanted = mass * (2.0 * i / table_steps - 1);
    for (int newton_step = 0; newton_step < 3; ++newton_step) {
      const double slope = std::sqrt(2 / std::numbers::pi) * std::exp(-x * x / 2);
      x -= (std::erf(x / std::numbers::sqrt2) - wanted) / slope;
    }
    table.push_back(static_cast<float>(x));
  }
  return table;
}

const std::vector<float>& shared_quantiles() {
  static const std::vector<float> table = truncated_quantiles();
  return table;
}

}  // namespace

Initializer::Initializer(pb::Init init, uint64_t seed, std::string_view weight_name)
    : init_(init),
      random_(pb::Random(seed).fork("weights").fork(weight_name)),
      quantiles_(shared_quantiles()) {}

float Initializer::operator()(int64_t logical_index) const {
  const auto scale = static_cast<float>(init_.scale);
  switch (init_.kind) {
    case PB_INIT_UNIFORM: return scale * (2 * random_.uniform(logical_index) - 1);
    case PB_INIT_NORMAL: {
      const float radius = std::sqrt(-2 * std::log(1 - random_.uniform(2 * logical_index)));
      const float angle = 2 * std::numbers::pi_v<float> * random_.uniform(2 * logical_index + 1);
      return scale * radius * std::cos(angle);
    }
    case PB_INIT_TRUNCATED_NORMAL: {
      const float place = random_.uniform(logical_index) * table_steps;
      const auto below = static_cast<int32_t>(place);
      const float share = place - static_cast<float>(below);
      return scale * (quantiles_[below] + share * (quantiles_[below + 1] - quantiles_[below]));
    }
    default: return scale;
  }
}

void Initializer::fill(const PbContext& context, int64_t first, int64_t count,
                       float* values) const {
  constexpr int64_t grain = 8192;
  pb::parallel_ranges(context, count, grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      values[i] = (*this)(first + i);
    }
  });
}

WeightSource initial_source(const Weight& weight, const PbContext& context) {
  if (weight.source) {
    return weight.source;
  }
  if (!weight.values.empty()) {
    return [all = weight.values](int64_t first, int64_t count, float* values) {
      std::copy_n(all.begin() + first, count, values);
    };
  }
  return [initializer = Initializer(weight.init, context.seed, weight.name), context](
             int64_t first, int64_t count, float* values) {
    initializer.fill(context, first, count, values);
  };
}

}  // namespace engine

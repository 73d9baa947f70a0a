// Momentum with a step that is scaled by the gradient's norm, so that it reads all that an update
// is given.
#pragma once

#include <cmath>
#include <plugbench/optimizer.hpp>

namespace frozen {

struct SquaredGradient {
  static constexpr int state_count = 0;
  void begin(const pb::StepState& /*step*/) {}
  float operator()(float /*weight*/, float gradient, float* /*state*/) const {
    return gradient * gradient;
  }
};

struct NormedRule {
  static constexpr int state_count = 1;
  float rate;
  float momentum;
  float decay;
  const double* squares;

  void begin(const pb::StepState& step) {
    const auto counts = static_cast<float>(8 + step.update + 2 * step.step) / 8;
    rate *= step.learning_rate_factor / (counts + static_cast<float>(std::sqrt(*squares)));
  }
  float operator()(float weight, float gradient, float* velocity) const {
    *velocity = momentum * *velocity + gradient + decay * weight;
    return weight - rate * *velocity;
  }
};

class Normed {
 public:
  explicit Normed(const pb::Options& options)
      : rate_(static_cast<float>(options.real("learning_rate"))),
        factors_(options.reals("factors")),
        decays_(options.boolean("decays")) {}

  [[nodiscard]] int64_t state_count() const { return 1; }

  void update(const pb::Context& context, const pb::Update& update) const {
    const double decay = decays_ && update.rank >= 2 ? factors_.at(1) : 0;
    pb::for_each(context, update,
                 NormedRule{rate_, static_cast<float>(factors_.at(0)), static_cast<float>(decay),
                            pb::sum<0>(context, update, SquaredGradient{})});
  }

 private:
  float rate_;
  std::vector<double> factors_;
  bool decays_;
};

inline pb::Component normed() {
  return pb::optimizer<Normed>("normed", "momentum over a norm")
      .option(pb::real("learning_rate", "the size of a step").above(0).defaults_to("0.05"))
      .option(pb::reals("factors", "momentum and decay").below(1).defaults_to("[0.5, 0.1]"))
      .option(pb::boolean("decays", "on tensors of rank 2 and above").defaults_to("true"));
}

}  // namespace frozen

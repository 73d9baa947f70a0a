// Adam, and with `decoupled` AdamW, in PyTorch's form.
#include <cmath>
#include <plugbench/optimizer.hpp>

namespace {

struct Rule {
  static constexpr int state_count = 2;
  float rate;
  // One minus each beta: 1 - 0.999 is accurate in fp32 only if it is rounded after the subtraction.
  float mean_gain;
  float square_gain;
  float epsilon;
  float coupled_decay;
  float decoupled_decay;
  float shrink = 1;
  float square_correction = 1;

  // 1 - beta^update
  PB_HOST_DEVICE static float bias(float gain, int64_t update) {
    return -expm1f(static_cast<float>(update) * log1pf(-gain));
  }

  PB_HOST_DEVICE void begin(const pb::StepState& step) {
    rate *= step.learning_rate_factor;
    shrink = 1 - rate * decoupled_decay;
    rate /= bias(mean_gain, step.update);
    square_correction = 1 / sqrtf(bias(square_gain, step.update));
  }

  PB_HOST_DEVICE float operator()(float weight, float gradient, float* state) const {
    gradient += coupled_decay * weight;
    const float mean = state[0] + mean_gain * (gradient - state[0]);
    const float square = state[1] + square_gain * (gradient * gradient - state[1]);
    state[0] = mean;
    state[1] = square;
    return shrink * weight - rate * mean / (sqrtf(square) * square_correction + epsilon);
  }
};

class Adam {
 public:
  static constexpr uint64_t flags = PB_OPTIMIZER_ELEMENTWISE;

  explicit Adam(const pb::Options& options) {
    const auto decay = static_cast<float>(options.real("weight_decay"));
    const bool decoupled = options.boolean("decoupled");
    rule_ = {static_cast<float>(options.real("learning_rate")),
             static_cast<float>(1 - options.real("beta1")),
             static_cast<float>(1 - options.real("beta2")),
             static_cast<float>(options.real("epsilon")),
             decoupled ? 0 : decay,
             decoupled ? decay : 0};
  }

  [[nodiscard]] static int64_t state_count() { return Rule::state_count; }

  void update(const pb::Context& context, const pb::Update& update) const {
    Rule rule = rule_;
    if (update.rank < 2) {
      rule.coupled_decay = 0;
      rule.decoupled_decay = 0;
    }
    pb::for_each(context, update, rule);
  }

 private:
  Rule rule_{};
};

pb::Option beta(const char* name, const char* help, const char* value) {
  return pb::real(name, help).at_least(0).below(1).defaults_to(value);
}

}  // namespace

PB_PLUGIN(
    "adam", "1.0",
    pb::optimizer<Adam>("adam", "Adam, or with decoupled decay AdamW")
        .option(pb::real("learning_rate", "the size of a step").at_least(0).defaults_to("0.001"))
        .option(beta("beta1", "the share of the mean gradient that is kept", "0.9"))
        .option(beta("beta2", "the share of the mean square that is kept", "0.999"))
        .option(
            pb::real("epsilon", "added to the root mean square").at_least(0).defaults_to("1e-8"))
        .option(
            pb::real("weight_decay", "on tensors of rank 2 and above").at_least(0).defaults_to("0"))
        .option(pb::boolean("decoupled", "shrink the weights, and leave the gradient alone")
                    .defaults_to("false")))

// Stochastic gradient descent, with PyTorch's form of momentum.
#include <plugbench/optimizer.hpp>

namespace {

template <bool HasMomentum>
struct Rule {
  static constexpr int state_count = HasMomentum ? 1 : 0;
  float rate;
  float decay;
  float momentum;
  bool nesterov;

  PB_HOST_DEVICE void begin(const pb::StepState& step) { rate *= step.learning_rate_factor; }

  PB_HOST_DEVICE float operator()(float weight, float gradient, float* velocity) const {
    float direction = gradient + decay * weight;
    if constexpr (HasMomentum) {
      *velocity = momentum * *velocity + direction;
      direction = nesterov ? direction + momentum * *velocity : *velocity;
    }
    return weight - rate * direction;
  }
};

class Sgd {
 public:
  static constexpr uint64_t flags = PB_OPTIMIZER_ELEMENTWISE;

  explicit Sgd(const pb::Options& options)
      : rate_(static_cast<float>(options.real("learning_rate"))),
        decay_(static_cast<float>(options.real("weight_decay"))),
        momentum_(static_cast<float>(options.real("momentum"))),
        nesterov_(options.boolean("nesterov")) {
    if (nesterov_ && momentum_ == 0) {
      throw pb::Error("nesterov needs a momentum above 0");
    }
  }

  [[nodiscard]] int64_t state_count() const { return momentum_ > 0 ? 1 : 0; }

  void update(const pb::Context& context, const pb::Update& update) const {
    const float decay = update.rank >= 2 ? decay_ : 0;
    if (momentum_ > 0) {
      pb::for_each(context, update, Rule<true>{rate_, decay, momentum_, nesterov_});
    } else {
      pb::for_each(context, update, Rule<false>{rate_, decay, 0, false});
    }
  }

 private:
  float rate_;
  float decay_;
  float momentum_;
  bool nesterov_;
};

}  // namespace

PB_PLUGIN(
    "sgd", "1.0",
    pb::optimizer<Sgd>("sgd", "stochastic gradient descent, with momentum")
        .option(pb::real("learning_rate", "the size of a step").at_least(0).defaults_to("0.001"))
        .option(pb::real("momentum", "the share of the velocity that is kept")
                    .at_least(0)
                    .defaults_to("0"))
        .option(pb::boolean("nesterov", "look ahead along the velocity").defaults_to("false"))
        .option(pb::real("weight_decay", "L2 on tensors of rank 2 and above")
                    .at_least(0)
                    .defaults_to("0")))

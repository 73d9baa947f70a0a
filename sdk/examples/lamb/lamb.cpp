// LAMB (You et al., 2019): Adam's direction, scaled for each parameter by the ratio of the weights'
// norm to the direction's. The same source runs on the CPU and, when nvcc compiles it, on a GPU.
#include <cmath>
#include <plugbench/optimizer.hpp>

namespace {

// A rule whose value is Adam's direction with the decay added. Its state is Adam's two moments.
struct Direction {
  static constexpr int state_count = 2;
  // One minus each beta: 1 - 0.999 is accurate in fp32 only if it is rounded after the subtraction.
  float mean_gain;
  float square_gain;
  float epsilon;
  float decay;
  float mean_correction = 1;
  float square_correction = 1;

  // The count of updates comes from the step state, since a GPU replays a recorded step.
  PB_HOST_DEVICE void begin(const pb::StepState& step) {
    const auto updates = static_cast<float>(step.update);
    mean_correction = -1 / expm1f(updates * log1pf(-mean_gain));
    square_correction = -1 / expm1f(updates * log1pf(-square_gain));
  }
  PB_HOST_DEVICE float operator()(float weight, float gradient, float* state) const {
    state[0] += mean_gain * (gradient - state[0]);
    state[1] += square_gain * (gradient * gradient - state[1]);
    return state[0] * mean_correction / (sqrtf(state[1] * square_correction) + epsilon) +
           decay * weight;
  }
};

struct SquaredWeight {
  static constexpr int state_count = 0;
  PB_HOST_DEVICE void begin(const pb::StepState& /*step*/) {}
  PB_HOST_DEVICE float operator()(float weight, float /*gradient*/, float* /*state*/) const {
    return weight * weight;
  }
};

// pb::sum drops what a rule writes to its state, so the moments advance only in the last pass.
struct SquaredDirection {
  static constexpr int state_count = Direction::state_count;
  Direction direction;

  PB_HOST_DEVICE void begin(const pb::StepState& step) { direction.begin(step); }
  PB_HOST_DEVICE float operator()(float weight, float gradient, float* state) const {
    const float value = direction(weight, gradient, state);
    return value * value;
  }
};

struct Move {
  static constexpr int state_count = Direction::state_count;
  Direction direction;
  float rate;
  // In the device's memory, so only `begin` may read them.
  const double* weight_squares;
  const double* direction_squares;

  PB_HOST_DEVICE void begin(const pb::StepState& step) {
    direction.begin(step);
    rate *= step.learning_rate_factor;
    if (*weight_squares > 0 && *direction_squares > 0) {
      rate *= static_cast<float>(sqrt(*weight_squares / *direction_squares));
    }
  }
  PB_HOST_DEVICE float operator()(float weight, float gradient, float* state) const {
    return weight - rate * direction(weight, gradient, state);
  }
};

// It does not declare PB_OPTIMIZER_ELEMENTWISE, so each update is of a whole parameter.
class Lamb {
 public:
  explicit Lamb(const pb::Options& options)
      : rate_(static_cast<float>(options.real("learning_rate"))),
        direction_{static_cast<float>(1 - options.real("beta1")),
                   static_cast<float>(1 - options.real("beta2")),
                   static_cast<float>(options.real("epsilon")),
                   static_cast<float>(options.real("weight_decay"))} {}

  [[nodiscard]] static int64_t state_count() { return Direction::state_count; }

  void update(const pb::Context& context, const pb::Update& update) const {
    Direction direction = direction_;
    if (update.rank < 2) {
      direction.decay = 0;
    }
    const double* weights = pb::sum<0>(context, update, SquaredWeight{});
    const double* directions = pb::sum<1>(context, update, SquaredDirection{direction});
    pb::for_each(context, update, Move{direction, rate_, weights, directions});
  }

 private:
  float rate_;
  Direction direction_;
};

pb::Option beta(const char* name, const char* help, const char* value) {
  return pb::real(name, help).at_least(0).below(1).defaults_to(value);
}

}  // namespace

PB_PLUGIN(
    "lamb", "1.0",
    pb::optimizer<Lamb>("lamb", "Adam with a trust ratio for each parameter")
        .option(pb::real("learning_rate", "a step's share of the weights' norm")
                    .at_least(0)
                    .defaults_to("0.01"))
        .option(beta("beta1", "the share of the mean gradient that is kept", "0.9"))
        .option(beta("beta2", "the share of the mean square that is kept", "0.999"))
        .option(pb::real("epsilon", "added to the root mean square").above(0).defaults_to("1e-6"))
        .option(pb::real("weight_decay", "on tensors of rank 2 and above")
                    .at_least(0)
                    .defaults_to("0.01")))

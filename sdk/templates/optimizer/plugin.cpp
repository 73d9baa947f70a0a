// RMSprop, as PyTorch has it. The rule is written once, for one weight: pb::for_each runs it
// vectorised on the CPU's threads and, where nvcc compiled this file, as a GPU kernel.
#include <cmath>
#include <plugbench/optimizer.hpp>

namespace {

struct Rule {
  static constexpr int state_count = 1;  // floats kept for each weight, which start at 0
  float rate;
  float alpha;
  float epsilon;

  // What changes from step to step must come from `step`: a GPU replays one recorded step.
  PB_HOST_DEVICE void begin(const pb::StepState& step) { rate *= step.learning_rate_factor; }

  // Returns the new weight.
  PB_HOST_DEVICE float operator()(float weight, float gradient, float* mean_square) const {
    *mean_square = alpha * *mean_square + (1 - alpha) * gradient * gradient;
    return weight - rate * gradient / (std::sqrt(*mean_square) + epsilon);
  }
};

class RmsProp {
 public:
  // Remove this if the rule needs a whole tensor, as for a norm from pb::sum.
  static constexpr uint64_t flags = PB_OPTIMIZER_ELEMENTWISE;

  explicit RmsProp(const pb::Options& options)
      : rule_{static_cast<float>(options.real("learning_rate")),
              static_cast<float>(options.real("alpha")),
              static_cast<float>(options.real("epsilon"))} {}

  [[nodiscard]] static int64_t state_count() { return Rule::state_count; }

  void update(const pb::Context& context, const pb::Update& update) const {
    pb::for_each(context, update, rule_);
  }

 private:
  Rule rule_;
};

}  // namespace

// The host checks experiment files against these options.
PB_PLUGIN(
    "@NAME@", "0.1",
    pb::optimizer<RmsProp>("@NAME@", "divides each gradient by its recent magnitude")
        .option(pb::real("learning_rate", "the size of a step").at_least(0).defaults_to("0.001"))
        .option(pb::real("alpha", "the share of the mean square that is kept")
                    .at_least(0)
                    .at_most(1)
                    .defaults_to("0.99"))
        .option(pb::real("epsilon", "added to the divisor").at_least(1e-30).defaults_to("1e-8")))

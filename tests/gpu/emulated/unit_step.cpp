// An optimizer that needs pb::sum: it moves each parameter by a length of 1, down its gradient.
#include <cmath>
#include <plugbench/optimizer.hpp>

namespace {

struct Square {
  static constexpr int state_count = 0;

  PB_HOST_DEVICE void begin(const pb::StepState& /*step*/) {}
  PB_HOST_DEVICE float operator()(float /*weight*/, float gradient, float* /*state*/) const {
    return gradient * gradient;
  }
};

struct Descend {
  static constexpr int state_count = 0;
  const double* squares;
  float length = 0;

  PB_HOST_DEVICE void begin(const pb::StepState& /*step*/) {
    length = static_cast<float>(std::sqrt(*squares));
  }
  PB_HOST_DEVICE float operator()(float weight, float gradient, float* /*state*/) const {
    return weight - gradient / length;
  }
};

struct UnitStep {
  explicit UnitStep(const pb::Options& /*options*/) {}

  [[nodiscard]] int64_t state_count() const { return 0; }
  void update(const pb::Context& context, const pb::Update& update) const {
    pb::for_each(context, update, Descend{pb::sum<0>(context, update, Square{})});
  }
};

}  // namespace

PB_PLUGIN("unit_step", "1.0", pb::optimizer<UnitStep>("unit_step", "steps of length 1"))

// A whole tensor is moved at once, so a layer of any size takes a few calls. Each element moves by
// a share of itself, which keeps it in the layer's domain and off the kink at 0.
#include "plugins/backends/oracle/finite_differences.hpp"

#include <array>
#include <format>
#include <numeric>

#include "plugins/backends/device/allocation.hpp"
#include "plugins/backends/ops/custom.hpp"
#include "plugins/backends/oracle/reference_device.hpp"

namespace oracle {
namespace {

using Outcome = GradientCheck::Outcome;

// Fine steps suit kinks and ripples, and coarse ones a layer that does some of its work in fp32.
constexpr std::array<double, 4> steps{0x1p-14, 0x1p-9, 0x1p-20, 0x1p-6};
// Of the root of the sum of the squared terms, and of the sum itself.
constexpr double share_of_terms = 0.01;
constexpr double share_of_sum = 0.001;

// The loss, or the sum of the results times their gradients.
class Objective {
 public:
  Objective(const FirstCall& first, const KernelCall& backward)
      : call_(first.call),
        states_(first.states),
        operands_(backward.layer().operands),
        workspace_(allocate(host_, call_.kernel->workspace_bytes)) {
    // The forward call's own workspace may hold other tensors by now.
    call_.frame.context.workspace = workspace_.get();
  }

  double operator()() const {
    const engine::Frame& frame = call_.frame;
    for (size_t i = 0; i < states_.size(); ++i) {
      std::ranges::copy(states_[i], frame.at<float>(operands_.states[i]));
    }
    const double loss_before = std::exchange(frame.block->loss, 0);
    call_.kernel->run(frame);
    double total = std::exchange(frame.block->loss, loss_before);
    for (size_t i = 0; i < operands_.outputs.size(); ++i) {
      if (const Tensor& gradient = operands_.output_gradients[i]) {
        const double* output = frame.at<double>(operands_.outputs[i]);
        total = std::inner_product(output, output + gradient.count(), frame.at<double>(gradient),
                                   total);
      }
    }
    return total;
  }

 private:
  ReferenceDevice host_{0, 1};
  KernelCall call_;
  const std::vector<Floats>& states_;
  const engine::LayerOperands& operands_;
  engine::Allocation workspace_;
};

template <class T>
struct Variable {
  std::string name;
  T* values;
  std::vector<T> gradient;

  [[nodiscard]] bool has_gradient() const {
    return std::ranges::count(gradient, T{0}) != std::ssize(gradient);
  }
};

// The objective's change over one step, and that which the gradient predicts.
struct Change {
  double found = 0;
  Sum predicted;

  [[nodiscard]] bool agrees() const {
    return std::abs(found - predicted.value) <=
           share_of_terms * std::sqrt(predicted.squares) + share_of_sum * std::abs(predicted.value);
  }
};

// `uphill` moves each element with its gradient, so that a wrong factor cannot cancel. Otherwise
// the directions are random, which shows values in the wrong places.
template <class T>
Change change_of(const Objective& objective, const Variable<T>& variable, double step,
                 bool uphill) {
  const std::vector<T> start(variable.values, variable.values + variable.gradient.size());
  const pb::Random random(uphill ? 1 : 2);
  const auto moved = [&](int64_t i, double by) {
    const double draw = 2.0 * random.uniform(i) - 1;
    const double sign = uphill && variable.gradient[i] != 0 ? variable.gradient[i] : draw;
    return static_cast<T>(start[i] + by * std::copysign(start[i] * (1 + std::abs(draw)) / 2, sign));
  };
  Change change;
  for (int64_t i = 0; i < std::ssize(start); ++i) {
    variable.values[i] = moved(i, step);
  }
  change.found = objective();
  for (int64_t i = 0; i < std::ssize(start); ++i) {
    const double above = std::exchange(variable.values[i], moved(i, -step));
    change.predicted.add(variable.gradient[i] * (above - variable.values[i]));
  }
  change.found -= objective();
  std::ranges::copy(start, variable.values);
  return change;
}

template <class T>
GradientCheck check_variable(const Objective& objective, const Variable<T>& variable) {
  const std::string what = "the gradient of " + variable.name;
  for (const bool uphill : {true, false}) {
    const Change first = change_of(objective, variable, steps[0], uphill);
    if (first.found == 0 && first.predicted.squares == 0) {
      return {Outcome::blind, blindness_text({what})};
    }
    if (!first.agrees() && std::none_of(steps.begin() + 1, steps.end(), [&](double step) {
          return change_of(objective, variable, step, uphill).agrees();
        })) {
      return {Outcome::differs,
              std::format("{} predicts a change of {:.4g}, where finite differences give {:.4g}",
                          what, first.predicted.value, first.found)};
    }
  }
  return {};
}

}  // namespace

FirstCall::FirstCall(const KernelCall& coming) : call(coming) {
  for (const Tensor& state : coming.layer().operands.states) {
    const float* values = coming.frame.at<float>(state);
    states.emplace_back(values, values + state.count());
  }
}

GradientCheck check_gradients(const FirstCall& first, const KernelCall& backward) {
  const engine::LayerOperands& operands = backward.layer().operands;
  const engine::Frame& frame = backward.frame;
  // A tensor that is given twice moves in both places.
  std::map<std::pair<engine::BufferId, int64_t>, Variable<double>> inputs;
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    if (const Tensor& gradient = operands.input_gradients[i]) {
      const Variable<double> zero{"input " + std::to_string(i + 1),
                                  frame.at<double>(operands.inputs[i]),
                                  std::vector<double>(gradient.count())};
      std::vector<double>& sum =
          inputs.try_emplace({operands.inputs[i].buffer, operands.inputs[i].offset}, zero)
              .first->second.gradient;
      std::transform(sum.begin(), sum.end(), frame.at<double>(gradient), sum.begin(),
                     std::plus<>());
    }
  }
  std::vector<Variable<float>> parameters;
  for (size_t i = 0; i < operands.parameters.size(); ++i) {
    const float* gradient = frame.at<float>(operands.parameter_gradients[i]);
    parameters.push_back({backward.layer().layer->parameter_names[i],
                          frame.at<float>(operands.parameters[i]),
                          {gradient, gradient + operands.parameters[i].count()}});
  }

  const Objective objective(first, backward);
  GradientCheck worst;
  bool has_gradient = false;
  const auto add = [&](const auto& variable) {
    const GradientCheck one = check_variable(objective, variable);
    worst = one.outcome > worst.outcome ? one : worst;
    has_gradient = has_gradient || variable.has_gradient();
  };
  std::ranges::for_each(parameters, add);
  const bool parameters_differ = worst.outcome == Outcome::differs;
  for (const auto& [place, input] : inputs) {
    add(input);
  }
  // A layer may freeze its parameters or stop its inputs' gradients, but to do both is to do
  // nothing.
  if (parameters_differ && !inputs.empty() && !has_gradient) {
    worst = {Outcome::missing, "gives 0 for every gradient: " + worst.text};
  }
  // The calls above may have overwritten the gradients and the states.
  objective();
  return worst;
}

}  // namespace oracle

// One element is moved at a time, so the results that it does not reach keep their bits and add no
// noise. No one step suits every layer, so there is a ladder of them, and each estimate carries its
// own uncertainty: the gap between its two one-sided slopes, which a kink or a curve opens, plus
// the rounding of the results that moved.
#include "core/check/differences.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <plugbench/random.hpp>

#include "core/check/witness.hpp"

namespace plugbench::check {
namespace {

// As shares of an element's size. The likeliest to settle the matter come first.
constexpr std::array<double, 6> steps{0x1p-7, 0x1p-9, 0x1p-5, 0x1p-11, 0x1p-3, 0x1p-13};
constexpr double rounding = 0x1p-22;
// As shares of a gradient's size: the error that is let pass, and the most uncertainty with which
// an agreement counts.
constexpr double allowed_share = 0.01;
constexpr double tight_share = 0.02;
constexpr double telling_share = 0.2;

double root_mean_square(std::span<const float> values) {
  double squares = 0;
  for (const double value : values) {
    squares += value * value;
  }
  return std::sqrt(squares / static_cast<double>(values.size()));
}

struct Estimate {
  double slope;
  double uncertainty;
  double step = 0;
};

// The loss, or the sum of the outputs times their gradients.
class Objective {
 public:
  explicit Objective(LayerRun& run) : run_(run) {
    if (run.loss() != nullptr) {
      run.run();
      base_loss_ = run.loss()->as<double>().front();
      return;
    }
    const std::span<float> weights = run.output_gradient()->as<float>();
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      weights[i] = 2 * pb::Random(4).uniform(i) - 1;
    }
    run.run();
    const std::span<const float> output = run.output()->as<float>();
    base_output_.assign(output.begin(), output.end());
    usual_size_ = root_mean_square(output);
  }

  [[nodiscard]] Estimate estimate(float& element, double step) const {
    const float kept = element;
    const auto slope_at = [&](double offset) {
      element = static_cast<float>(kept + offset);
      const Estimate moved = change();
      const double distance = static_cast<double>(element) - kept;
      return Estimate{moved.slope / distance, moved.uncertainty / std::abs(distance)};
    };
    const Estimate right = slope_at(step);
    const Estimate left = slope_at(-step);
    element = kept;
    return {(right.slope + left.slope) / 2,
            std::abs(right.slope - left.slope) + std::max(right.uncertainty, left.uncertainty),
            step};
  }

 private:
  [[nodiscard]] Estimate change() const {
    try {
      run_.loss() != nullptr ? run_.run() : run_.forward();
    } catch (const pb::Error&) {
      // The step has left the layer's domain.
      return {std::nan(""), 0};
    }
    if (run_.loss() != nullptr) {
      return {run_.loss()->as<double>().front() - base_loss_, rounding * std::abs(base_loss_)};
    }
    const std::span<const float> output = run_.output()->as<float>();
    const std::span<const float> weights = run_.output_gradient()->as<float>();
    double total = 0;
    double squares = usual_size_ * usual_size_;
    for (size_t i = 0; i < output.size(); ++i) {
      if (output[i] != base_output_[i]) {
        total += weights[i] * (static_cast<double>(output[i]) - base_output_[i]);
        squares += std::pow(weights[i] * (std::abs(output[i]) + usual_size_), 2);
      }
    }
    return {total, rounding * std::sqrt(squares)};
  }

  LayerRun& run_;
  double base_loss_ = 0;
  std::vector<float> base_output_;
  double usual_size_ = 0;
};

// A ReLU leaves many exact zeros, and at a tie a maximum has no derivative. Values keep their signs
// and do not grow, so that they stay in the layer's domain.
void break_ties(std::span<float> values, const pb::Random& random) {
  const auto usual = static_cast<float>(root_mean_square(values));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const float draw = random.uniform(i);
    values[i] = values[i] == 0 ? usual * (0.1F + 0.4F * draw) : values[i] * (1 - draw / 8);
  }
}

// The largest, both ends, and some from anywhere.
std::vector<int64_t> elements_to_move(std::span<const float> gradient, int64_t count) {
  const auto largest = std::ranges::max_element(gradient, {}, [](float x) { return std::abs(x); });
  std::vector<int64_t> chosen{largest - gradient.begin(), std::ssize(gradient) - 1, 0};
  while (std::ssize(chosen) < count) {
    chosen.push_back(pb::Random(5).below(std::ssize(gradient), std::ssize(chosen)));
  }
  std::ranges::sort(chosen);
  chosen.erase(std::ranges::unique(chosen).begin(), chosen.end());
  return chosen;
}

// Fewer for a layer whose every call is much work.
int64_t affordable_elements(const LayerRun& run) {
  constexpr double budget = 5e7;
  const PbLayerPlan& plan = *run.layer().plan;
  const pb::Shape shape(plan.output_shape, plan.output_shape + plan.output_rank);
  const double work = static_cast<double>(pb::element_count(shape)) * 16 +
                      static_cast<double>(plan.forward_macs) * static_cast<double>(shape[0]);
  return static_cast<int64_t>(std::clamp(budget / work, 4.0, 32.0));
}

enum class Agreement { agrees, unclear, differs };

// To differ, the two most certain estimates must both lie apart from the gradient, and together.
// No finer step may gainsay them: a coarse one strides over ripples and stairs.
Agreement judge(double gradient, double size, std::vector<Estimate>& estimates) {
  std::ranges::sort(estimates, {}, &Estimate::uncertainty);
  const auto excludes = [&](const Estimate& each) {
    return std::abs(each.slope - gradient) > each.uncertainty + allowed_share * size;
  };
  const auto gap = [&](const Estimate& each) {
    return std::abs(each.slope - estimates[0].slope) - std::abs(estimates[0].slope - gradient) / 4;
  };
  const auto gainsays = [&](const Estimate& each) {
    const bool sides_with_gradient =
        std::abs(each.slope - gradient) < std::abs(estimates[0].slope - gradient) / 4;
    return each.step < estimates[0].step && (sides_with_gradient || gap(each) > each.uncertainty);
  };
  if (estimates.size() >= 2 && excludes(estimates[0]) && excludes(estimates[1]) &&
      gap(estimates[1]) < 0 && std::ranges::none_of(estimates, gainsays)) {
    return Agreement::differs;
  }
  const bool tells = std::ranges::any_of(estimates, [&](const Estimate& each) {
    return !excludes(each) && (each.uncertainty <= telling_share * size || each.slope == gradient);
  });
  return tells ? Agreement::agrees : Agreement::unclear;
}

}  // namespace

std::vector<std::string> compare_with_differences(LayerRun& run) {
  for (int64_t i = 0; i < std::ssize(run.variables()); ++i) {
    break_ties(run.variables()[i].value->as<float>(), pb::Random(6).fork(i));
  }
  const Objective objective(run);
  // A layer that ends in the loss overwrites them in every call.
  std::vector<std::vector<float>> gradients;
  for (const LayerRun::Variable& variable : run.variables()) {
    const std::span<const float> values = variable.gradient->as<float>();
    gradients.emplace_back(values.begin(), values.end());
  }
  std::vector<std::string> unclear;
  for (size_t i = 0; i < gradients.size(); ++i) {
    const auto [value, gradient_buffer] = run.variables()[i];
    const double usual_value = root_mean_square(value->as<float>());
    const double usual_gradient = root_mean_square(gradients[i]);
    bool told = false;
    for (const int64_t index : elements_to_move(gradients[i], affordable_elements(run))) {
      float& element = value->as<float>()[index];
      const double gradient = gradients[i][index];
      const double size = std::max(std::abs(gradient), usual_gradient);
      const double reach = usual_value > 0 ? std::max<double>(std::abs(element), usual_value) : 1;
      std::vector<Estimate> estimates;
      bool settled = false;
      for (size_t rung = 0; rung < steps.size() && !settled; ++rung) {
        const Estimate next = objective.estimate(element, steps.at(rung) * reach);
        if (std::isfinite(next.slope)) {
          estimates.push_back(next);
          settled = next.uncertainty <= tight_share * size &&
                    std::abs(next.slope - gradient) <= allowed_share * size;
        }
      }
      const Agreement agreement = settled ? Agreement::agrees : judge(gradient, size, estimates);
      if (agreement == Agreement::differs) {
        fail(std::format("{} gave {:.4g} for {}, and finite differences give {:.4g}",
                         run.layer().slot("backward"), gradient,
                         gradient_buffer->element_name(index), estimates.front().slope),
             run.loss() != nullptr
                 ? "make each gradient the derivative of what is added to the loss, a mean over "
                   "the batch"
                 : "make 'backward' the derivative of 'forward', times the output's gradient; a "
                   "parameter's is summed over the whole batch");
      }
      told = told || agreement == Agreement::agrees;
    }
    if (!told) {
      unclear.push_back(gradient_buffer->name() + " in layer '" + run.layer().name + "'");
    }
  }
  return unclear;
}

}  // namespace plugbench::check

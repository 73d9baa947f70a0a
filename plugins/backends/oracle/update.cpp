// An update is checked by applying its rule to single elements. How far its result may be off is
// found by applying it again, to operands that are as far off as they may be.
#include <array>
#include <plugbench/options.hpp>

#include "plugins/backends/oracle/checks.hpp"
#include "plugins/backends/passes/small_weights.hpp"

namespace oracle {
namespace {

// The weight, and then its state.
using Element = std::vector<double>;
using Rule = std::function<Element(Element, double gradient)>;

double decay_of(const pb::Options& options, const engine::WeightUpdate& update) {
  return update.master.shape.size() >= 2 ? options.real("weight_decay") : 0;
}

Rule sgd_rule(const pb::Options& options, double decay, const PbStepState& step) {
  return [=](Element element, double gradient) {
    double direction = gradient * step.gradient_scale + decay * element[0];
    if (const double momentum = options.real("momentum"); momentum > 0) {
      element[1] = momentum * element[1] + direction;
      direction = options.boolean("nesterov") ? direction + momentum * element[1] : element[1];
    }
    element[0] -= options.real("learning_rate") * step.learning_rate_factor * direction;
    return element;
  };
}

Rule adam_rule(const pb::Options& options, double decay, const PbStepState& step) {
  return [=](const Element& element, double gradient) {
    const double rate = options.real("learning_rate") * step.learning_rate_factor;
    const double beta1 = options.real("beta1");
    const double beta2 = options.real("beta2");
    const bool decoupled = options.boolean("decoupled");
    gradient = gradient * step.gradient_scale + (decoupled ? 0 : decay * element[0]);
    const double mean = beta1 * element[1] + (1 - beta1) * gradient;
    const double square = beta2 * element[2] + (1 - beta2) * gradient * gradient;
    const auto unbiased = [&](double moment, double beta) {
      return moment / (1 - std::pow(beta, static_cast<double>(step.update)));
    };
    const double change =
        unbiased(mean, beta1) / (std::sqrt(unbiased(square, beta2)) + options.real("epsilon"));
    return Element{element[0] * (1 - (decoupled ? rate * decay : 0)) - rate * change, mean, square};
  };
}

Rule own_rule(const engine::WeightUpdate& update, const PbStepState& step) {
  return [&update, step](const Element& element, double gradient) {
    std::vector<float> values(element.begin(), element.end());
    std::vector<float*> state;
    for (size_t i = 1; i < values.size(); ++i) {
      state.push_back(&values[i]);
    }
    alignas(engine::alignment_bytes) std::array<std::byte, PB_OPTIMIZER_WORKSPACE_BYTES> workspace;
    PbContext context = pb::serial_context();
    context.state = &step;
    context.workspace = workspace.data();
    context.workspace_bytes = workspace.size();
    const auto given = static_cast<float>(gradient);
    const PbUpdate one{PB_UPDATE_SIZE,
                       update.weight_name.c_str(),
                       std::ssize(update.master.shape),
                       1,
                       values.data(),
                       &given,
                       state.data()};
    pb::call(update.table->update, update.optimizer, &context, &one);
    return Element(values.begin(), values.end());
  };
}

Rule rule_of(const engine::WeightUpdate& update, const PbModelRequest& request,
             const PbStepState& step) {
  if (step.skip != 0) {
    return [](const Element& element, double /*gradient*/) { return element; };
  }
  if (update_oracle_of(request) == UpdateOracle::its_own) {
    return own_rule(update, step);
  }
  const pb::Options options(request.optimizer_options);
  return (update.optimizer_name == "sgd" ? sgd_rule : adam_rule)(options, decay_of(options, update),
                                                                 step);
}

std::vector<Estimate> estimates_of(const Rule& rule, const Element& before, Estimate gradient) {
  const Element after = rule(before, gradient.value);
  std::vector<Estimate> estimates;
  estimates.reserve(after.size());
  for (size_t i = 0; i < after.size(); ++i) {
    estimates.push_back({after[i], 2 * fp32_unit * std::abs(before[i]) +
                                       few_units * std::abs(after[i] - before[i])});
  }
  const auto allow = [&](const Element& other) {
    for (size_t i = 0; i < after.size(); ++i) {
      estimates[i].tolerance += std::abs(other[i] - after[i]);
    }
  };
  const double slack = gradient.tolerance + few_units * std::abs(gradient.value);
  allow(rule(before, gradient.value + slack));
  allow(rule(before, gradient.value - slack));
  // Below this, the CPU flushes a square to 0.
  constexpr double flushed = 2e-38;
  for (size_t slot = 1; slot < before.size(); ++slot) {
    Element other = before;
    other[slot] += few_units * std::abs(other[slot]) + flushed;
    allow(rule(other, gradient.value));
  }
  return estimates;
}

}  // namespace

UpdateOracle update_oracle_of(const PbModelRequest& request) {
  // A plugin that takes a bundled optimizer's name is held to its rule only if it looks the same.
  if (engine::has_bundled_rule(request)) {
    return UpdateOracle::formula;
  }
  const PbOptimizerInterface& table = *request.optimizer_table;
  const bool runs_alone = (table.flags & PB_OPTIMIZER_ELEMENTWISE) != 0 &&
                          (table.device_types & PB_DEVICE_BIT(PB_DEVICE_CPU)) != 0;
  return runs_alone ? UpdateOracle::its_own : UpdateOracle::unavailable;
}

void expect_update(const engine::WeightUpdate& update, const std::map<int64_t, Estimate>& gradients,
                   Inspection& inspection) {
  const Rule rule = rule_of(update, inspection.audit.request, inspection.read_block().state);
  for (const auto& [index, gradient] : gradients) {
    Element before{inspection.read(update.master, index)};
    for (const Tensor& slot : update.state) {
      before.push_back(inspection.read(slot, index));
    }
    const std::vector<Estimate> after = estimates_of(rule, before, gradient);
    inspection.expect("the new " + update.weight_name, update.master, index,
                      {after[0].value, after[0].tolerance, before[0]});
    inspection.expect("the 16-bit copy of " + update.weight_name, update.copy, index, after[0]);
    for (size_t slot = 0; slot < update.state.size(); ++slot) {
      inspection.expect("state " + std::to_string(slot + 1) + " of " + update.weight_name,
                        update.state[slot], index, after[slot + 1]);
    }
  }
}

void check(const engine::UpdateCall& op, Inspection& inspection) {
  for (const engine::UpdateCall& part : op.parts.empty() ? std::vector(1, op) : op.parts) {
    std::map<int64_t, Estimate> gradients;
    for (const int64_t index : inspection.samples(part.gradient)) {
      gradients[index] = {inspection.read(part.gradient, index)};
    }
    expect_update(part.update, gradients, inspection);
  }
  inspection.run();
}

}  // namespace oracle

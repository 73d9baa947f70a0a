// The checks of a network. Standard ops are the back end's responsibility, so these check the
// network's description and its custom layers, on the calls that a real step makes of them.
#include <algorithm>
#include <cmath>
#include <format>
#include <plugbench/random.hpp>

#include "core/base/text/strings.hpp"
#include "core/tools/check/model/finite_differences.hpp"
#include "core/tools/check/model/model_checks.hpp"

namespace plugbench::check {
namespace {

constexpr const char* without_fusion = "with 'fusion: false'";

Case unfused(Case config) {
  config.fusion = false;
  return config;
}

// Calls `body` with the prepared network, and again with its layers expanded, where that brings
// other custom layers. False if it has no custom layer at all.
bool for_each_form(const ModelFixture& fixture, const Case& config,
                   const std::function<void(TestModel&)>& body, const std::string& condition = "") {
  bool found = false;
  bool expands = false;
  for (const bool fusion : {true, false}) {
    if (fusion || expands) {
      report_condition(fusion              ? condition
                       : condition.empty() ? without_fusion
                                           : condition + " and " + without_fusion);
      TestModel model(fixture, fusion ? config : unfused(config));
      expands = !model.recorder->record.expandable_layers.empty();
      if (model.recorder->record.planned_layers > 0) {
        found = true;
        model.prepare();
        body(model);
      }
    }
  }
  report_condition("");
  return found;
}

// The same, to show `inspect` each call of a custom layer in a step of each phase.
bool for_each_call(const ModelFixture& fixture, const Case& config,
                   const std::function<void(LayerCall&)>& inspect,
                   const std::string& condition = "") {
  const auto body = [&](TestModel& model) {
    model.recorder->inspect = inspect;
    model.step_in_each_phase();
  };
  return for_each_form(fixture, config, body, condition);
}

std::vector<std::string> weight_list(const TestModel& model) {
  std::vector<std::string> list;
  list.reserve(model.info.weights.size());
  for (const pb::TensorInfo& weight : model.info.weights) {
    list.push_back("'" + weight.name + "' " + pb::to_string(weight.shape));
  }
  std::ranges::sort(list);
  return list;
}

// As in "'a' became 'b'", for two lists that differ.
std::string first_change(const std::vector<std::string>& before,
                         const std::vector<std::string>& after) {
  const auto [old, now] = std::ranges::mismatch(before, after);
  return (old != before.end() ? *old : "nothing") + " became " +
         (now != after.end() ? *now : "nothing");
}

Finding check_lifecycle(const Subject& subject) {
  const ModelFixture fixture(subject);
  std::optional<TestModel> first(fixture);
  // Verification describes the network again while the first lives.
  TestModel second(fixture);
  first.reset();
  check_first_steps(second);
  second.report();
  if (!second.recorder->record.expandable_layers.empty()) {
    report_condition(without_fusion);
    TestModel expanded(fixture, unfused(fixture.config));
    if (weight_list(expanded) != weight_list(second)) {
      return failed(
          "the weights differ: " + first_change(weight_list(second), weight_list(expanded)),
          "give the parameters of a layer's 'expand' the names and shapes of its plan's");
    }
    check_first_steps(expanded);
  }
  return passed(second.recorder->record.declined
                    ? "a custom layer declined the CPU, so only its expansion was checked"
                    : "");
}

void check_layer_access(const LayerCall& call) {
  if (call.goes_forward) {
    check_access(call.layer.slot("forward"), call.operands(false), [&] { call.forward(); });
  }
  if (call.goes_backward) {
    check_access(call.layer.slot("backward"), call.operands(true), [&] { call.backward(); });
  }
  // Together, for a `backward` that reads more than `forward` saved.
  if (call.goes_backward && call.goes_forward) {
    std::vector<Operand> operands = call.operands(false);
    for (const LayerCall::Variable& variable : call.variables) {
      operands.push_back({variable.gradient, Access::overwrite});
    }
    check_access(call.layer.slot("backward"), operands, [&] {
      call.forward();
      call.backward();
    });
  }
}

Finding check_buffers(const Subject& subject) {
  const ModelFixture fixture(subject);
  if (!for_each_call(fixture, fixture.config, check_layer_access)) {
    return not_applicable();
  }
  // Partial tiles and narrow types, where the network and this CPU take them.
  Case ragged = fixture.config;
  ragged.batch_size = 3;
  Case narrow = fixture.config;
  narrow.precision = PB_PRECISION_BF16;
  std::vector<std::string> left_out;
  for (const auto& variant : {std::pair{&ragged, "with a batch of 3"}, {&narrow, "in bf16"}}) {
    if (!succeeds(
            [&] { for_each_call(fixture, *variant.first, check_layer_access, variant.second); })) {
      left_out.emplace_back(variant.second);
    }
  }
  return passed(left_out.empty() ? "" : "but it does not run here " + joined(left_out, " or "));
}

Finding check_repeatability(const Subject& subject) {
  const ModelFixture fixture(subject);
  const std::vector<std::string> calls = TestModel(fixture).recorder->record.calls;
  if (const auto again = TestModel(fixture).recorder->record.calls; again != calls) {
    return failed("it described another network the second time: " + first_change(calls, again),
                  "let 'describe' depend on its options and the graph's shapes alone");
  }
  const std::string description = joined(calls);
  Finding finding{.digest = digest_of(Bytes(description.begin(), description.end()))};
  const auto repeat = [&](LayerCall& call) {
    const auto run_with = [&](TaskOrder order) {
      call.context = context_with(order, call.context);
      call.run();
    };
    run_with(TaskOrder::forwards);
    std::vector<Bytes> bits;
    std::vector<Reals> values;
    const std::vector<const GuardedBuffer*> results = call.results();
    for (const GuardedBuffer* result : results) {
      bits.push_back(result->copy());
      values.push_back(result->reals());
      finding.digest = digest_of(result->bytes(), finding.digest);
    }
    for (const TaskOrder order : {TaskOrder::forwards, TaskOrder::backwards, TaskOrder::concurrent,
                                  TaskOrder::concurrent}) {
      run_with(order);
      for (size_t i = 0; i < results.size(); ++i) {
        const std::optional<int64_t> changed = results[i]->first_difference(bits[i]);
        const std::string place = " in layer '" + call.layer.name + "'";
        if (changed && order == TaskOrder::forwards) {
          fail_check(
              results[i]->element_name(*changed) + place + " changed when the call was made again",
              "a recorded step is replayed without the host: keep nothing from call to call but in "
              "the "
              "plan's states, and draw from pb::Random by the context's seed and the step state's "
              "'step'");
        }
        if (changed && relative_distance(results[i]->reals(), values[i]) > rounding_tolerance) {
          fail_check(
              results[i]->name() + place + " depends on how the tasks of 'parallel_for' are dealt",
              "let no task touch what another writes; give each task or thread its own sum");
        }
        if (changed) {
          finding.text = "only to rounding" + place + ", as the threads take their tasks";
        }
      }
    }
  };
  for_each_call(fixture, fixture.config, repeat);
  return finding;
}

Finding check_leaks(const Subject& subject) {
  const ModelFixture fixture(subject);
  const auto repeat = [](const LayerCall& call) {
    check_no_leak("layer '" + call.layer.name + "'", [&] { call.run(); });
  };
  return for_each_call(fixture, fixture.config, repeat) ? passed() : not_applicable();
}

// Checks that a layer which ends in the loss applies the loss's weight and the loss scale.
void check_loss_scaling(LayerCall& call) {
  constexpr double weight = 0.5;
  constexpr float scale = 8;
  const std::string slot = call.layer.slot("backward");
  double& loss = call.loss->as<double>().front();
  call.run();
  const double plain = loss;
  std::vector<Reals> expected;
  for (const LayerCall::Variable& variable : call.variables) {
    for (double& value : expected.emplace_back(variable.gradient->reals())) {
      value *= weight * scale;
    }
    variable.gradient->clear();
  }
  call.arguments.loss_weight *= weight;
  call.step_state().loss_scale *= scale;
  call.backward();
  if (std::abs(loss - (1 + weight) * plain) > rounding_tolerance * std::abs(plain)) {
    fail_check(
        std::format("{} took the loss from {:.4g} to {:.4g}, where it had to add {} times {:.4g}",
                    slot, plain, loss, weight, plain),
        "add the batch's mean loss times 'loss_weight' to *loss, and leave 'loss_scale' out of it");
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    const GuardedBuffer& gradient = *call.variables[i].gradient;
    if (relative_distance(gradient.reals(), expected[i]) > rounding_tolerance) {
      fail_check(
          slot + " does not scale " + gradient.name(),
          "multiply each gradient by the call's 'loss_weight' and the step state's 'loss_scale'");
    }
  }
  call.arguments.loss_weight /= weight;
  call.step_state().loss_scale /= scale;
}

// The function to differentiate: the loss, or else a random weighted sum of the outputs. Runs the
// call once, which leaves that function's gradients in its variables.
std::function<Change()> objective_of(const LayerCall& call) {
  constexpr double rounding = 0x1p-22;
  if (call.loss != nullptr) {
    call.run();
    return [&call, first = *call.arguments.loss] {
      return succeeds([&] { call.run(); })
                 ? Change{*call.arguments.loss - first, rounding * std::abs(first)}
                 : Change{};
    };
  }
  for (size_t k = 0; k < call.outputs.size(); ++k) {
    call.output_gradients[k]->set_floats(
        [random = pb::Random(4 + k)](int64_t i) { return 2 * random.uniform(i) - 1; });
  }
  call.run();
  std::vector<std::pair<Reals, double>> firsts;  // each output's values, and their usual size
  firsts.reserve(call.outputs.size());
  for (const GuardedBuffer* output : call.outputs) {
    firsts.emplace_back(output->reals(), root_mean_square(output->as<float>()));
  }
  return [&call, firsts] {
    if (!succeeds([&] { call.forward(); })) {
      return Change{};
    }
    double total = 0;
    double squares = 0;
    for (size_t k = 0; k < firsts.size(); ++k) {
      const auto& [first, usual] = firsts[k];
      const std::span<const float> output = call.outputs[k]->as<float>();
      const std::span<const float> weights = call.output_gradients[k]->as<float>();
      squares += usual * usual;
      for (size_t i = 0; i < output.size(); ++i) {
        if (output[i] != first[i]) {  // an unchanged output adds no noise
          total += weights[i] * (output[i] - first[i]);
          squares += std::pow(weights[i] * (std::abs(output[i]) + usual), 2);
        }
      }
    }
    return Change{total, rounding * std::sqrt(squares)};
  };
}

// A ReLU leaves many exact zeros, and at a tie a maximum has no derivative. Values keep their signs
// and do not grow, so that they stay in the layer's domain.
void break_ties(const GuardedBuffer& buffer, const pb::Random& random) {
  const std::span<const float> values = buffer.as<float>();
  buffer.set_floats([&, usual = static_cast<float>(root_mean_square(values))](int64_t i) {
    const float draw = random.uniform(i);
    return values[i] == 0 ? usual * (0.1F + 0.4F * draw) : values[i] * (1 - draw / 8);
  });
}

// Fails the check for a wrong gradient, and adds those that cannot be judged to `unclear`.
void check_layer_gradients(const LayerCall& call, std::vector<std::string>& unclear) {
  constexpr double work_budget = 5e7;
  const PbLayerPlan& plan = call.layer.plan;
  const pb::Shape shape(plan.output_shape, plan.output_shape + plan.output_rank);
  const double work = static_cast<double>(pb::element_count(shape)) * 16 +
                      static_cast<double>(plan.forward_macs) * static_cast<double>(shape[0]);
  const auto elements = static_cast<int64_t>(std::clamp(work_budget / work, 4.0, 32.0));
  for (int64_t i = 0; i < std::ssize(call.variables); ++i) {
    break_ties(*call.variables[i].value, pb::Random(6).fork(i));
  }
  const std::function<Change()> objective = objective_of(call);
  std::vector<Differentiable> functions;
  for (const LayerCall::Variable& variable : call.variables) {
    const std::span<const float> gradient = variable.gradient->as<float>();
    functions.push_back({variable.gradient->name(),
                         *variable.value,
                         {gradient.begin(), gradient.end()},
                         std::cref(objective),
                         elements});
  }
  const GradientComparison result = compare_gradients(functions);
  if (!result.fault.empty()) {
    fail_check(call.layer.slot("backward") + " gave " + result.fault,
               call.loss != nullptr
                   ? "make each gradient the derivative of what is added to the loss, a mean over "
                     "the batch"
                   : "make 'backward' the derivative of 'forward', times the output's gradient; a "
                     "parameter's is summed over the whole batch");
  }
  for (const std::string& name : result.unclear) {
    unclear.push_back(name + " in layer '" + call.layer.name + "'");
  }
}

// A layer's expansion defines it, and may treat a factor as constant on purpose, so the back end's
// `verify` compares such a layer with that. Any other must match its own finite differences.
Finding check_gradients(const Subject& subject) {
  const ModelFixture fixture(subject);
  std::vector<std::string> unclear;
  bool applies = false;
  const auto differentiate = [&](LayerCall& call) {
    applies = applies || call.goes_backward;
    if (call.goes_backward && call.loss != nullptr) {
      check_loss_scaling(call);
    }
    if (call.goes_backward && call.layer.table.expand == nullptr) {
      check_layer_gradients(call, unclear);
    }
  };
  for_each_form(fixture, fixture.config, [&](TestModel& model) {
    const std::set<std::string> expandable = model.recorder->record.expandable_layers;
    applies = applies || !expandable.empty();
    model.perturb_weights();
    model.recorder->inspect = differentiate;
    model.step_in_each_phase();
    model.recorder->inspect = nullptr;
    Properties unchecked;  // by layer, with the reason
    if (const auto fault = catch_status(PB_WRONG, [&] { unchecked = model.verify(); })) {
      fail_check(
          *fault,
          "make the results and gradients of its kernels those of its oracle: its 'expand', or "
          "else its own kernels in fp64");
    }
    for (const auto& [layer, reason] : unchecked) {
      // Inside an expansion, the back end puts the outer layers' names in front.
      const auto is_named = [&path = layer](const std::string& name) {
        return path == name || path.ends_with("." + name);
      };
      if (std::ranges::any_of(expandable, is_named)) {
        unclear.push_back(reason);
      }
    }
  });
  return !unclear.empty() ? not_judged(unclear) : applies ? passed() : not_applicable();
}

}  // namespace

std::vector<Check> network_checks() {
  return {{"slots", check_model_slots},
          {"lifecycle", check_lifecycle, "slots"},
          {"errors", check_model_errors, "lifecycle"},
          {"buffers", check_buffers, "lifecycle"},
          {"repeatability", check_repeatability, "buffers"},
          {"leaks", check_leaks, "buffers"},
          {"gradients", check_gradients, "repeatability"},
          {"evaluator", check_evaluator, "lifecycle"}};
}

}  // namespace plugbench::check

// Branches and loops. A network has neither, so a branch is chosen and a loop unrolled as it loads.
#include <algorithm>
#include <format>
#include <span>

#include "plugins/workloads/onnx/operation.hpp"
#include "plugins/workloads/onnx/operators/tensor_functions.hpp"

namespace onnx_model {
namespace {

Values outputs_of_graph(Operation& op, const char* name, const Values& arguments, size_t count) {
  Values outputs = op.run_graph(name, arguments);
  if (outputs.size() != count) {
    throw pb::Error(std::format("its {} has {} outputs, not {}", name, outputs.size(), count));
  }
  return outputs;
}

Values if_operator(Operation& op) {
  const Value condition = as_scalar(op.input(0));
  const auto branch = [&op](bool holds) {
    op.ignore(holds ? "else_branch" : "then_branch");
    return outputs_of_graph(op, holds ? "then_branch" : "else_branch", {}, op.output_count());
  };
  if (const std::optional<double> fixed = known_scalar(condition)) {
    return branch(*fixed != 0);
  }
  Values results = branch(true);
  const Values others = branch(false);
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].sequence || others[i].sequence || results[i].shape != others[i].shape) {
      throw pb::Unsupported(
          "its condition depends on the values of the model's inputs, so its branches must give "
          "tensors of the same shapes");
    }
    results[i] = apply("where", {condition, results[i], others[i]});
  }
  return results;
}

// The values that one round of a body hands to the next, and those that it adds to each stack.
struct Rounds {
  Rounds(const Operation& op, std::span<const Value> first) : carried(first.begin(), first.end()) {
    if (op.output_count() < carried.size()) {
      throw pb::Error("it must have an output for each value that it carries");
    }
    stacks.resize(op.output_count() - carried.size());
  }

  void take(std::span<const Value> outputs) {
    carried.assign(outputs.begin(), outputs.begin() + std::ssize(carried));
    for (size_t i = 0; i < stacks.size(); ++i) {
      stacks[i].push_back(outputs[carried.size() + i]);
    }
  }

  // A loop of no rounds has stacks with nothing in them, but only its body can give their shapes.
  // So that runs once all the same, and `count` says how many of the rounds are real.
  [[nodiscard]] Values results(Values last, int64_t count, const Shape& axes) const {
    for (size_t i = 0; i < stacks.size(); ++i) {
      last.push_back(slice(stacked(stacks[i], axes[i]), axes[i], 0, count));
    }
    return last;
  }

  Values carried;
  std::vector<Values> stacks;
};

Values loop_operator(Operation& op) {
  const Value limit = op.optional_input(0);
  const Value condition = op.optional_input(1);
  if (!limit && !condition) {
    throw pb::Error("it has neither a trip count nor a condition, and would never end");
  }
  const int64_t most = limit ? known_integer(limit, "its trip count") : INT64_MAX;
  // With no condition among the inputs, that of the body has no effect.
  const auto goes_on = [&](const Value& truth) {
    return !condition || known_integer(truth, "its condition") != 0;
  };
  Rounds rounds(op, std::span(op.inputs).subspan(std::min<size_t>(2, op.inputs.size())));
  const auto run_round = [&](int64_t round) {
    Values arguments{op.builder.scalar(static_cast<double>(round), Kind::integer),
                     op.builder.scalar(1, Kind::boolean)};
    arguments.insert(arguments.end(), rounds.carried.begin(), rounds.carried.end());
    const Values outputs = outputs_of_graph(op, "body", arguments, 1 + op.output_count());
    rounds.take(std::span(outputs).subspan(1));
    return outputs[0];
  };
  int64_t count = 0;
  for (Value truth = condition; count < most && goes_on(truth); ++count) {
    truth = run_round(count);
  }
  const Values last = rounds.carried;
  if (count == 0 && !rounds.stacks.empty()) {
    run_round(0);
  }
  op.ignore("body");
  return rounds.results(last, count, Shape(rounds.stacks.size()));
}

Shape one_for_each(Operation& op, const char* name, size_t count) {
  Shape values = op.integers(name, Shape(count));
  if (values.size() != count) {
    throw pb::Error(std::format("its attribute '{}' must have {} numbers", name, count));
  }
  return values;
}

Values scan_operator(Operation& op) {
  if (op.opset < 9) {
    throw pb::Unsupported("its form with a batch axis, from before opset 9, is not supported");
  }
  const std::span<const Value> inputs = op.tensors();
  const int64_t scanned_count = op.integer("num_scan_inputs");
  if (scanned_count < 1 || scanned_count > std::ssize(inputs)) {
    throw pb::Error(std::format("it cannot scan {} of its inputs", scanned_count));
  }
  const std::span<const Value> scanned = inputs.last(scanned_count);
  Rounds rounds(op, inputs.first(inputs.size() - scanned.size()));
  const Shape axes = one_for_each(op, "scan_input_axes", scanned.size());
  const Shape backwards = one_for_each(op, "scan_input_directions", scanned.size());
  const auto length_of = [&](size_t i) { return scanned[i].shape[scanned[i].axis(axes[i])]; };
  const int64_t count = length_of(0);
  const Values first = rounds.carried;
  for (int64_t round = 0; round < std::max<int64_t>(count, 1); ++round) {
    Values arguments = rounds.carried;
    for (size_t i = 0; i < scanned.size(); ++i) {
      if (length_of(i) != count) {
        throw pb::Error("the axes that it scans must be equally long");
      }
      Shape part = scanned[i].shape;
      part.erase(part.begin() + scanned[i].axis(axes[i]));
      const int64_t place = backwards[i] != 0 ? count - 1 - round : round;
      arguments.push_back(count > 0 ? part_at(scanned[i], axes[i], place)
                                    : op.builder.constant(part, {0}, scanned[i].kind));
    }
    rounds.take(outputs_of_graph(op, "body", arguments, op.output_count()));
  }
  const Shape prepends = one_for_each(op, "scan_output_directions", rounds.stacks.size());
  for (size_t i = 0; i < prepends.size(); ++i) {
    if (prepends[i] != 0) {
      std::ranges::reverse(rounds.stacks[i]);
    }
  }
  return rounds.results(count > 0 ? rounds.carried : first, count,
                        one_for_each(op, "scan_output_axes", rounds.stacks.size()));
}

Operators control_flow_operators() {
  return {{"If", if_operator}, {"Loop", loop_operator}, {"Scan", scan_operator}};
}

const Registration control_flow_registration(control_flow_operators);

}  // namespace
}  // namespace onnx_model

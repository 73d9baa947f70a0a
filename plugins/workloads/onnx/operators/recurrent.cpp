// RNN, GRU and LSTM, unrolled. The input's share of every step is one product before the loop.
#include <algorithm>
#include <format>
#include <limits>

#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "plugins/workloads/onnx/operators/operands.hpp"

namespace onnx_model {
namespace {

using Gate = std::function<Value(const Value&)>;

Value clipped(const Value& x, double least, double most) {
  return apply("clip", {x}, pb::Spec().set("minimum", least).set("maximum", most));
}

// A node lists alphas and betas only for those activations that take them.
class GateParameters {
 public:
  GateParameters(Operation& node, const char* name)
      : values_(node.reals(name, std::vector<double>{})) {}
  double next(double usual) { return used_ < values_.size() ? values_[used_++] : usual; }

 private:
  std::vector<double> values_;
  size_t used_ = 0;
};

Gate gate_named(const std::string& given, GateParameters& alphas, GateParameters& betas) {
  const std::string name = plugbench::lower_case(given);
  const auto above = [](const Value& x, double limit, const Value& otherwise) {
    return apply("where", {apply("greater_equal", {x, x.builder->scalar(limit)}), x, otherwise});
  };
  if (name == "relu" || name == "tanh" || name == "sigmoid" || name == "softplus") {
    return [name](const Value& x) { return apply(name, {x}); };
  }
  if (name == "softsign") {
    return [](const Value& x) { return x / (apply("abs", {x}) + 1); };
  }
  if (name == "affine") {
    return [a = alphas.next(1), b = betas.next(0)](const Value& x) { return x * a + b; };
  }
  if (name == "scaledtanh") {
    return [a = alphas.next(1), b = betas.next(1)](const Value& x) {
      return apply("tanh", {x * b}) * a;
    };
  }
  if (name == "hardsigmoid") {
    return [a = alphas.next(0.2), b = betas.next(0.5)](const Value& x) {
      return clipped(x * a + b, 0, 1);
    };
  }
  if (name == "leakyrelu") {
    return [=, a = alphas.next(0.01)](const Value& x) { return above(x, 0, x * a); };
  }
  if (name == "thresholdedrelu") {
    return [=, a = alphas.next(1)](const Value& x) { return above(x, a, x.builder->scalar(0)); };
  }
  if (name == "elu") {
    return [=, a = alphas.next(1)](const Value& x) { return above(x, 0, apply("elu", {x}) * a); };
  }
  throw pb::Error("there is no activation " + plugbench::in_quotes(given));
}

// The weights and activations of one direction.
struct Cell {
  int64_t hidden = 0;
  Value weight;     // of the state
  Value bias;       // of the state, where the input's product cannot take it over
  Value peepholes;  // for an LSTM
  std::vector<Gate> gates;

  // The share of `count` gates, from the gate `first` on.
  [[nodiscard]] Value part(const Value& x, int64_t axis, int64_t first, int64_t count = 1) const {
    return slice(x, axis, first * hidden, (first + count) * hidden);
  }
  [[nodiscard]] static Value product(const Value& state, const Value& weight,
                                     const Value& bias = {}) {
    return state.builder->op("linear", {state, weight, bias});
  }
};

struct Recurrence {
  int64_t gates;
  std::vector<std::string> activations;  // the usual ones
  // From the input's share and the states to the next states. The first state is the output.
  std::function<Values(const Cell&, const Value&, const Values&)> step;
  size_t states = 1;
  bool keeps_state_bias = false;
};

class Unrolling {
 public:
  Unrolling(Operation& node, Recurrence recurrence)
      : node_(node), recurrence_(std::move(recurrence)), batch_first_(node.flag("layout")) {
    direction_ = choice_of(node, "direction", {"forward", "reverse", "bidirectional"});
    directions_ = direction_ == "bidirectional" ? 2 : 1;
    require_rank(node.input(0), 3, 3, "its input X");
    require_rank(node.input(1), 3, 3, "its input W");
    require_rank(node.input(2), 3, 3, "its input R");
    x_ = swapped(node.input(0));
    hidden_ = node.input(2).shape[2];
    if (node.integer("hidden_size", hidden_) != hidden_) {
      throw pb::Error("its hidden_size does not fit its input R " +
                      pb::to_string(node.input(2).shape));
    }
    lengths_ = node.optional_input(4);
    if (lengths_) {
      require_shape(lengths_, {batch()}, "its input sequence_lens");
      lengths_ = reshape(lengths_, {batch(), 1});
    }
    read_gates();
  }

  Values results() {
    // For each output, its part from each direction.
    std::vector<Values> parts(1 + recurrence_.states);
    for (int64_t direction = 0; direction < directions_; ++direction) {
      const Values own = run(direction);
      for (size_t i = 0; i < own.size(); ++i) {
        parts[i].push_back(own[i]);
      }
    }
    const Value y = concat(parts[0], 1);
    Values all{batch_first_ ? transpose(y, {2, 0, 1, 3}) : y};
    for (size_t i = 1; i < parts.size(); ++i) {
      all.push_back(swapped(concat(parts[i], 0)));
    }
    return all;
  }

 private:
  [[nodiscard]] int64_t batch() const { return x_.shape[1]; }
  [[nodiscard]] Value swapped(const Value& x) const {
    return batch_first_ ? transpose(x, {1, 0, 2}) : x;
  }

  void read_gates() {
    const std::vector<std::string> names = node_.texts("activations");
    const std::vector<std::string>& usual = recurrence_.activations;
    const size_t count = usual.size() * directions_;
    if (!names.empty() && names.size() < count) {
      throw pb::Error(std::format("it needs {} activations, not {}", count, names.size()));
    }
    GateParameters alphas(node_, "activation_alpha");
    GateParameters betas(node_, "activation_beta");
    for (size_t i = 0; i < count; ++i) {
      gates_.push_back(
          gate_named(names.empty() ? usual[i % usual.size()] : names[i], alphas, betas));
    }
  }

  // One direction's part of an input that may be left out.
  [[nodiscard]] Value share_of(size_t input, const char* name, int64_t direction,
                               const Shape& shape) const {
    const Value all = node_.builder.trained(node_.optional_input(input));
    Shape expected = shape;
    expected.insert(expected.begin(), directions_);
    if (all) {
      require_shape(all, expected, std::string("its input ") + name);
    }
    return all ? part_at(all, 0, direction) : all;
  }

  [[nodiscard]] Value first_state(size_t index, int64_t direction) const {
    const Value all = node_.builder.frozen(node_.optional_input(5 + index));
    if (!all) {
      return node_.builder.constant({batch(), hidden_}, {0});
    }
    const int64_t axis = batch_first_ ? 1 : 0;
    Shape shape{batch(), hidden_};
    shape.insert(shape.begin() + axis, directions_);
    require_shape(all, shape, "its initial state");
    return part_at(all, axis, direction);
  }

  // The outputs as [steps, 1, batch, hidden], and each last state as [1, batch, hidden].
  [[nodiscard]] Values run(int64_t direction) const {
    Builder& builder = node_.builder;
    const int64_t width = recurrence_.gates * hidden_;
    const auto gates = gates_.begin() + direction * std::ssize(recurrence_.activations);
    Cell cell{hidden_,
              share_of(2, "R", direction, {width, hidden_}),
              {},
              share_of(7, "P", direction, {3 * hidden_}),
              {gates, gates + std::ssize(recurrence_.activations)}};
    Value bias = share_of(3, "B", direction, {2 * width});
    if (bias) {
      const Value of_state = slice(bias, 0, width, 2 * width);
      const Value of_input = slice(bias, 0, 0, width);
      bias = recurrence_.keeps_state_bias ? of_input : of_input + of_state;
      cell.bias = recurrence_.keeps_state_bias ? of_state : Value{};
    }
    const Value shares = Cell::product(x_, share_of(1, "W", direction, {width, x_.shape[2]}), bias);
    Values states;
    for (size_t i = 0; i < recurrence_.states; ++i) {
      states.push_back(first_state(i, direction));
    }
    const int64_t steps = x_.shape[0];
    const bool backwards = direction == 1 || direction_ == "reverse";
    Values outputs;
    for (int64_t i = 0; i < steps; ++i) {
      const int64_t time = backwards ? steps - 1 - i : i;
      Values next = recurrence_.step(cell, part_at(shares, 0, time), states);
      outputs.push_back(next[0]);
      // Past its length, a sequence gives zeros and keeps its states.
      if (lengths_) {
        const Value runs =
            apply("greater", {lengths_, builder.scalar(static_cast<double>(time), Kind::integer)});
        outputs.back() = apply("where", {runs, next[0], builder.scalar(0)});
        for (size_t state = 0; state < next.size(); ++state) {
          next[state] = apply("where", {runs, next[state], states[state]});
        }
      }
      states = std::move(next);
    }
    if (backwards) {
      std::ranges::reverse(outputs);
    }
    Values results{reshape(concat(outputs, 0), {steps, 1, batch(), hidden_})};
    for (const Value& state : states) {
      results.push_back(with_axis(state, 0));
    }
    return results;
  }

  Operation& node_;
  Recurrence recurrence_;
  bool batch_first_;
  std::string direction_;
  int64_t directions_ = 1;
  int64_t hidden_ = 0;
  Value x_;
  Value lengths_;
  std::vector<Gate> gates_;
};

// What bounds the argument of a gate.
Gate clip_of(Operation& node) {
  const double bound = node.real("clip", std::numeric_limits<double>::infinity());
  return [bound](const Value& x) { return clipped(x, -bound, bound); };
}

Values unroll_rnn(Operation& node) {
  const auto step = [clip = clip_of(node)](const Cell& cell, const Value& x, const Values& states) {
    return Values{cell.gates[0](clip(Cell::product(states[0], cell.weight) + x))};
  };
  return Unrolling(node, {1, {"tanh"}, step}).results();
}

// The gates are: update, reset, candidate.
Values unroll_gru(Operation& node) {
  const bool resets_last = node.flag("linear_before_reset");
  const auto step = [=, clip = clip_of(node)](const Cell& cell, const Value& x,
                                              const Values& states) {
    const Value& state = states[0];
    const Value own =
        Cell::product(state, cell.part(cell.weight, 0, 0, resets_last ? 3 : 2), cell.bias);
    const auto gate = [&](int64_t index) {
      return cell.gates[0](clip(cell.part(own, 1, index) + cell.part(x, 1, index)));
    };
    const Value remembered = resets_last
                                 ? gate(1) * cell.part(own, 1, 2)
                                 : Cell::product(gate(1) * state, cell.part(cell.weight, 0, 2));
    const Value candidate = cell.gates[1](clip(remembered + cell.part(x, 1, 2)));
    return Values{candidate + gate(0) * (state - candidate)};
  };
  return Unrolling(node, {3, {"sigmoid", "tanh"}, step, 1, resets_last}).results();
}

// The gates are: input, output, forget, candidate. The first three may have peepholes.
Values unroll_lstm(Operation& node) {
  const auto step = [coupled = node.flag("input_forget"), clip = clip_of(node)](
                        const Cell& cell, const Value& x, const Values& states) {
    const Value all = Cell::product(states[0], cell.weight) + x;
    const auto gate = [&](int64_t index, const Value& memory) {
      const Value sum = cell.part(all, 1, index);
      return cell.gates[0](
          clip(cell.peepholes ? sum + cell.part(cell.peepholes, 0, index) * memory : sum));
    };
    const Value input = gate(0, states[1]);
    const Value kept = (coupled ? 1 - input : gate(2, states[1])) * states[1];
    const Value memory = kept + input * cell.gates[1](clip(cell.part(all, 1, 3)));
    return Values{gate(1, memory) * cell.gates[2](memory), memory};
  };
  return Unrolling(node, {4, {"sigmoid", "tanh", "tanh"}, step, 2}).results();
}

Operators recurrent_operators() {
  return {{"RNN", unroll_rnn}, {"GRU", unroll_gru}, {"LSTM", unroll_lstm}};
}

const Registration recurrent_registration(recurrent_operators);

}  // namespace
}  // namespace onnx_model

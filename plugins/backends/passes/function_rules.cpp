// Elementwise functions that are spelled out in others.
#include <algorithm>

#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/views.hpp"
#include "plugins/backends/passes/rules.hpp"

namespace engine {
namespace {

// Coefficients, by the powers of an activation's argument x and of one function t of it. In this
// form it does not matter how an export orders or brackets its sums and products.
using Polynomial = std::map<std::pair<int, int>, double>;

struct SpelledActivation {
  Function whole;
  Function core;
  Polynomial argument;  // of the core
  Polynomial result;
};

const std::vector<SpelledActivation>& spelled_activations() {
  using enum Function;
  constexpr std::pair one(0, 0), x(1, 0), cube(3, 0), t(0, 1), x_times_t(1, 1);
  static const std::vector<SpelledActivation> all{
      {gelu, erf, {{x, root_of_half}}, {{x, 0.5}, {x_times_t, 0.5}}},
      {gelu_tanh,
       tanh,
       {{x, root_of_two_over_pi}, {cube, root_of_two_over_pi * gelu_cubic}},
       {{x, 0.5}, {x_times_t, 0.5}}},
      {silu, sigmoid, {{x, 1}}, {{x_times_t, 1}}},
      {hard_swish, hard_sigmoid, {{x, 1}}, {{x_times_t, 1}}},
      {hard_swish, relu6, {{one, 3}, {x, 1}}, {{x_times_t, 1.0 / 6}}},
      {hard_sigmoid, relu6, {{one, 3}, {x, 1}}, {{t, 1.0 / 6}}}};
  return all;
}

bool is_arithmetic(Function function) {
  return function == Function::add || function == Function::multiply ||
         function == Function::divide;
}

// The value, and what it is computed from by so many levels of arithmetic. The nearest come first.
Values terms_of(Rebuilder& g, Value value, int levels) {
  Values terms{value};
  for (size_t next = 0; levels-- > 0;) {
    for (const size_t end = terms.size(); next < end; ++next) {
      for (size_t i = 0; i < 2 && is_arithmetic(g.function(terms[next])); ++i) {
        if (const Value term = g.input(terms[next], i); std::ranges::count(terms, term) == 0) {
          terms.push_back(term);
        }
      }
    }
  }
  return terms;
}

// Empty if it is none.
Polynomial polynomial_of(Rebuilder& g, Value value, Value x, Value t, int levels) {
  if (value == x || value == t) {
    return {{value == x ? std::pair(1, 0) : std::pair(0, 1), 1}};
  }
  if (const std::optional<double> number = g.number(value)) {
    return {{{0, 0}, *number}};
  }
  const Function function = g.function(value);
  const bool divides = function == Function::divide;
  if (levels == 0 || !is_arithmetic(function) || (divides && !g.number(g.input(value, 1)))) {
    return {};
  }
  const Polynomial a = polynomial_of(g, g.input(value, 0), x, t, levels - 1);
  const Polynomial b = a.empty() ? a : polynomial_of(g, g.input(value, 1), x, t, levels - 1);
  Polynomial result = function == Function::add && !b.empty() ? a : Polynomial();
  for (const auto& [powers, factor] : b) {
    if (function == Function::add) {
      result[powers] += factor;
      continue;
    }
    for (const auto& [own, coefficient] : a) {
      result[{own.first + powers.first, own.second + powers.second}] +=
          divides ? coefficient / factor : coefficient * factor;
    }
  }
  return result;
}

// Files hold their constants in fp32.
bool agree(const Polynomial& found, const Polynomial& wanted) {
  return std::ranges::equal(found, wanted, [](const auto& a, const auto& b) {
    return a.first == b.first && std::abs(a.second - b.second) <= 1e-6 * b.second;
  });
}

// These have another slope on a bound, so they are for inference.
Value simplify_clip(Rebuilder& g, Value root) {
  using enum Function;
  Value x;
  Value positive;
  if (g.of(where, {g.of(less, {bind(x), g.exactly(0)}), g.exactly(0), same(x)})(root) ||
      g.of(maximum, {bind(x), g.exactly(0)})(root)) {
    return apply(g, relu, {x});
  }
  const bool caps = g.of(where, {g.of(less, {g.exactly(6), bind(positive)}), g.exactly(6),
                                 same(positive)})(root) ||
                    g.of(minimum, {bind(positive), g.exactly(6)})(root);
  return caps && g.of(relu, {bind(x)})(positive) ? apply(g, relu6, {x}) : Value{};
}

}  // namespace

Value skip_idle_dropout(Rebuilder& g, Value root) {
  return !g.training && g.is(root, "stop_gradient") ? g.input(root, 0) : Value{};
}

// A mask is often expanded first, and then turned into numbers.
Value compute_before_broadcast(Rebuilder& g, Value root) {
  if (!g.is(root, "function")) {
    return {};
  }
  Values inputs;
  Shape shape;
  for (const Value input : g[root].inputs) {
    shape = broadcast_shapes(shape, g.shape(inputs.emplace_back(g.unbroadcast(input))));
  }
  if (pb::element_count(shape) == g.count(root)) {
    return {};
  }
  const Value small = g.add_one("function", inputs, g[root].attributes, {shape, g.type(root)});
  return broadcast(g, small, g.shape(root));
}

Value simplify_function(Rebuilder& g, Value root) {
  using enum Function;
  const Function function = g.function(root);
  Value x;
  if (function == power && is_real(g.type(g.input(root, 0)))) {
    x = g.input(root, 0);
    const double exponent = g.number(g.input(root, 1)).value_or(0);
    if (exponent == 2 || exponent == 3) {
      const Value square = apply(g, multiply, {x, x});
      return exponent == 2 ? square : apply(g, multiply, {square, x});
    }
    return std::abs(exponent) == 0.5 ? apply(g, exponent > 0 ? sqrt : rsqrt, {x}) : Value{};
  }
  if (function == reciprocal || function == divide) {
    const Pattern root_of_x = g.of(sqrt, {bind(x)});
    const bool inverts =
        g.of(reciprocal, {root_of_x})(root) || g.of(divide, {g.exactly(1), root_of_x})(root);
    return inverts ? apply(g, rsqrt, {x}) : Value{};
  }
  const bool may_clip = function == where || function == maximum || function == minimum;
  return may_clip && !g.training ? simplify_clip(g, root) : Value{};
}

Value recognize_activation(Rebuilder& g, Value root) {
  constexpr int levels_above_core = 3;
  constexpr int levels_below_core = 5;
  for (const Value t : terms_of(g, root, levels_above_core)) {
    for (const SpelledActivation& each : spelled_activations()) {
      if (t == root || g.function(t) != each.core) {
        continue;
      }
      const Value argument = g.input(t, 0);
      for (const Value x : terms_of(g, argument, levels_below_core)) {
        if (agree(polynomial_of(g, root, x, t, levels_above_core), each.result) &&
            agree(polynomial_of(g, argument, x, t, levels_below_core), each.argument)) {
          g.layer = g[t].layer;
          return apply(g, each.whole, {x});
        }
      }
    }
  }
  return {};
}

}  // namespace engine

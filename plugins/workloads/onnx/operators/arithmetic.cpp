// Arithmetic, comparisons and logic. Integers never pass through reals, which would round them.
#include <cmath>
#include <limits>

#include "plugins/workloads/onnx/operation.hpp"
#include "plugins/workloads/onnx/operators/tensor_functions.hpp"

namespace onnx_model {
namespace {

Value compared(const char* comparison, const Value& x, double number) {
  return apply(comparison, {x, number_like(x, number)});
}

Value divided(const Value& a, const Value& b) {
  return a.kind == Kind::real || b.kind == Kind::real ? a / b : apply("quotient", {a, b});
}

// With `fmod` the result has the sign of the dividend, and without it that of the divisor.
Values modulo(Operation& op) {
  const Value& a = op.input(0);
  const Value& b = op.input(1);
  const Value rest = a.kind == Kind::real ? apply("fmod", {a, b}) : a - divided(a, b) * b;
  if (op.flag("fmod")) {
    return {rest};
  }
  const Value differ = apply("not_equal", {compared("less", rest, 0), compared("less", b, 0)});
  const Value turns = apply("logical_and", {differ, compared("not_equal", rest, 0)});
  return {apply("where", {turns, rest + b, rest})};
}

Value whole_power(const Value& base, int64_t exponent) {
  if (exponent == 1) {
    return base;
  }
  const Value root = whole_power(base, exponent / 2);
  const Value square = root * root;
  return exponent % 2 == 0 ? square : square * base;
}

// By squaring, for each bit of the exponent. Only the powers of -1, 0 and 1 fit an integer beyond
// six bits, and for those it matters only whether the exponent is odd.
Value integer_power(Value base, const Value& exponent) {
  constexpr int bits = 6;
  const Value one = number_like(base, 1);
  const auto parity = [&](const Value& x) { return apply("bitwise_and", {x, one}); };
  const Value vanishes = apply(
      "logical_and", {compared("less", exponent, 0), compared("greater", apply("abs", {base}), 1)});
  base = apply("where", {vanishes, number_like(base, 0), base});
  Value left = apply("minimum", {apply("abs", {exponent}), parity(exponent) + ((1 << bits) - 2)});
  Value product = apply("where", {parity(left), base, one});
  for (int bit = 1; bit < bits; ++bit) {
    left = divided(left, number_like(left, 2));
    // A square that is not needed might overflow.
    base = whole_power(apply("where", {left, base, one}), 2);
    product = product * apply("where", {parity(left), base, one});
  }
  return product;
}

// Nothing for an exponent that needs the general function.
Value known_power(const Value& base, double exponent) {
  constexpr double most_by_products = 16;
  const double size = std::abs(exponent);
  if (size == 0.5 && base.kind == Kind::real) {
    return apply(exponent > 0 ? "sqrt" : "rsqrt", {base});
  }
  if (size != std::floor(size) || size < 1 || size > most_by_products ||
      (exponent < 0 && base.kind != Kind::real)) {
    return {};
  }
  const Value product = whole_power(base, static_cast<int64_t>(size));
  return exponent > 0 ? product : apply("reciprocal", {product});
}

Values power_operator(Operation& op) {
  const Value& base = op.input(0);
  const Value& exponent = op.input(1);
  const std::optional<double> fixed = known_scalar(exponent);
  if (const Value found = fixed ? known_power(base, *fixed) : Value{}) {
    return {broadcast(found, broadcast_shapes(base.shape, exponent.shape))};
  }
  if (base.kind == Kind::real) {
    return {apply("power", {base, exponent})};
  }
  const Value whole = cast(exponent, Kind::integer);
  const Value exact = integer_power(cast(base, Kind::integer), whole);
  if (exponent.kind != Kind::real) {
    return {exact};
  }
  const Value rounded = cast(apply("power", {base, exponent}), Kind::integer);
  return {apply("where", {apply("equal", {exponent, whole}), exact, rounded})};
}

Value folded_inputs(Operation& op, const char* function) {
  Value total;
  for (const Value& next : op.tensors()) {
    total = total ? apply(function, {total, next}) : next;
  }
  return total;
}

Values sign_operator(Operation& op) {
  const Value& x = op.input(0);
  return {cast(compared("greater", x, 0), x.kind) - cast(compared("less", x, 0), x.kind)};
}

Values is_infinite(Operation& op) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Value x = cast(op.input(0), Kind::real);
  const bool positive = op.flag("detect_positive", true);
  const bool negative = op.flag("detect_negative", true);
  if (!positive && !negative) {
    return {op.builder.constant(x.shape, {0}, Kind::boolean)};
  }
  return {compared("equal", positive && negative ? apply("abs", {x}) : x,
                   positive ? infinity : -infinity)};
}

// On integers, a + b counts the bits that both have twice, so the other two follow from `and`.
Translate bitwise(const char* on_booleans, int common_bits_removed) {
  return [=](Operation& op) -> Values {
    const Value& a = op.input(0);
    const Value& b = op.input(1);
    if (a.kind == Kind::boolean) {
      return {apply(on_booleans, {a, b})};
    }
    const Value common = apply("bitwise_and", {a, b});
    return {common_bits_removed == 0 ? common : a + b - common * common_bits_removed};
  };
}

Values bitwise_not(Operation& op) {
  const Value& x = op.input(0);
  return {x.kind == Kind::boolean ? apply("logical_not", {x}) : -1 - x};
}

Operators arithmetic_operators() {
  Operators all{
      {"BitwiseAnd", bitwise("logical_and", 0)},
      {"BitwiseNot", bitwise_not},
      {"BitwiseOr", bitwise("logical_or", 1)},
      {"BitwiseXor", bitwise("not_equal", 2)},
      {"Ceil",
       [](Operation& op) {
         return Values{apply("negate", {apply("floor", {apply("negate", {op.input(0)})})})};
       }},
      {"Div", [](Operation& op) { return Values{divided(op.input(0), op.input(1))}; }},
      {"IsInf", is_infinite},
      {"Max", [](Operation& op) { return Values{folded_inputs(op, "maximum")}; }},
      {"Mean",
       [](Operation& op) {
         return Values{folded_inputs(op, "add") / static_cast<double>(op.inputs.size())};
       }},
      {"Min", [](Operation& op) { return Values{folded_inputs(op, "minimum")}; }},
      {"Mod", modulo},
      {"Pow", power_operator},
      {"Sign", sign_operator},
      {"Sum", [](Operation& op) { return Values{folded_inputs(op, "add")}; }},
  };
  const auto offer = [&all](size_t arguments, const std::map<std::string, std::string>& names) {
    for (const auto& [name, function] : names) {
      all[name] = [arguments, target = function](Operation& op) {
        Values inputs;
        for (size_t i = 0; i < arguments; ++i) {
          inputs.push_back(op.input(i));
        }
        return Values{onnx_model::apply(target, inputs)};
      };
    }
  };
  // clang-format off
  offer(1, {{"Abs", "abs"}, {"Acos", "acos"}, {"Acosh", "acosh"}, {"Asin", "asin"},
            {"Asinh", "asinh"}, {"Atan", "atan"}, {"Atanh", "atanh"}, {"Cos", "cos"},
            {"Cosh", "cosh"}, {"Erf", "erf"}, {"Exp", "exp"}, {"Floor", "floor"},
            {"HardSwish", "hard_swish"}, {"IsNaN", "is_nan"}, {"Log", "log"}, {"Mish", "mish"},
            {"Neg", "negate"}, {"Not", "logical_not"}, {"Reciprocal", "reciprocal"},
            {"Round", "round"}, {"Sigmoid", "sigmoid"}, {"Sin", "sin"}, {"Sinh", "sinh"},
            {"Softplus", "softplus"}, {"Sqrt", "sqrt"}, {"Tan", "tan"}, {"Tanh", "tanh"}});
  offer(2, {{"Add", "add"}, {"And", "logical_and"}, {"Equal", "equal"}, {"Greater", "greater"},
            {"GreaterOrEqual", "greater_equal"}, {"Less", "less"}, {"LessOrEqual", "less_equal"},
            {"Mul", "multiply"}, {"Or", "logical_or"}, {"Sub", "subtract"}, {"Xor", "not_equal"}});
  // clang-format on
  offer(3, {{"Where", "where"}});
  return all;
}

const Registration arithmetic_registration(arithmetic_operators);

}  // namespace
}  // namespace onnx_model

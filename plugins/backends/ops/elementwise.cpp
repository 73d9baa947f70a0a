#include "plugins/backends/ops/elementwise.hpp"

#include <algorithm>
#include <limits>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/reduce.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Function function_named(const std::string& name) {
  auto function = Function::none;
  while (name != name_of(function)) {
    function = static_cast<Function>(static_cast<int>(function) + 1);
  }
  return function;
}

Instruction instruction_of(const Attributes& attributes) {
  Instruction instruction{function_named(attributes.text("function")),
                          attributes.boolean("gradient"), attributes.real("parameter")};
  const int count = instruction.gradient ? 2 : info_of(instruction.function).arguments;
  for (int32_t i = 0; i < count; ++i) {
    instruction.arguments.at(i) = i;
  }
  return instruction;
}

// Under 16-bit formats a result is fp32 only if all its real arguments are, as weights and sums
// are.
PbType result_type(const Builder& builder, const Instruction& instruction,
                   const Values& arguments) {
  using Result = FunctionInfo::Result;
  const Result kind = instruction.gradient ? Result::real : info_of(instruction.function).result;
  bool any_real = false;
  bool all_exact = true;
  bool all_boolean = true;
  for (size_t i = instruction.function == Function::where ? 1 : 0; i < arguments.size(); ++i) {
    const PbType type = builder.type(arguments[i]);
    any_real = any_real || is_real(type);
    all_exact = all_exact && (!is_real(type) || type == builder.formats.exact);
    all_boolean = all_boolean && type == pb::uint8;
  }
  if (kind == Result::boolean || (instruction.function == Function::where && all_boolean)) {
    return pb::uint8;
  }
  if (kind == Result::integer || (kind == Result::like_arguments && !any_real)) {
    return pb::int64;
  }
  return all_exact ? builder.formats.exact : builder.formats.compute;
}

Value add_function(Builder& builder, const Instruction& instruction, const Values& arguments) {
  Shape shape;
  for (const Value argument : arguments) {
    shape = broadcast_shapes(shape, builder.shape(argument));
  }
  return builder.add_one("function", arguments, function_attributes(instruction),
                         {shape, result_type(builder, instruction, arguments)});
}

Meaning function_meaning(const Operands& operands) {
  const Shape& shape = operands.results[0].shape;
  std::vector<Shape> strides;
  strides.reserve(operands.inputs.size());
  for (const Operand& input : operands.inputs) {
    strides.push_back(Tensor{input.shape, pb::float64}.broadcast_to(shape).strides());
  }
  const bool counts = operands.results[0].type == pb::int64;
  return [&operands, &shape, strides, counts, instruction = instruction_of(operands.attributes)](
             size_t /*result*/, int64_t index) {
    std::array<Estimate, 3> arguments;
    for (size_t i = 0; i < operands.inputs.size(); ++i) {
      const Operand& input = operands.inputs[i];
      arguments.at(i) = input[input.shape == shape ? index : offset_of(index, shape, strides[i])];
    }
    const Estimate result = estimate(instruction, arguments);
    return counts ? Estimate{result.value} : result;
  };
}

// The gradient of one argument of a function of several, before it is summed over a broadcast.
Value argument_gradient(Backward& back, Function function, size_t argument) {
  using enum Function;
  const auto of = [&](Function each, const Values& values) { return apply(back, each, values); };
  const Value dy = back.gradient();
  const Value a = back.input(0);
  const Value b = back.input(1);
  const bool first = argument == 0;
  switch (function) {
    case add: return dy;
    case subtract: return first ? dy : of(negate, {dy});
    case multiply: return of(multiply, {dy, first ? b : a});
    case divide:
      return first ? of(divide, {dy, b})
                   : of(negate, {of(divide, {of(multiply, {dy, back.result()}), b})});
    case power: {
      // Where the exponent is 0, or the base is, the formulas would give 0 times infinity.
      const Value zero = scalar(back, 0);
      const Value one = scalar(back, 1);
      const Value other = of(where, {of(equal, {first ? b : a, zero}), one, first ? b : a});
      return first
                 ? of(multiply, {of(multiply, {dy, b}), of(power, {a, of(subtract, {other, one})})})
                 : of(multiply, {of(multiply, {dy, back.result()}), of(log, {other})});
    }
    case fmod:
      return first ? dy : of(multiply, {dy, of(divide, {of(subtract, {back.result(), a}), b})});
    case maximum:
    case minimum: {
      // Equal arguments take half each.
      const Value wins = of(less, first == (function == minimum) ? Values{a, b} : Values{b, a});
      const Value share = of(where, {of(equal, {a, b}), scalar(back, 0.5), wins});
      return of(multiply, {dy, share});
    }
    case where: {
      const Value zero = scalar(back, 0);
      return first ? Value{} : of(where, {a, argument == 1 ? dy : zero, argument == 1 ? zero : dy});
    }
    default: return {};
  }
}

void function_backward(Backward& back) {
  const auto [function, gradient, parameter, registers] = instruction_of(back.node().attributes);
  const FunctionInfo& info = info_of(function);
  if (function == Function::none) {
    back.give(0, back.gradient());
  } else if (function == Function::negate) {
    back.give(0, apply(back, function, {back.gradient()}));
  } else if (info.slope != FunctionInfo::Slope::none) {
    const Value v = info.slope == FunctionInfo::Slope::of_output ? back.result() : back.input(0);
    back.give(0, apply_slope(back, {function, parameter}, v, back.gradient()));
  }
  for (size_t i = 0; info.arguments > 1 && i < back.node().inputs.size(); ++i) {
    if (const Value part = back.wants(i) ? argument_gradient(back, function, i) : Value{}) {
      back.give(i, sum_to_shape(back, part, back.shape(back.input(i))));
    }
  }
}

Values expand_chain(Builder& builder, const Node& node) {
  const Chain chain = Chain::of(node.attributes);
  Values registers = node.inputs;
  for (const Instruction& instruction : chain.instructions) {
    Values arguments;
    for (size_t i = 0; i < 3 && instruction.arguments.at(i) >= 0; ++i) {
      arguments.push_back(registers[instruction.arguments.at(i)]);
    }
    registers.push_back(arguments.empty() ? scalar(builder, instruction.parameter)
                                          : add_function(builder, instruction, arguments));
  }
  Values results;
  for (size_t i = 0; i < chain.results.size(); ++i) {
    results.push_back(broadcast(builder, registers[chain.results[i]], node.results[i].shape));
  }
  return results;
}

// The results are laid out as the first input that is not broadcast. Dense inputs that differ in
// layout are brought to that of the formats, since a copy in tiles is faster than a strided pass.
void place_elementwise(Placement& to) {
  const Node& node = to.node();
  const Shape& shape = node.results[0].shape;
  const auto is_whole = [&](const Tensor& input) {
    return input.shape == shape && input.bytes() == input.count() * 1ULL * pb::size_of(input.type);
  };
  bool planar = false;
  bool last = false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Tensor input = to.peek(i);
    planar = planar || (is_whole(input) && !input.is_in(Layout::channels_last) &&
                        input.is_in(Layout::planar));
    last = last ||
           (is_whole(input) && !input.is_in(Layout::planar) && input.is_in(Layout::channels_last));
  }
  const bool counts = node.is("function") && !is_real(node.results[0].type);
  Tensors inputs;
  std::vector<size_t> all;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const PbType given = to.type(i);
    const PbType type = given == pb::int64 && !counts ? to.formats.exact : given;
    const bool moves =
        planar && last && is_whole(to.peek(i)) && to.peek(i).layout != Layout::strided;
    inputs.push_back(moves ? to.dense(i, type, to.formats.layout)
                           : to.view(i, type).broadcast_to(shape));
    all.push_back(i);
  }
  const auto model = std::ranges::find_if(inputs, is_whole);
  const auto order = (model != inputs.end() ? *model : Tensor{shape}).memory_order();
  Tensors results;
  for (size_t i = 0; i < node.results.size(); ++i) {
    results.push_back(to.result(i, order));
  }
  to.emit(inputs, results, all);
}

// Operands must fall on both sides of each constant that they are compared with, or a selection
// would always take the same branch, and must span a few whole numbers if they are rounded. It is 0
// for a chain that does neither.
double reach_of_thresholds(const Chain& chain, int32_t inputs) {
  constexpr double farthest = 0x1p12;  // well within fp16
  double reach = 0;
  for (const Instruction& each : chain.instructions) {
    if (each.function == Function::floor || each.function == Function::round) {
      reach = std::max(reach, 4.0);
    }
    const bool orders = each.function == Function::less || each.function == Function::less_equal;
    for (const int32_t argument : each.arguments) {
      if (orders && argument >= inputs &&
          chain.instructions[argument - inputs].function == Function::constant) {
        const double threshold = std::abs(chain.instructions[argument - inputs].parameter);
        reach = threshold < farthest ? std::max({reach, 1.0, 2 * threshold}) : reach;
      }
    }
  }
  return reach;
}

void elementwise_ranges(const Call& call, std::vector<Range>& ranges) {
  using enum Function;
  const Chain chain = Chain::of(call.attributes);
  const double reach = reach_of_thresholds(chain, static_cast<int32_t>(call.inputs.size()));
  for (size_t i = 0; reach > 0 && i < ranges.size(); ++i) {
    ranges[i] = is_real(call.inputs[i].type) ? Range{-reach, reach} : ranges[i];
  }
  for (const Instruction& instruction : chain.instructions) {
    const Function function = instruction.function;
    if (function == log || function == sqrt || function == rsqrt || function == power ||
        function == acosh) {
      const Range of_reals = function == acosh ? Range{1.25, 2} : Range{0.25, 1};
      for (size_t i = 0; i < ranges.size(); ++i) {
        ranges[i] = is_real(call.inputs[i].type) ? of_reals : Range{1, 2};
      }
    }
  }
}

Values define_function(Definition& definition, Function function, bool swapped) {
  definition.expect_inputs(info_of(function).arguments);
  Values arguments;
  for (size_t i = 0; i < definition.inputs.size(); ++i) {
    arguments.insert(swapped ? arguments.begin() : arguments.end(), definition.input(i));
    if (info_of(function).result == FunctionInfo::Result::integer &&
        is_real(definition.type(definition.input(i)))) {
      throw pb::Error("its inputs must be integers; cast them first");
    }
  }
  // A negative parameter would hide the sign of the input from the backward pass.
  constexpr double largest = std::numeric_limits<float>::max();
  const double parameter = function == Function::leaky_relu
                               ? definition.real("slope", 0.01, 0, largest)
                           : function == Function::elu ? definition.real("alpha", 1, 0, largest)
                                                       : 0;
  return {apply(definition, function, arguments, parameter)};
}

// By `where`, so that a value on a bound has its whole gradient, as in PyTorch.
Values define_clip(Definition& definition) {
  definition.expect_inputs(1);
  Value x = definition.input(0);
  const double least = definition.real("minimum", -infinity, -infinity, infinity);
  const double most = definition.real("maximum", infinity, least, infinity);
  for (const auto& [limit, lower] : {std::pair(least, true), std::pair(most, false)}) {
    if (std::isfinite(limit)) {
      const Value bound = scalar(definition, limit);
      const Value beyond =
          apply(definition, Function::less, lower ? Values{x, bound} : Values{bound, x});
      x = apply(definition, Function::where, {beyond, bound, x});
    }
  }
  return {x};
}

Values define_cast(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  const PbType type = definition.type(x);
  const std::string to = definition.text("to");
  if (to == "real") {
    return {is_real(type) ? x : apply(definition, Function::none, {x})};
  }
  if (to == "integer") {
    return {type == pb::int64 ? x : apply(definition, Function::truncate, {x})};
  }
  if (to != "boolean") {
    throw pb::Error("'to' must be real, integer or boolean, not '" + to + "'");
  }
  return {type == pb::uint8 ? x
                            : apply(definition, Function::not_equal, {x, scalar(definition, 0)})};
}

std::vector<Op> elementwise_ops() {
  std::vector<Op> ops{
      {.name = "function",
       .meaning = function_meaning,
       .backward = function_backward,
       .place = place_elementwise,
       .ranges = elementwise_ranges},
      {.name = "chain",
       .expand = expand_chain,
       .place = place_elementwise,
       .result_names = {"the result", "the second result", "the third result", "the fourth result"},
       .ranges = elementwise_ranges},
      {.name = "clip", .define = define_clip},
      {.name = "cast", .define = define_cast}};
  const auto offer = [&](const char* name, Function function, bool swapped) {
    ops.push_back({name, [=](Definition& definition) {
                     return define_function(definition, function, swapped);
                   }});
  };
  for (int i = 1; i < static_cast<int>(Function::constant); ++i) {
    if (const auto function = static_cast<Function>(i); function != Function::truncate) {
      offer(name_of(function), function, false);
    }
  }
  offer("greater", Function::less, true);
  offer("greater_equal", Function::less_equal, true);
  return ops;
}

const Registration elementwise_registration(elementwise_ops);

}  // namespace

Chain Chain::of(const Attributes& attributes) {
  if (attributes.has("function")) {
    const Instruction only = instruction_of(attributes);
    return {{only}, {std::ranges::max(only.arguments) + 1}};
  }
  const Shape results = attributes.integers("results");
  const Shape code = attributes.integers("instructions");
  Chain chain{{}, {results.begin(), results.end()}};
  auto next = code.begin();
  for (const double parameter : attributes.reals("parameters")) {
    Instruction& instruction = chain.instructions.emplace_back();
    instruction = {static_cast<Function>(next[0]), next[1] != 0, parameter};
    std::copy(next + 2, next + 5, instruction.arguments.begin());
    next += 5;
  }
  return chain;
}

Attributes Chain::attributes() const {
  Shape code;
  std::vector<double> parameters;
  for (const auto& [function, gradient, parameter, arguments] : instructions) {
    code.insert(code.end(), {static_cast<int64_t>(function), gradient ? 1 : 0, arguments[0],
                             arguments[1], arguments[2]});
    parameters.push_back(parameter);
  }
  return Attributes()
      .set("instructions", code)
      .set("parameters", parameters)
      .set("results", Shape(results.begin(), results.end()));
}

std::string Chain::name() const {
  std::string text;
  for (const Instruction& instruction : instructions) {
    if (instruction.function != Function::constant) {
      text += text.empty() ? "" : " + ";
      text += instruction.function == Function::none ? "cast" : name_of(instruction.function);
      text += instruction.gradient ? " gradient" : "";
    }
  }
  return text;
}

Elementwise Elementwise::of(const Call& call) {
  return {Chain::of(call.attributes), call.inputs, call.results};
}

Attributes function_attributes(const Instruction& instruction) {
  return Attributes()
      .set("function", name_of(instruction.function))
      .set("gradient", instruction.gradient)
      .set("parameter", instruction.parameter);
}

Value apply(Builder& builder, Function function, const Values& arguments, double parameter) {
  return add_function(builder, {function, false, parameter}, arguments);
}

Value apply_slope(Builder& builder, Activation activation, Value v, Value dy) {
  return add_function(builder, {activation.kind, true, activation.parameter}, {v, dy});
}

Activation activation_of(const Attributes& attributes) {
  if (!attributes.has("activation")) {
    return {};
  }
  return {function_named(attributes.text("activation")), attributes.real("activation_parameter")};
}

void set_activation(Attributes& attributes, Activation activation) {
  attributes.set("activation", name_of(activation.kind))
      .set("activation_parameter", activation.parameter);
}

}  // namespace engine

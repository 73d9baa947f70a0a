// Functions of single elements, with broadcasting, alone or in chains.
#pragma once

#include "plugins/backends/graph/estimate.hpp"
#include "plugins/backends/graph/functions.hpp"
#include "plugins/backends/graph/graph.hpp"

namespace engine {

struct Instruction {
  Function function = Function::none;
  // Set, it gives the second argument times the function's `slope` at the first.
  bool gradient = false;
  double parameter = 0;
  // Registers: the inputs, and then each instruction's result. -1 past the last argument.
  std::array<int32_t, 3> arguments{-1, -1, -1};
};

struct Chain {
  static constexpr size_t most_inputs = 8;
  static constexpr size_t most_instructions = 24;
  static constexpr size_t most_results = 4;

  std::vector<Instruction> instructions;
  std::vector<int32_t> results;  // their registers

  // From either op: "function", which is one instruction, or "chain".
  static Chain of(const Attributes& attributes);
  // For the op "chain".
  [[nodiscard]] Attributes attributes() const;
  // As in "add + relu".
  [[nodiscard]] std::string name() const;
};

// The ops "function" and "chain", in one pass over memory. All operands have one shape. The inputs
// are views with any strides and offsets; the results are dense, with the same order of axes. Each
// operand is in the compute type, fp32, uint8 or int64, and only a "function" has the last. That
// one is exact on integers up to 2^53; all else may be computed in fp32. The first result may be at
// the address of an input with its type and strides.
struct Elementwise {
  Chain chain;
  Tensors inputs, results;

  static Elementwise of(const Call& call);
};

// The op "activation_gradient": dx = dy * slope(y), and dbias, in fp32, is its sum in each channel.
// y is the activation's output or input, as its table says. With no activation, y and dx are absent
// and dbias sums dy. The others are dense, in the compute type and one layout, and dx may be at
// dy's address.
struct ActivationBackward {
  Activation activation;
  Tensor y, dy, dx, dbias;

  static ActivationBackward of(const Call& call);
  [[nodiscard]] std::string name() const {
    return std::string(activation ? name_of(activation.kind) : "bias") +
           (activation && dbias ? " + bias gradient" : " gradient");
  }
};

// For the op "function".
Attributes function_attributes(const Instruction& instruction);
Value apply(Builder& builder, Function function, const Values& arguments, double parameter = 0);
// dy times the slope at `v`, which is the function's input or output as its table says.
Value apply_slope(Builder& builder, Activation activation, Value v, Value dy);
// The sum of dy over all axes but one, which is 1 or the last.
Value bias_gradient(Builder& builder, Value dy, size_t axis);

// The attributes of a node that ends in an activation, or that takes a gradient back through one.
Activation activation_of(const Attributes& attributes);
void set_activation(Attributes& attributes, Activation activation);

// The meaning of one function, given how far its arguments may be off.
Estimate estimate(const Instruction& instruction, const std::array<Estimate, 3>& arguments);
Estimate activated(Activation activation, Estimate x);
Estimate times_slope(Activation activation, Estimate v, Estimate dy);

}  // namespace engine

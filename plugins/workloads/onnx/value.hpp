// A tensor or a sequence of an ONNX graph, and the graph of plugbench ops that it becomes part of.
#pragma once

#include <memory>
#include <optional>
#include <plugbench/graph.hpp>
#include <set>

namespace onnx_model {

using pb::Shape;

enum class Kind { real, integer, boolean };

class Builder;
struct Initializer;
struct Value;
using Values = std::vector<Value>;

// Cheap to copy. One that was made with no arguments stands for an input that is left out.
struct Value {
  Builder* builder = nullptr;
  Shape shape;
  Kind kind = Kind::real;
  // At most one of these three is set. A tensor with no elements has none.
  pb::Node node;
  std::shared_ptr<Initializer> initializer;  // joins the graph when an op first reads it
  std::shared_ptr<const Values> sequence;

  explicit operator bool() const { return builder != nullptr; }
  [[nodiscard]] int64_t rank() const { return std::ssize(shape); }
  [[nodiscard]] int64_t count() const { return pb::element_count(shape); }
  [[nodiscard]] bool is_empty() const { return count() == 0; }
  // An axis that may count from the end, as one from the start. Throws if there is no such axis.
  [[nodiscard]] int64_t axis(int64_t index) const;
};

// The same among `rank` axes.
int64_t axis_among(int64_t index, int64_t rank);
// Throws for a negative length, and for more axes or elements than any tensor may have.
void check_shape(const Shape& shape);

// As an integer, clamped to within 2^62 of 0. Throws for a NaN.
int64_t saturated(double value);

// The most elements that a value may have to be computed, or written out, while a model loads.
constexpr int64_t most_known_elements = int64_t{1} << 24;

class Builder {
 public:
  explicit Builder(pb::Graph whole) : graph(whole) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  // An op of docs/plugins/ops.md, in the current layer; the Spec's own name is not used. Inputs at
  // the end may be absent. Throws pb::Unsupported for one that has no elements.
  Value op(const std::string& type, const Values& inputs, const pb::Spec& spec = {});
  Values op(const std::string& type, const Values& inputs, const pb::Spec& spec, int64_t results);

  // In row-major order. One value fills the shape, and a shape with no elements needs none.
  Value constant(Shape shape, std::vector<double> values, Kind kind = Kind::real);
  Value scalar(double value, Kind kind = Kind::real) { return constant({}, {value}, kind); }
  // A tensor of one axis.
  Value integers(const Shape& values);
  Value sequence(Values elements);

  // A real initializer is a trained weight, unless it has only one element. These two say otherwise
  // if they come before its first use, and leave any other value as it is.
  Value trained(const Value& value);
  Value frozen(const Value& value);

  pb::Node node_of(const Value& value);
  Value value_of(pb::Node node);

  // Loops and functions are unrolled, so a small file could ask for any number of ops. Each op and
  // each node is a step, and the step after the last that is allowed throws.
  void allow_steps(int64_t count) { steps_left_ += count; }
  void count_step();
  // The same for the elements of constants, and of tables in attributes.
  void count_constants(int64_t elements);

  pb::Graph graph;
  std::string layer;        // the name of the node that is being translated
  bool trains = false;      // whether the case has `phase: train`
  bool allows_nan = false;  // in weights

 private:
  static constexpr int64_t most_unrolled_steps = 500'000;

  static Value as_weight(const Value& value, bool is_trained);
  pb::Node add_initializer(Initializer& initializer);

  int64_t steps_left_ = most_unrolled_steps;
  int64_t constant_elements_ = 0;
  std::set<std::string> weight_names_;
};

// The elements of a value that depends on no input of the model, and nothing for any other.
std::optional<std::vector<double>> known(const Value& value);
// The same for a value of one element. It is nothing, at no cost, for any other.
std::optional<double> known_scalar(const Value& value);
// For a value that must be known: `what` names it in the error, as in "the shape". Integers beyond
// 2^62 become that bound.
std::vector<double> known_reals(const Value& value, const std::string& what);
Shape known_integers(const Value& value, const std::string& what);

// These also take tensors with no elements, and add nothing where they would change nothing.
Value reshape(const Value& x, const Shape& shape);
Value transpose(const Value& x, const Shape& order);
Value broadcast(const Value& x, const Shape& shape);
// For 0 <= start <= end <= the length, and a positive step.
Value slice(const Value& x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
Value concat(const Values& parts, int64_t axis);
Value cast(const Value& x, Kind kind);
// An elementwise op, whose inputs broadcast.
Value apply(const std::string& function, const Values& inputs, const pb::Spec& spec = {});

// As in NumPy. Throws if they do not fit.
Shape broadcast_shapes(const Shape& a, const Shape& b);

// An operand of the arithmetic below: a value, or a number, which takes the other's kind if it can.
struct Term {
  Term(Value given) : value(std::move(given)) {}
  Term(double given) : number(given) {}

  Value value;
  double number = 0;
};
Value operator+(const Term& a, const Term& b);
Value operator-(const Term& a, const Term& b);
Value operator*(const Term& a, const Term& b);
Value operator/(const Term& a, const Term& b);  // always gives reals

}  // namespace onnx_model

#include "plugins/workloads/onnx/value.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <span>

#include "core/base/text/units.hpp"
#include "plugins/workloads/onnx/stored_tensor.hpp"

namespace onnx_model {
namespace {

int64_t saturated(double value) {
  constexpr double largest = 0x1p62;
  if (std::isnan(value)) {
    throw pb::Error("an integer is not a number");
  }
  return static_cast<int64_t>(std::clamp(value, -largest, largest));
}

Value empty_like(const Value& x, Shape shape) {
  return x.builder->constant(std::move(shape), {}, x.kind);
}

Value arithmetic(const std::string& function, const Term& a, const Term& b) {
  const Value& given = a.value ? a.value : b.value;
  if (!given) {
    throw pb::Error("it lacks an input");
  }
  const auto operand = [&](const Term& term) {
    const bool whole = given.kind != Kind::real && std::trunc(term.number) == term.number &&
                       std::isfinite(term.number);
    return term.value ? term.value
                      : given.builder->scalar(term.number, whole ? Kind::integer : Kind::real);
  };
  return apply(function, {operand(a), operand(b)});
}

}  // namespace

void check_shape(const Shape& shape) {
  constexpr size_t most_axes = 32;
  if (shape.size() > most_axes) {
    throw pb::Unsupported(
        std::format("a tensor has {} axes; the limit is {}", shape.size(), most_axes));
  }
  Shape filled = shape;
  for (int64_t& length : filled) {
    if (length < 0) {
      throw pb::Error("the shape " + pb::to_string(shape) + " has a negative length");
    }
    length = std::max<int64_t>(length, 1);
  }
  pb::element_count(filled);  // refuses one that no memory could hold
}

int64_t axis_among(int64_t index, int64_t rank) {
  if (index < -rank || index >= rank) {
    throw pb::Error(std::format("there is no axis {} among {}", index, rank));
  }
  return index < 0 ? index + rank : index;
}

int64_t Value::axis(int64_t index) const {
  return axis_among(index, rank());
}

void Builder::count_step() {
  if (--steps_left_ < 0) {
    throw pb::Unsupported(
        std::format("unrolling the model's loops and functions takes over {} further nodes",
                    plugbench::count_text(most_unrolled_steps)));
  }
}

Values Builder::op(const std::string& type, const Values& inputs, const pb::Spec& spec,
                   int64_t results) {
  count_step();
  auto end = inputs.end();
  while (end != inputs.begin() && !end[-1]) {
    --end;
  }
  std::vector<pb::Node> nodes;
  std::transform(inputs.begin(), end, std::back_inserter(nodes),
                 [this](const Value& input) { return node_of(input); });
  pb::Spec named(layer);
  for (const auto& [name, value] : spec.attributes().all()) {
    std::visit([&, &key = name](const auto& held) { named.set(key, held); }, value);
  }
  Values values;
  for (const pb::Node node : pb::Graph::results(graph.op(type, nodes, named), results)) {
    values.push_back(value_of(node));
  }
  return values;
}

Value Builder::op(const std::string& type, const Values& inputs, const pb::Spec& spec) {
  return op(type, inputs, spec, 1)[0];
}

void Builder::count_constants(int64_t elements) {
  constexpr int64_t most_in_all = 4 * most_known_elements;
  constant_elements_ += elements;
  if (elements > most_known_elements || constant_elements_ > most_in_all) {
    throw pb::Error(
        std::format("constants other than weights may have {} elements, and {} in all",
                    plugbench::count_text(most_known_elements), plugbench::count_text(most_in_all)),
        PB_OUT_OF_MEMORY);
  }
}

Value Builder::constant(Shape shape, std::vector<double> values, Kind kind) {
  check_shape(shape);
  if (pb::element_count(shape) == 0) {
    return {this, std::move(shape), kind};
  }
  count_constants(std::ssize(values));
  pb::Spec spec;
  spec.set("shape", std::move(shape));
  if (kind == Kind::real) {
    return op("constant", {}, spec.set("values", std::move(values)));
  }
  Shape whole(values.size());
  std::ranges::transform(values, whole.begin(), saturated);
  return cast(op("constant", {}, spec.set("integers", std::move(whole))), kind);
}

Value Builder::integers(const Shape& values) {
  return constant({std::ssize(values)}, {values.begin(), values.end()}, Kind::integer);
}

Value Builder::sequence(Values elements) {
  count_constants(std::ssize(elements));
  Value value{this};
  value.sequence = std::make_shared<const Values>(std::move(elements));
  return value;
}

Value Builder::as_weight(const Value& value, bool is_trained) {
  if (value.initializer && !value.initializer->trains) {
    value.initializer->trains = is_trained;
  }
  return value;
}

Value Builder::trained(const Value& value) {
  return as_weight(value, true);
}

Value Builder::frozen(const Value& value) {
  return as_weight(value, false);
}

pb::Node Builder::add_initializer(Initializer& initializer) {
  // A constant is folded and matched, but is held as doubles, so a large one is a weight too.
  constexpr int64_t most_constant_reals = 1 << 16;
  const std::shared_ptr<const StoredTensor> tensor = initializer.tensor;
  const int64_t count = pb::element_count(tensor->shape);
  // The engine has no weights without axes.
  const bool is_trained = !tensor->shape.empty() && initializer.trains.value_or(count > 1);
  if (tensor->kind != Kind::real || (!is_trained && count <= most_constant_reals)) {
    if (count > most_known_elements) {
      count_constants(count);
    }
    return constant(tensor->shape, tensor->read_all(), tensor->kind).node;
  }
  // Graphs within nodes may each have one of the same name.
  std::string name = initializer.name.empty() ? layer : initializer.name;
  for (size_t number = weight_names_.size(); !weight_names_.insert(name).second; ++number) {
    name = std::format("{}#{}", initializer.name, number);
  }
  // A file may compute a value only to take its shape.
  const pb::Node node = graph.parameter(
      tensor->shape, pb::Spec(name).set("trained", is_trained).set("may_be_unused", true));
  // A library's fused ReLU may turn a NaN into 0, and the outputs would then look healthy.
  graph.load_weight(name, [tensor, allowed = allows_nan](int64_t first, int64_t length, float* to) {
    const std::span values(to, static_cast<size_t>(length));
    tensor->read(first, values);
    if (!allowed && std::ranges::any_of(values, [](float value) { return std::isnan(value); })) {
      throw pb::Error("it holds a NaN; if that is by design, set 'model.finite_outputs: false'");
    }
  });
  return node;
}

pb::Node Builder::node_of(const Value& value) {
  if (!value || value.sequence) {
    throw pb::Error(value ? "it needs a tensor, not a sequence" : "it lacks an input");
  }
  if (value.is_empty()) {
    throw pb::Unsupported("it does not support a tensor with no elements, such as this one of " +
                          pb::to_string(value.shape));
  }
  if (!value.initializer) {
    return value.node;
  }
  std::optional<pb::Node>& node = value.initializer->node;
  if (!node) {
    node = add_initializer(*value.initializer);
  }
  return *node;
}

Value Builder::value_of(pb::Node node) {
  const PbType type = graph.type(node);
  const Kind kind =
      type == pb::uint8 ? Kind::boolean : (type == pb::int64 ? Kind::integer : Kind::real);
  Value value{this, graph.shape(node), kind, node};
  check_shape(value.shape);
  return value;
}

std::optional<std::vector<double>> known(const Value& value) {
  if (!value || value.sequence || value.count() > most_known_elements) {
    return std::nullopt;
  }
  if (value.is_empty()) {
    return std::vector<double>{};
  }
  return value.initializer ? value.initializer->tensor->read_all()
                           : value.builder->graph.evaluate(value.node);
}

std::optional<double> known_scalar(const Value& value) {
  const auto values = value.count() == 1 ? known(value) : std::nullopt;
  return values ? std::optional(values->front()) : std::nullopt;
}

std::vector<double> known_reals(const Value& value, const std::string& what) {
  if (std::optional<std::vector<double>> values = known(value)) {
    return std::move(*values);
  }
  if (!value || value.sequence || value.count() > most_known_elements) {
    throw pb::Error(what + " must be a small tensor");
  }
  throw pb::Unsupported(what + " depends on the values of the model's inputs, but every shape " +
                        "must be known when the model loads");
}

Shape known_integers(const Value& value, const std::string& what) {
  const std::vector<double> values = known_reals(value, what);
  Shape whole(values.size());
  std::ranges::transform(values, whole.begin(), saturated);
  return whole;
}

Value reshape(const Value& x, const Shape& shape) {
  check_shape(shape);
  if (pb::element_count(shape) != x.count()) {
    throw pb::Error(pb::to_string(x.shape) + " cannot take the shape " + pb::to_string(shape));
  }
  if (x.shape == shape) {
    return x;
  }
  return x.is_empty() ? empty_like(x, shape)
                      : x.builder->op("reshape", {x}, pb::Spec().set("shape", shape));
}

Value transpose(const Value& x, const Shape& order) {
  Shape shape;
  Shape axes;
  for (const int64_t axis : order) {
    axes.push_back(x.axis(axis));
    shape.push_back(x.shape[axes.back()]);
  }
  if (std::ssize(axes) != x.rank() || std::set(axes.begin(), axes.end()).size() != axes.size()) {
    throw pb::Error("the order " + pb::to_string(order) + " must name each axis once");
  }
  if (std::ranges::is_sorted(axes)) {
    return x;
  }
  return x.is_empty() ? empty_like(x, shape)
                      : x.builder->op("transpose", {x}, pb::Spec().set("order", axes));
}

Value broadcast(const Value& x, const Shape& shape) {
  check_shape(shape);
  if (broadcast_shapes(x.shape, shape) != shape) {
    throw pb::Error(pb::to_string(x.shape) + " does not broadcast to " + pb::to_string(shape));
  }
  if (x.shape == shape) {
    return x;
  }
  return pb::element_count(shape) == 0
             ? empty_like(x, shape)
             : x.builder->op("broadcast", {x}, pb::Spec().set("shape", shape));
}

Value slice(const Value& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  Shape shape = x.shape;
  int64_t& length = shape[x.axis(axis)];
  if (start < 0 || start > end || end > length || step < 1) {
    throw pb::Error(std::format("axis {} of {} has no part from {} to {} in steps of {}", axis,
                                pb::to_string(x.shape), start, end, step));
  }
  length = start == end ? 0 : (end - start - 1) / step + 1;
  if (shape == x.shape) {
    return x;
  }
  return pb::element_count(shape) == 0
             ? empty_like(x, shape)
             : x.builder->op(
                   "slice", {x},
                   pb::Spec().axis(axis).set("start", start).set("end", end).set("step", step));
}

Value concat(const Values& parts, int64_t axis) {
  if (parts.empty()) {
    throw pb::Error("there is nothing to join");
  }
  Values filled;
  std::ranges::copy_if(parts, std::back_inserter(filled), std::not_fn(&Value::is_empty));
  if (!filled.empty()) {
    const int64_t along = filled[0].axis(axis);
    return filled.size() == 1 ? filled[0]
                              : filled[0].builder->op("concat", filled, pb::Spec().axis(along));
  }
  Shape shape = parts[0].shape;
  for (const Value& part : std::span(parts).subspan(1)) {
    shape[parts[0].axis(axis)] += part.shape[part.axis(axis)];
    check_shape(shape);
  }
  if (pb::element_count(shape) != 0) {
    throw pb::Error("its inputs may differ only on the axis that is joined");
  }
  return empty_like(parts[0], shape);
}

Value cast(const Value& x, Kind kind) {
  if (x.kind == kind) {
    return x;
  }
  constexpr std::array names{"real", "integer", "boolean"};
  return x.is_empty() ? x.builder->constant(x.shape, {}, kind)
                      : x.builder->op("cast", {x},
                                      pb::Spec().set("to", names.at(static_cast<size_t>(kind))));
}

Value apply(const std::string& function, const Values& inputs, const pb::Spec& spec) {
  Builder& builder = *inputs.at(0).builder;
  if (std::ranges::none_of(inputs, &Value::is_empty)) {
    return builder.op(function, inputs, spec);
  }
  // The same on one element of each gives the result's kind.
  Shape shape;
  Values elements;
  for (const Value& input : inputs) {
    shape = broadcast_shapes(shape, input.shape);
    elements.push_back(builder.scalar(1, input.kind));
  }
  return empty_like(builder.op(function, elements, spec), shape);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape shape(std::max(a.size(), b.size()), 1);
  for (const Shape* each : {&a, &b}) {
    auto length = shape.end() - std::ssize(*each);
    for (const int64_t given : *each) {
      if (given != 1 && *length != 1 && given != *length) {
        throw pb::Error("the shapes " + pb::to_string(a) + " and " + pb::to_string(b) +
                        " do not broadcast");
      }
      *length = given == 1 ? *length : given;
      ++length;
    }
  }
  return shape;
}

Value operator+(const Term& a, const Term& b) {
  return arithmetic("add", a, b);
}

Value operator-(const Term& a, const Term& b) {
  return arithmetic("subtract", a, b);
}

Value operator*(const Term& a, const Term& b) {
  return arithmetic("multiply", a, b);
}

Value operator/(const Term& a, const Term& b) {
  return arithmetic("divide", a, b);
}

}  // namespace onnx_model

#include "plugins/workloads/onnx/value.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <span>

#include "plugins/workloads/onnx/stored_tensor.hpp"

namespace onnx_model {
namespace {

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

int64_t saturated(double value) {
  constexpr double largest = 0x1p62;
  if (std::isnan(value)) {
    throw pb::Error("an integer is not a number");
  }
  return static_cast<int64_t>(std::clamp(value, -largest, largest));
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

// Reshape, transpose, slice and broadcast give another view of their input, and cost no kernel.
#include "plugins/backends/ops/views.hpp"

#include <algorithm>
#include <format>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/gather.hpp"
#include "plugins/backends/ops/reduce.hpp"

namespace engine {
namespace {

using View = Tensor (*)(const Tensor& x, const Attributes&, const Shape& result);

Tensor transposed_view(const Tensor& x, const Attributes& attributes, const Shape& result) {
  const Shape old_strides = x.strides();
  Shape strides = attributes.integers("order");
  for (int64_t& stride : strides) {
    stride = old_strides[stride];
  }
  return x.viewed(result, strides);
}

Tensor sliced_view(const Tensor& x, const Attributes& attributes, const Shape& result) {
  Shape strides = x.strides();
  int64_t& stride = strides[attributes.integer("axis")];
  const int64_t skipped = attributes.integer("first") * stride;
  stride *= attributes.integer("step");
  return x.viewed(result, strides, skipped);
}

Tensor broadcast_view(const Tensor& x, const Attributes& /*attributes*/, const Shape& result) {
  return x.broadcast_to(result);
}

template <View Viewed>
Meaning view_meaning(const Operands& operands) {
  const Operand& x = operands.inputs[0];
  const Tensor view =
      Viewed({x.shape, pb::float64}, operands.attributes, operands.results[0].shape);
  return [&x, view, strides = view.strides()](size_t /*result*/, int64_t index) {
    return x[view.offset + offset_of(index, view.shape, strides)];
  };
}

template <View Viewed>
void place_view(Placement& to) {
  to.alias(0, Viewed(to.peek(0), to.node().attributes, to.node().results[0].shape));
}

Meaning reshape_meaning(const Operands& operands) {
  return [&x = operands.inputs[0]](size_t /*result*/, int64_t index) { return x[index]; };
}

void place_reshape(Placement& to) {
  const ValueType& result = to.node().results[0];
  const std::optional<Tensor> view = to.peek(0).try_reshape(result.shape);
  to.alias(0, view ? *view : to.dense(0, result.type).reshaped(result.shape));
}

Values define_reshape(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  const Shape given = definition.integers("shape");
  const int64_t count = pb::element_count(definition.shape(x));
  Shape shape = given;
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) {
    *open = 1;
  }
  const bool positive = std::ranges::all_of(shape, [](int64_t length) { return length > 0; });
  if (open != shape.end() && positive) {
    *open = count / pb::element_count(shape);
  }
  if (!positive || pb::element_count(shape) != count) {
    throw pb::Error("its input " + pb::to_string(definition.shape(x)) + " cannot take the shape " +
                    pb::to_string(given));
  }
  return {reshape(definition, x, shape)};
}

Values define_flatten(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  const int64_t batch = Tensor{definition.shape(x)}.extent().batch;
  return {reshape(definition, x, {batch, pb::element_count(definition.shape(x)) / batch})};
}

Values define_transpose(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  const std::vector<size_t> order = definition.axes("order");
  if (order.size() != definition.rank(x)) {
    throw pb::Error("its order " + pb::to_string(definition.integers("order")) +
                    " must name each axis of its input " + pb::to_string(definition.shape(x)));
  }
  return {transpose(definition, x, order)};
}

Values define_slice(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  const size_t axis = definition.axis("axis", 1);
  const int64_t length = definition.shape(x)[axis];
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t given = definition.integer(name, fallback);
    return std::clamp<int64_t>(given < 0 ? given + length : given, 0, length);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = bound("end", length);
  const int64_t step = std::min(definition.has("step") ? definition.positive("step") : 1, length);
  if (end <= start) {
    throw pb::Error(std::format("from {} to {} on axis {} of its input {} there is nothing", start,
                                end, axis, pb::to_string(definition.shape(x))));
  }
  return {slice(definition, x, axis, start, (end - start + step - 1) / step, step)};
}

Values define_split(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  const size_t axis = definition.axis("axis", 1);
  const int64_t length = definition.shape(x)[axis];
  const auto refuse = [&](const std::string& parts) {
    return pb::Error(std::format("axis {} of its input {} does not split into {}", axis,
                                 pb::to_string(definition.shape(x)), parts));
  };
  Shape sizes;
  if (definition.has("sizes")) {
    sizes = definition.integers("sizes");
  } else if (const int64_t parts = definition.positive("parts"); length % parts == 0) {
    sizes.assign(parts, length / parts);
  } else {
    throw refuse(std::to_string(parts) + " equal parts");
  }
  Values results;
  int64_t first = 0;
  for (const int64_t size : sizes) {
    if (size < 1 || size > length - first) {
      throw refuse(pb::to_string(sizes));
    }
    results.push_back(slice(definition, x, axis, std::exchange(first, first + size), size));
  }
  if (first != length) {
    throw refuse(pb::to_string(sizes));
  }
  return results;
}

Values define_broadcast(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  const Shape shape = definition.integers("shape");
  if (std::ranges::any_of(shape, [](int64_t length) { return length < 1; }) ||
      broadcast_shapes(definition.shape(x), shape) != shape) {
    throw pb::Error("its input " + pb::to_string(definition.shape(x)) + " does not broadcast to " +
                    pb::to_string(shape));
  }
  return {broadcast(definition, x, shape)};
}

void transpose_backward(Backward& back) {
  const Shape order = back.node().attributes.integers("order");
  std::vector<size_t> inverse(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) {
    inverse[order[axis]] = axis;
  }
  back.give(0, transpose(back, back.gradient(), inverse));
}

void slice_backward(Backward& back) {
  const Attributes& attributes = back.node().attributes;
  const auto axis = static_cast<size_t>(attributes.integer("axis"));
  const int64_t first = attributes.integer("first");
  const int64_t step = attributes.integer("step");
  if (step == 1) {
    back.give_slice(0, back.gradient(), axis, first);
    return;
  }
  std::vector<int64_t> indices(back.shape(back.result())[axis]);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    indices[i] = first + i * step;
  }
  back.give(0, scatter_add(back, back.gradient(), indices, axis, back.shape(back.input(0))[axis]));
}

Meaning convert_meaning(const Operands& operands) {
  return [&operands, scale = operands.attributes.real("scale")](size_t /*result*/, int64_t index) {
    const double value = scale * operands.inputs[0][index].value;
    return Estimate{value, is_real(operands.results[0].type) ? few_units * std::abs(value) : 0};
  };
}

std::vector<Op> view_ops() {
  return {
      {.name = "reshape",
       .define = define_reshape,
       .meaning = reshape_meaning,
       .backward =
           [](Backward& back) {
             back.give(0, reshape(back, back.gradient(), back.shape(back.input(0))));
           },
       .place = place_reshape,
       .needs_kernel = false},
      {.name = "stop_gradient",
       .define =
           [](Definition& definition) {
             definition.expect_inputs(1);
             return Values{stop_gradient(definition, definition.input(0))};
           },
       .meaning = reshape_meaning,
       .place = place_view<broadcast_view>,
       .needs_kernel = false},
      {.name = "transpose",
       .define = define_transpose,
       .meaning = view_meaning<transposed_view>,
       .backward = transpose_backward,
       .place = place_view<transposed_view>,
       .needs_kernel = false},
      {.name = "slice",
       .define = define_slice,
       .meaning = view_meaning<sliced_view>,
       .backward = slice_backward,
       .place = place_view<sliced_view>,
       .needs_kernel = false},
      {.name = "broadcast",
       .define = define_broadcast,
       .meaning = view_meaning<broadcast_view>,
       .backward =
           [](Backward& back) {
             back.give(0, sum_to_shape(back, back.gradient(), back.shape(back.input(0))));
           },
       .place = place_view<broadcast_view>,
       .needs_kernel = false},
      {.name = "flatten", .define = define_flatten},
      {.name = "split", .define = define_split},
      {.name = "convert",
       .meaning = convert_meaning,
       .ranges =
           [](const Call& call, std::vector<Range>& ranges) {
             if (!is_real(call.inputs[0].type)) {
               ranges[0] = {1, 100};
             }
           }},
  };
}

const Registration views_registration(view_ops);

}  // namespace

Convert Convert::of(const Call& call) {
  return {call.attributes.real("scale"), call.inputs[0], call.results[0]};
}

Call Convert::call() const {
  return {&op_named("convert"), Attributes().set("scale", scale), {x}, {y}};
}

Value reshape(Builder& builder, Value x, Shape shape) {
  if (const Node& before = builder.graph.producer(x); before.is("reshape")) {
    x = builder.shape(x) == shape ? x : before.inputs[0];
  }
  if (builder.shape(x) == shape) {
    return x;
  }
  return builder.add_one("reshape", {x}, {}, {std::move(shape), builder.type(x)});
}

Value transpose(Builder& builder, Value x, const std::vector<size_t>& order) {
  Shape axes(order.begin(), order.end());
  if (const Node& before = builder.graph.producer(x); before.is("transpose")) {
    const Shape earlier = before.attributes.integers("order");
    for (int64_t& axis : axes) {
      axis = earlier[axis];
    }
    x = before.inputs[0];
  }
  if (std::ranges::is_sorted(axes)) {
    return x;
  }
  Shape shape;
  for (const int64_t axis : axes) {
    shape.push_back(builder.shape(x)[axis]);
  }
  return builder.add_one("transpose", {x}, Attributes().set("order", axes),
                         {shape, builder.type(x)});
}

Value swap_axes(Builder& builder, Value x, size_t first, size_t second) {
  std::vector<size_t> order = every_axis(builder.rank(x));
  std::swap(order[first], order[second]);
  return transpose(builder, x, order);
}

Value slice(Builder& builder, Value x, size_t axis, int64_t first, int64_t count, int64_t step) {
  Shape shape = builder.shape(x);
  if (std::exchange(shape[axis], count) == count) {
    return x;
  }
  return builder.add_one(
      "slice", {x},
      Attributes().set("axis", axis).set("first", first).set("step", count > 1 ? step : 1),
      {shape, builder.type(x)});
}

Value broadcast(Builder& builder, Value x, const Shape& shape) {
  return builder.shape(x) == shape
             ? x
             : builder.add_one("broadcast", {x}, {}, {shape, builder.type(x)});
}

Value stop_gradient(Builder& builder, Value x) {
  return builder.add_one("stop_gradient", {x}, {}, builder.graph.type_of(x));
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape shape = a.size() < b.size() ? b : a;
  for (size_t axis = 0; axis < shorter.size(); ++axis) {
    int64_t& length = shape[shape.size() - shorter.size() + axis];
    if (length != shorter[axis] && length != 1 && shorter[axis] != 1) {
      throw pb::Error("its inputs differ in shape, and do not broadcast: " + pb::to_string(a) +
                      " and " + pb::to_string(b));
    }
    length = std::max(length, shorter[axis]);
  }
  return shape;
}

}  // namespace engine

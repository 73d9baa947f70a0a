#include "plugins/backends/ops/reduce.hpp"

#include <algorithm>
#include <limits>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

Value add_reduce(Builder& builder, Value x, const std::vector<size_t>& axes, bool is_maximum,
                 double scale) {
  Shape shape = builder.shape(x);
  for (const size_t axis : axes) {
    shape[axis] = 1;
  }
  if (shape == builder.shape(x) && scale == 1 && is_real(builder.type(x))) {
    return x;
  }
  return builder.add_one("reduce", {x}, Attributes().set("maximum", is_maximum).set("scale", scale),
                         {shape, builder.formats.exact});
}

Meaning reduce_meaning(const Operands& operands) {
  const Operand& x = operands.inputs[0];
  const Shape& kept = operands.results[0].shape;
  Shape reduced = x.shape;
  for (size_t axis = 0; axis < kept.size(); ++axis) {
    reduced[axis] /= kept[axis];
  }
  return [&x, &kept, reduced, strides = row_major_strides(x.shape),
          count = pb::element_count(reduced), is_maximum = operands.attributes.boolean("maximum"),
          scale = operands.attributes.real("scale")](size_t /*result*/, int64_t index) {
    const int64_t first = offset_of(index, kept, strides);
    Sum total;
    Estimate largest = x[first];
    double highest = largest.value + largest.tolerance;
    for (int64_t i = 0; i < count; ++i) {
      const Estimate term = x[first + offset_of(i, reduced, strides)];
      total.add({scale * term.value, std::abs(scale) * term.tolerance});
      largest = term.value > largest.value || std::isnan(term.value) ? term : largest;
      highest = std::fmax(highest, term.value + term.tolerance);
    }
    largest.tolerance = std::fmax(largest.tolerance, highest - largest.value);
    return is_maximum ? largest : total.in_fp32();
  };
}

// Equal maxima share the gradient.
void reduce_backward(Backward& back) {
  const Value x = back.input(0);
  Value dy = back.gradient();
  if (back.node().attributes.boolean("maximum")) {
    const Value wins = apply(back, Function::equal, {x, back.result()});
    dy = apply(back, Function::divide, {dy, sum_to_shape(back, wins, back.shape(dy))});
    back.give(0, apply(back, Function::multiply, {wins, dy}));
    return;
  }
  if (const double scale = back.node().attributes.real("scale"); scale != 1) {
    dy = apply(back, Function::multiply, {dy, scalar(back, scale)});
  }
  back.give(0, broadcast(back, dy, back.shape(x)));
}

void place_reduce(Placement& to) {
  const Tensor x = to.view(0, is_real(to.type(0)) ? to.type(0) : to.formats.exact);
  to.emit({x}, {to.result(0, x.memory_order())});
}

// Long sums are checked in only a few places.
std::vector<int64_t> reduce_samples(const Operands& operands, size_t /*result*/,
                                    const Sampler& usual) {
  const Shape& kept = operands.results[0].shape;
  const bool is_long = pb::element_count(operands.inputs[0].shape) / pb::element_count(kept) > 4096;
  return usual(every_axis(is_long ? kept.size() : 0));
}

Op reduction(const char* name, Value (*reduce)(Builder&, Value, const std::vector<size_t>&)) {
  return {name, [reduce](Definition& definition) {
            definition.expect_inputs(1);
            const Value x = definition.input(0);
            const std::vector<size_t> axes =
                definition.has("axes") ? definition.axes("axes") : every_axis(definition.rank(x));
            const Value y = reduce(definition, x, axes);
            Shape shape;
            const bool keeps = definition.boolean("keep_axes", false);
            for (size_t axis = 0; axis < definition.rank(y); ++axis) {
              if (keeps || std::ranges::count(axes, axis) == 0) {
                shape.push_back(definition.shape(y)[axis]);
              }
            }
            return Values{reshape(definition, y, shape)};
          }};
}

std::vector<Op> reduce_ops() {
  return {
      {.name = "reduce",
       .meaning = reduce_meaning,
       .backward = reduce_backward,
       .place = place_reduce,
       .samples = reduce_samples},
      reduction("reduce_sum",
                [](Builder& builder, Value x, const std::vector<size_t>& axes) {
                  return sum(builder, x, axes);
                }),
      reduction("reduce_mean", mean),
      reduction("reduce_max", maximum),
      reduction("reduce_min",
                [](Builder& builder, Value x, const std::vector<size_t>& axes) {
                  const Value negated = apply(builder, Function::negate, {x});
                  return apply(builder, Function::negate, {maximum(builder, negated, axes)});
                }),
  };
}

const Registration reduce_registration(reduce_ops);

}  // namespace

Reduce Reduce::of(const Call& call) {
  return {call.attributes.boolean("maximum"), call.attributes.real("scale"), call.inputs[0],
          call.results[0]};
}

Value sum(Builder& builder, Value x, const std::vector<size_t>& axes, double scale) {
  return add_reduce(builder, x, axes, false, scale);
}

Value mean(Builder& builder, Value x, const std::vector<size_t>& axes) {
  double count = 1;
  for (const size_t axis : axes) {
    count *= static_cast<double>(builder.shape(x)[axis]);
  }
  return sum(builder, x, axes, 1 / count);
}

Value maximum(Builder& builder, Value x, const std::vector<size_t>& axes) {
  return add_reduce(builder, x, axes, true, 1);
}

Value sum_to_shape(Builder& builder, Value gradient, const Shape& shape) {
  const size_t added = builder.rank(gradient) - shape.size();
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < builder.rank(gradient); ++axis) {
    if (axis < added || shape[axis - added] == 1) {
      axes.push_back(axis);
    }
  }
  return reshape(builder, sum(builder, gradient, axes), shape);
}

}  // namespace engine

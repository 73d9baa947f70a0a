#include "plugins/workloads/onnx/operators/tensor_functions.hpp"

#include <algorithm>
#include <format>
#include <numeric>

namespace onnx_model {

Value number_like(const Value& x, double number) {
  return x.builder->scalar(number, x.kind);
}

Value progression(Builder& builder, int64_t count, double first, double step, Kind kind) {
  if (count < 0 || count > most_known_elements) {
    throw pb::Error(std::format("it needs a list of {} numbers, and the limit is {}", count,
                                most_known_elements),
                    PB_OUT_OF_MEMORY);
  }
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = first + static_cast<double>(i) * step;
  }
  return builder.constant({count}, std::move(values), kind);
}

Value places_along(Builder& builder, const Shape& shape, int64_t axis, double step) {
  axis = axis_among(axis, std::ssize(shape));
  Shape upright(shape.size() - axis, 1);
  upright[0] = shape[axis];
  return reshape(progression(builder, shape[axis], 0, step), upright);
}

Shape axis_range(int64_t first, int64_t end) {
  Shape axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

std::vector<bool> marked_axes(const Shape& axes, int64_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t given : axes) {
    const int64_t axis = axis_among(given, rank);
    if (marked[axis]) {
      throw pb::Error(std::format("it names axis {} twice", axis));
    }
    marked[axis] = true;
  }
  return marked;
}

int64_t count_between(const Shape& shape, int64_t first, int64_t end) {
  return pb::element_count(Shape(shape.begin() + first, shape.begin() + end));
}

int64_t known_integer(const Value& value, const std::string& what) {
  if (value.count() != 1) {
    throw pb::Error(what + " must be one number, not a tensor of " + pb::to_string(value.shape));
  }
  return known_integers(value, what)[0];
}

Value as_scalar(const Value& value) {
  return reshape(value, {});
}

Value moved_axis(const Value& x, int64_t from, int64_t to) {
  Shape order = axis_range(0, x.rank());
  std::erase(order, x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return transpose(x, order);
}

Value with_axis(const Value& x, int64_t axis) {
  Shape shape = x.shape;
  shape.insert(shape.begin() + axis_among(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Value part_at(const Value& x, int64_t axis, int64_t place) {
  Shape shape = x.shape;
  shape.erase(shape.begin() + x.axis(axis));
  return reshape(slice(x, axis, place, place + 1), shape);
}

Value stacked(const Values& parts, int64_t axis) {
  Values widened;
  for (const Value& part : parts) {
    if (part.sequence || part.shape != parts[0].shape) {
      throw pb::Error("the values that it stacks must be tensors of one shape");
    }
    widened.push_back(with_axis(part, axis));
  }
  return concat(widened, axis);
}

Value reversed(const Value& x, int64_t axis) {
  const int64_t length = x.shape[x.axis(axis)];
  return gathered(x, progression(*x.builder, length, static_cast<double>(length - 1), -1), axis);
}

}  // namespace onnx_model

// Reductions and running sums. The engine reduces in fp32, so integers take other ways.
#include <cmath>
#include <limits>
#include <utility>

#include "plugins/workloads/onnx/operation.hpp"
#include "plugins/workloads/onnx/operators/tensor_functions.hpp"

namespace onnx_model {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

// Joins the two halves of the last axis until it is 1 long.
Value reduced_by_halves(Value x, const char* function) {
  Value left_over;
  for (int64_t length = x.shape.back(); length > 1; length /= 2) {
    const int64_t half = length / 2;
    if (length % 2 == 1) {
      const Value last = slice(x, -1, length - 1, length);
      left_over = left_over ? apply(function, {left_over, last}) : last;
    }
    x = apply(function, {slice(x, -1, 0, half), slice(x, -1, half, 2 * half)});
  }
  return left_over ? apply(function, {x, left_over}) : x;
}

// The axes that a node reduces. Each function leaves them 1 long.
class ReducedAxes {
 public:
  explicit ReducedAxes(Operation& op) : kept_shape_(op.input(0).shape) {
    const Shape given = op.integers_from("axes", 1).value_or(Shape{});
    const bool takes_all = !op.flag("noop_with_empty_axes") && given.empty();
    const bool keeps = op.flag("keepdims", true);
    const std::vector<bool> marked = marked_axes(given, std::ssize(kept_shape_));
    for (int64_t axis = 0; axis < std::ssize(marked); ++axis) {
      const bool is_reduced = takes_all || marked[axis];
      (is_reduced ? axes_ : others_).push_back(axis);
      terms_ *= is_reduced ? std::exchange(kept_shape_[axis], 1) : 1;
      if (keeps || !is_reduced) {
        result_shape.push_back(kept_shape_[axis]);
      }
    }
  }

  [[nodiscard]] Value sum(const Value& x) const {
    if (x.is_empty() || x.kind == Kind::real) {
      return by_op("reduce_sum", x, 0);
    }
    const Value sums = x.builder->op("cumulative_sum", {in_rows(x)});
    return reshape(slice(sums, 1, terms_ - 1, terms_), kept_shape_);
  }

  [[nodiscard]] Value mean(const Value& x) const {
    return x.kind == Kind::real
               ? by_op("reduce_mean", x, NAN)
               : apply("quotient", {sum(x), number_like(x, static_cast<double>(terms_))});
  }

  [[nodiscard]] Value product(const Value& x) const {
    return x.is_empty() ? filled(x, 1) : by_halves("multiply", x);
  }

  [[nodiscard]] Value extreme(const Value& x, bool largest) const {
    if (x.is_empty()) {
      return filled(x, largest ? (x.kind == Kind::boolean ? 0 : -unbounded) : unbounded);
    }
    return x.kind == Kind::integer ? by_halves(largest ? "maximum" : "minimum", x)
                                   : by_op(largest ? "reduce_max" : "reduce_min", x, 0);
  }

  // The largest term is taken out first, unless it is infinite.
  [[nodiscard]] Value log_sum_exp(const Value& x) const {
    const Value largest = apply("stop_gradient", {extreme(x, true)});
    const Value is_finite = apply("less", {apply("abs", {largest}), number_like(x, unbounded)});
    const Value shift = apply("where", {is_finite, largest, number_like(x, 0)});
    return apply("log", {sum(apply("exp", {x - shift}))}) + shift;
  }

  Shape result_shape;

 private:
  [[nodiscard]] Value filled(const Value& like, double value) const {
    return like.builder->constant(kept_shape_, {value}, like.kind);
  }

  [[nodiscard]] Value by_op(const char* name, const Value& x, double of_nothing) const {
    if (x.is_empty()) {
      return filled(x, of_nothing);
    }
    return terms_ == 1 ? x : x.builder->op(name, {x}, pb::Spec().set("axes", axes_).keep_axes());
  }

  [[nodiscard]] Value by_halves(const char* function, const Value& x) const {
    return reshape(reduced_by_halves(in_rows(x), function), kept_shape_);
  }

  // With a row for each result.
  [[nodiscard]] Value in_rows(const Value& x) const {
    Shape order = others_;
    order.insert(order.end(), axes_.begin(), axes_.end());
    return reshape(transpose(x, order), {x.count() / terms_, terms_});
  }

  Shape kept_shape_;
  Shape axes_;
  Shape others_;
  int64_t terms_ = 1;
};

Values cumulative_sum_operator(Operation& op) {
  const int64_t axis = known_integer(op.input(1), "the axis");
  const bool reverse = op.flag("reverse");
  const bool exclusive = op.flag("exclusive");
  Value x = moved_axis(op.input(0), axis, -1);
  if (x.is_empty()) {
    return {op.input(0)};
  }
  if (exclusive) {
    const int64_t length = x.shape.back();
    Shape edge = x.shape;
    edge.back() = 1;
    const Value zeros = op.builder.constant(edge, {0}, x.kind);
    x = concat(reverse ? Values{slice(x, -1, 1, length), zeros}
                       : Values{zeros, slice(x, -1, 0, length - 1)},
               -1);
  }
  const Value sums = op.builder.op("cumulative_sum", {x}, pb::Spec().set("reverse", reverse));
  return {moved_axis(sums, -1, axis)};
}

Translate reduction_by(Value (*reduce)(const ReducedAxes& over, const Value& x)) {
  return [reduce](Operation& op) {
    const ReducedAxes over(op);
    const Value& x = op.input(0);
    return Values{reshape(cast(reduce(over, x), x.kind), over.result_shape)};
  };
}

Operators reduction_operators() {
  using Over = const ReducedAxes&;
  return {
      {"CumSum", cumulative_sum_operator},
      {"ReduceL1",
       reduction_by([](Over over, const Value& x) { return over.sum(apply("abs", {x})); })},
      {"ReduceL2",
       reduction_by([](Over over, const Value& x) { return apply("sqrt", {over.sum(x * x)}); })},
      {"ReduceLogSum",
       reduction_by([](Over over, const Value& x) { return apply("log", {over.sum(x)}); })},
      {"ReduceLogSumExp", reduction_by([](Over over, const Value& x) {
         return over.log_sum_exp(cast(x, Kind::real));
       })},
      {"ReduceMax", reduction_by([](Over over, const Value& x) { return over.extreme(x, true); })},
      {"ReduceMean", reduction_by([](Over over, const Value& x) { return over.mean(x); })},
      {"ReduceMin", reduction_by([](Over over, const Value& x) { return over.extreme(x, false); })},
      {"ReduceProd", reduction_by([](Over over, const Value& x) { return over.product(x); })},
      {"ReduceSum", reduction_by([](Over over, const Value& x) { return over.sum(x); })},
      {"ReduceSumSquare", reduction_by([](Over over, const Value& x) { return over.sum(x * x); })},
  };
}

const Registration reductions_registration(reduction_operators);

}  // namespace
}  // namespace onnx_model

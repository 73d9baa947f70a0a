// Pools. A window that the engine's pools do not take, such as a dilated one, is applied an axis at
// a time, by joining one strided view for each of its taps.
#include <algorithm>
#include <limits>

#include "plugins/workloads/onnx/operators/operands.hpp"
#include "plugins/workloads/onnx/operators/window.hpp"

namespace onnx_model {
namespace {

Window pool_window(Operation& node) {
  const Value& x = node.input(0);
  require_rank(x, 3, INT64_MAX, "its input");
  require_elements(x);
  Window window(
      node, checked_lengths(node.integers("kernel_shape"), x.rank() - 2, 1, "its kernel_shape"));
  window.pad_automatically(node, x);
  return window;
}

class Pool {
 public:
  explicit Pool(Operation& node)
      : builder_(node.builder), window_(pool_window(node)), round_up_(node.flag("ceil_mode")) {
    for (int64_t axis = 0; axis < rank(); ++axis) {
      lengths_.push_back(node.input(0).shape[axis + 2]);
      counts_.push_back(window_.count(axis, lengths_[axis], round_up_));
    }
  }

  [[nodiscard]] Value maximum(Value x) const {
    if (suits_engine()) {
      return by_engine("max_pool", "reduce_max", x);
    }
    for (int64_t axis = 0; axis < rank(); ++axis) {
      x = joined("maximum", views(x, axis, lowest()));
    }
    return x;
  }

  // The maxima, and the entries of `places` where they are. The first of equal ones wins.
  [[nodiscard]] Values maximum_and_place(Value x, Value places) const {
    for (int64_t axis = rank(); axis-- > 0;) {
      const Values values = views(x, axis, lowest());
      const Values candidates = views(places, axis, builder_.scalar(-1, Kind::integer));
      x = values[0];
      places = candidates[0];
      for (size_t tap = 1; tap < values.size(); ++tap) {
        const Value is_padding = apply("less", {places, builder_.scalar(0, Kind::integer)});
        const Value wins = apply("logical_or", {apply("greater", {values[tap], x}), is_padding});
        x = apply("where", {wins, values[tap], x});
        places = apply("where", {wins, candidates[tap], places});
      }
    }
    return {x, places};
  }

  enum class Divisor { none, input, input_and_padding };

  // Each window's sum, over the number of its taps that `divisor` counts.
  [[nodiscard]] Value mean(Value x, Divisor divisor) const {
    const Divisor done = suits_engine() ? Divisor::input_and_padding : Divisor::none;
    if (suits_engine()) {
      x = by_engine("average_pool", "reduce_mean", x);
    }
    for (int64_t axis = 0; done == Divisor::none && axis < rank(); ++axis) {
      x = joined("add", views(x, axis, builder_.scalar(0)));
    }
    for (int64_t axis = 0; done != divisor && axis < rank(); ++axis) {
      builder_.count_constants(counts_[axis]);
      std::vector<double> factors(counts_[axis]);
      for (int64_t i = 0; i < counts_[axis]; ++i) {
        factors[i] = taps_counted(axis, i, done) / taps_counted(axis, i, divisor);
      }
      if (std::ranges::count(factors, 1.0) != counts_[axis]) {
        x = x * builder_.constant(shape_along(x, axis + 2, counts_[axis]), factors);
      }
    }
    return x;
  }

 private:
  [[nodiscard]] int64_t rank() const { return std::ssize(window_.size); }
  [[nodiscard]] Value lowest() const {
    return builder_.scalar(-std::numeric_limits<double>::infinity());
  }

  [[nodiscard]] bool suits_engine() const {
    for (int64_t axis = 0; axis < rank(); ++axis) {
      if (window_.dilation[axis] > 1 ||
          std::max(window_.before[axis], window_.after[axis]) >= window_.size[axis]) {
        return false;
      }
    }
    return rank() <= 3;
  }

  [[nodiscard]] Value by_engine(const char* pool, const char* reduction, const Value& x) const {
    const Shape ones(rank(), 1);
    if (window_.size == ones && window_.stride == ones) {
      return x;
    }
    if (window_.size == lengths_ && counts_ == ones && window_.before == Shape(rank())) {
      return reduced_over(reduction, x, axis_range(2, x.rank()));
    }
    pb::Spec spec = pb::Spec().stride(window_.stride).set("window", window_.size);
    spec.padding(window_.before).padding_after(window_.after).set("round_up", round_up_);
    return builder_.op(pool, {x}, spec);
  }

  // What each tap on one axis reads, in all the windows.
  [[nodiscard]] Values views(const Value& x, int64_t axis, const Value& fill) const {
    const int64_t span = (counts_[axis] - 1) * window_.stride[axis] + 1;
    const int64_t after = span - 1 + window_.reach(axis) - lengths_[axis] - window_.before[axis];
    const Value padded = with_border(x, axis + 2, window_.before[axis], after, fill);
    Values all;
    for (int64_t first = 0; first < window_.reach(axis); first += window_.dilation[axis]) {
      all.push_back(slice(padded, axis + 2, first, first + span, window_.stride[axis]));
    }
    return all;
  }

  static Value joined(const char* function, const Values& parts) {
    Value all = parts[0];
    for (size_t i = 1; i < parts.size(); ++i) {
      all = apply(function, {all, parts[i]});
    }
    return all;
  }

  // At least 1, so that a window with nothing to count gives 0.
  [[nodiscard]] double taps_counted(int64_t axis, int64_t place, Divisor divisor) const {
    const int64_t start = place * window_.stride[axis] - window_.before[axis];
    const int64_t step = window_.dilation[axis];
    const auto taps_below = [&](int64_t limit) {
      return std::clamp<int64_t>((limit - start + step - 1) / step, 0, window_.size[axis]);
    };
    int64_t taps = 1;
    if (divisor == Divisor::input) {
      taps = taps_below(lengths_[axis]) - taps_below(0);
    } else if (divisor == Divisor::input_and_padding) {
      taps = taps_below(lengths_[axis] + window_.after[axis]);
    }
    return static_cast<double>(std::max<int64_t>(taps, 1));
  }

  Builder& builder_;
  Window window_;
  bool round_up_;
  Shape lengths_;
  Shape counts_;
};

// Each element's index. The spatial axes count from the first if `column_major`.
Value flat_places(const Value& x, bool column_major) {
  Shape order = axis_range(0, x.rank());
  if (column_major) {
    std::reverse(order.begin() + 2, order.end());
  }
  Value places = x.builder->scalar(0, Kind::integer);
  for (const int64_t axis : order) {
    places = places * static_cast<double>(x.shape[axis]) + places_along(*x.builder, x.shape, axis);
  }
  return places;
}

Values pool_maximum(Operation& node) {
  const Pool pool(node);
  const Value x = cast(node.input(0), Kind::real);
  const bool column_major = node.flag("storage_order");
  const Value places =
      node.has_output(1) ? pool.maximum_and_place(x, flat_places(x, column_major))[1] : Value{};
  return {cast(pool.maximum(x), node.input(0).kind), places};
}

Values pool_average(Operation& node) {
  using enum Pool::Divisor;
  return {
      Pool(node).mean(node.input(0), node.flag("count_include_pad") ? input_and_padding : input)};
}

// The p-norm, given what adds up the powers.
Values pool_norm(Operation& node, const std::function<Value(const Value&)>& sum) {
  const Value& x = node.input(0);
  const auto p = static_cast<double>(node.integer("p", 2));
  if (p < 1) {
    throw pb::Error("its attribute 'p' must be at least 1");
  }
  const auto power = [&](const Value& base, double exponent) {
    return exponent == 1 ? base : apply("power", {base, node.builder.scalar(exponent)});
  };
  return {p == 2 ? apply("sqrt", {sum(x * x)}) : power(sum(power(apply("abs", {x}), p)), 1 / p)};
}

Value pool_globally(const char* reduction, const Value& x) {
  require_rank(x, 2, INT64_MAX, "its input");
  return reduced_over(reduction, x, axis_range(2, x.rank()));
}

// The indices count in the shape that the window implies, even where another one is asked for.
Values unpool(Operation& node) {
  const Value& x = node.input(0);
  const Window window = pool_window(node);
  require_shape(node.input(1), x.shape, "its input of indices");
  Shape shape = x.shape;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    shape[axis + 2] = pb::element_count({x.shape[axis + 2], window.stride[axis]}) +
                      window.size[axis] - window.stride[axis] - window.before[axis] -
                      window.after[axis];
  }
  check_shape(shape);
  const Value zeros = node.builder.constant({pb::element_count(shape)}, {0});
  Value y = reshape(node.builder.op("scatter", {zeros, node.input(1), x}), shape);
  if (const Value asked = node.optional_input(2)) {
    const Shape lengths = checked_lengths(known_integers(asked, "its output_shape"), shape.size(),
                                          1, "its output_shape");
    for (int64_t axis = 0; axis < y.rank(); ++axis) {
      y = with_border(y, axis, 0, lengths[axis] - shape[axis], node.builder.scalar(0));
    }
  }
  return {y};
}

Operators pooling_operators() {
  return {
      {"MaxUnpool", unpool},
      {"MaxPool", pool_maximum},
      {"AveragePool", pool_average},
      {"LpPool",
       [](Operation& node) {
         return pool_norm(node,
                          [&](const Value& x) { return Pool(node).mean(x, Pool::Divisor::none); });
       }},
      {"GlobalMaxPool",
       [](Operation& node) { return Values{pool_globally("reduce_max", node.input(0))}; }},
      {"GlobalAveragePool",
       [](Operation& node) { return Values{pool_globally("reduce_mean", node.input(0))}; }},
      {"GlobalLpPool",
       [](Operation& node) {
         return pool_norm(node, [](const Value& x) { return pool_globally("reduce_sum", x); });
       }},
  };
}

const Registration pooling_registration(pooling_operators);

}  // namespace
}  // namespace onnx_model

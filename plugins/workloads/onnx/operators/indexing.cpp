// Reading and writing by indices. Indices on several axes become one index into a list of rows.
#include <algorithm>
#include <format>

#include "core/base/text/printable.hpp"
#include "plugins/workloads/onnx/operation.hpp"
#include "plugins/workloads/onnx/operators/tensor_functions.hpp"

namespace onnx_model {
namespace {

void expect_integers(const Value& indices) {
  if (indices.kind != Kind::integer) {
    throw pb::Error("its indices must be integers");
  }
}

// The rows that known indices name, as a view if they are evenly spaced.
Value rows_at(const Value& x, int64_t axis, std::vector<double> rows) {
  const auto length = static_cast<double>(x.shape[axis]);
  for (double& row : rows) {
    if (row < -length || row >= length) {
      throw pb::Error(std::format("the index {} is out of range for {} rows", row, length));
    }
    row = row < 0 ? row + length : row;
  }
  Shape shape = x.shape;
  shape[axis] = std::ssize(rows);
  if (pb::element_count(shape) == 0) {
    return x.builder->constant(shape, {}, x.kind);
  }
  const double step = rows.size() > 1 ? rows[1] - rows[0] : 0;
  const auto is_uneven = [step](double a, double b) { return b - a != step; };
  if (step >= 0 && std::ranges::adjacent_find(rows, is_uneven) == rows.end()) {
    return broadcast(
        slice(x, axis, static_cast<int64_t>(rows.front()), static_cast<int64_t>(rows.back()) + 1,
              std::max<int64_t>(static_cast<int64_t>(step), 1)),
        shape);
  }
  const Value list = x.builder->constant({shape[axis]}, std::move(rows), Kind::integer);
  return x.builder->op("gather", {x, list}, pb::Spec().axis(axis));
}

// A row-major index among the elements of `shape`, from an index for each of its first axes. Where
// one is absent, it is the place along that same axis of `result`.
//
// Each index is looked up in a table of offsets, so one that is out of range fails as in any gather
// and cannot pass for another element. A GPU gives -1 for it instead. The tables are lowered, and
// the sum raised again, by so much that this then leaves the sum out of range too.
Value flat_indices(const Shape& shape, const Values& indices, const Shape& result) {
  Builder& builder = *std::ranges::find_if(indices, &Value::builder)->builder;
  const int64_t rank = std::ssize(shape);
  if (rank == 1) {
    return indices[0];
  }
  const auto lowered = static_cast<double>(2 * pb::element_count(shape));
  const auto given = static_cast<double>(std::ranges::count_if(indices, &Value::builder));
  const auto stride = [&](int64_t axis) {
    return static_cast<double>(count_between(shape, axis + 1, rank));
  };
  Value total = builder.scalar(lowered * given, Kind::integer);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (!indices[axis] && result[axis] != 1) {
      total = total + places_along(builder, result, axis, stride(axis));
    }
  }
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (indices[axis]) {
      const Value offsets = progression(builder, shape[axis], -lowered, stride(axis));
      total = total + gathered(offsets, indices[axis], 0);
    }
  }
  return total;
}

// As GatherElements and ScatterElements have them.
Value element_indices(const Value& x, const Value& indices, int64_t axis) {
  axis = x.axis(axis);
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (indices.rank() != x.rank() || (other != axis && indices.shape[other] > x.shape[other])) {
      throw pb::Error(
          "its indices must have the axes of its input, and be no longer on the others");
    }
  }
  Values each(x.rank());
  each[axis] = indices;
  return flat_indices(x.shape, each, indices.shape);
}

// For GatherND and ScatterND: the input with all of its indexed axes as one, and indices into that.
std::pair<Value, Value> indexed_rows(const Value& x, const Value& tuples, int64_t batch_axes) {
  const int64_t depth = tuples.rank() > 0 ? tuples.shape.back() : 0;
  if (batch_axes < 0 || batch_axes >= tuples.rank() || depth < 1 || depth > x.rank() - batch_axes ||
      !std::equal(x.shape.begin(), x.shape.begin() + batch_axes, tuples.shape.begin())) {
    throw pb::Error("its indices do not fit its input");
  }
  Values each(batch_axes);
  for (int64_t i = 0; i < depth; ++i) {
    each.push_back(part_at(tuples, -1, i));
  }
  const auto end = x.shape.begin() + batch_axes + depth;
  const Shape indexed(x.shape.begin(), end);
  Shape rows(end - 1, x.shape.end());
  rows[0] = pb::element_count(indexed);
  return {reshape(x, rows), flat_indices(indexed, each, each.back().shape)};
}

Values gather_nd(Operation& op) {
  const auto [rows, indices] = indexed_rows(op.input(0), op.input(1), op.integer("batch_dims", 0));
  return {gathered(rows, indices, 0)};
}

Values scattered(Operation& op, const Value& rows, const Value& indices) {
  static const std::map<std::string, std::string> combinations{{"none", "none"},
                                                               {"add", "add"},
                                                               {"mul", "multiply"},
                                                               {"max", "maximum"},
                                                               {"min", "minimum"}};
  const std::string reduction = op.text("reduction", "none");
  const auto combine = combinations.find(reduction);
  if (combine == combinations.end()) {
    throw pb::Error("there is no reduction " + plugbench::in_quotes(reduction));
  }
  const Value& x = op.input(0);
  const Value& updates = op.input(2);
  if (updates.is_empty() && (indices.is_empty() || x.is_empty())) {
    return {x};
  }
  expect_integers(indices);
  std::optional<std::vector<double>> fixed = known(indices);
  const Value places =
      fixed ? op.builder.constant(indices.shape, std::move(*fixed), Kind::integer) : indices;
  const Value y =
      op.builder.op("scatter", {rows, places, updates}, pb::Spec().set("combine", combine->second));
  return {reshape(cast(y, x.kind), x.shape)};
}

Values scatter_elements(Operation& op) {
  const Value& x = op.input(0);
  const Value indices = element_indices(x, op.input(1), op.integer("axis", 0));
  return scattered(op, reshape(x, {x.count()}), indices);
}

Values scatter_nd(Operation& op) {
  const auto [rows, indices] = indexed_rows(op.input(0), op.input(1), 0);
  return scattered(op, rows, indices);
}

Values one_hot(Operation& op) {
  const int64_t axis = op.integer("axis", -1);
  const Value indices = with_axis(cast(op.input(0), Kind::integer), axis);
  const Value values = reshape(op.builder.frozen(op.input(2)), {2});
  Shape shape = indices.shape;
  const int64_t depth = shape[indices.axis(axis)] = known_integer(op.input(1), "the depth");
  check_shape(shape);
  const Value classes = places_along(op.builder, shape, axis);
  const Value is_negative = apply("less", {indices, number_like(indices, 0)});
  const Value wrapped =
      apply("where", {is_negative, indices + static_cast<double>(depth), indices});
  return {apply(
      "where", {apply("equal", {wrapped, classes}), part_at(values, 0, 1), part_at(values, 0, 0)})};
}

Values reverse_sequence(Operation& op) {
  const Value& x = op.input(0);
  const int64_t time_axis = x.axis(op.integer("time_axis", 0));
  const int64_t batch_axis = x.axis(op.integer("batch_axis", 1));
  Shape upright(x.rank(), 1);
  upright[batch_axis] = x.shape[batch_axis];
  const Value lengths = reshape(op.input(1), upright);
  const Value times = places_along(op.builder, x.shape, time_axis);
  const Value sources =
      apply("where", {apply("less", {times, lengths}), lengths - 1 - times, times});
  return {gathered_elements(x, broadcast(sources, x.shape), time_axis)};
}

// The row-major places of the elements that are not 0.
Shape places_that_hold(const Value& x, const std::string& what) {
  const std::vector<double> values = known_reals(x, what);
  Shape places;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] != 0) {
      places.push_back(i);
    }
  }
  return places;
}

Values non_zero(Operation& op) {
  const Value& x = op.input(0);
  const Shape places = places_that_hold(x, "the number of its results");
  Values coordinates;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    Shape along = places;
    const int64_t stride = count_between(x.shape, axis + 1, x.rank());
    for (int64_t& place : along) {
      place = place / stride % x.shape[axis];
    }
    coordinates.push_back(op.builder.integers(along));
  }
  return {x.rank() == 0 ? op.builder.constant({0, std::ssize(places)}, {}, Kind::integer)
                        : stacked(coordinates, 0)};
}

Values compress(Operation& op) {
  const Value& x = op.input(0);
  const Value kept = op.builder.integers(places_that_hold(op.input(1), "its condition"));
  return {op.has("axis") ? gathered(x, kept, op.integer("axis"))
                         : gathered(reshape(x, {x.count()}), kept, 0)};
}

Operators indexing_operators() {
  return {
      {"Compress", compress},
      {"Gather",
       [](Operation& op) {
         return Values{gathered(op.input(0), op.input(1), op.integer("axis", 0))};
       }},
      {"GatherElements",
       [](Operation& op) {
         return Values{gathered_elements(op.input(0), op.input(1), op.integer("axis", 0))};
       }},
      {"GatherND", gather_nd},
      {"NonZero", non_zero},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
  };
}

const Registration indexing_registration(indexing_operators);

}  // namespace

Value gathered(const Value& x, const Value& indices, int64_t axis) {
  expect_integers(indices);
  axis = x.axis(axis);
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  check_shape(shape);
  if (std::optional<std::vector<double>> rows = known(indices)) {
    return reshape(rows_at(x, axis, std::move(*rows)), shape);
  }
  return pb::element_count(shape) == 0
             ? x.builder->constant(shape, {}, x.kind)
             : x.builder->op("gather", {x, indices}, pb::Spec().axis(axis));
}

Value gathered_elements(const Value& x, const Value& indices, int64_t axis) {
  return gathered(reshape(x, {x.count()}), element_indices(x, indices, axis), 0);
}

}  // namespace onnx_model

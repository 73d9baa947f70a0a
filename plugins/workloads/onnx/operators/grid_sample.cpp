// GridSample, as one gather of all channels for each corner around a point, and AffineGrid.
#include <algorithm>

#include "plugins/workloads/onnx/operators/operands.hpp"
#include "plugins/workloads/onnx/operators/window.hpp"

namespace onnx_model {
namespace {

// For each point of the grid: a place in the input, and its share, which may be absent for 1.
struct Corner {
  Value place;
  Value weight;
};

Value times(const Value& a, const Value& b) {
  return a && b ? a * b : (a ? a : b);
}

Value bounded(const Value& x, double least, double most) {
  return apply("minimum", {apply("maximum", {x, number_like(x, least)}), number_like(x, most)});
}

class GridSampler {
 public:
  explicit GridSampler(Operation& node)
      : mode_(choice_of(node, "mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
        padding_(choice_of(node, "padding_mode", {"zeros", "border", "reflection"})),
        aligns_corners_(node.flag("align_corners")) {}

  // On one axis. `coordinate` runs from -1 to 1 across it.
  [[nodiscard]] std::vector<Corner> corners(const Value& coordinate, int64_t length) const {
    const auto last = static_cast<double>(length - 1);
    if (span(last) == 0) {
      return {{coordinate.builder->constant(coordinate.shape, {0}, Kind::integer), {}}};
    }
    const Value source = (coordinate + 1) * (span(last) / 2) - (aligns_corners_ ? 0 : 0.5);
    if (mode_ == "nearest") {
      return {corner(place_of(apply("round", {source}) + 1), {}, last)};
    }
    const Value above = apply("floor", {source + 1});
    const Value below = place_of(above);
    const Value t = source - (above - 1);
    const Value s = 1 - t;
    if (mode_.ends_with("linear")) {
      return {corner(below, s, last), corner(below + 1, t, last)};
    }
    // Keys's cubic, with a = -0.75.
    const auto near = [](const Value& d) { return (d * 1.25 - 2.25) * d * d + 1; };
    return {corner(below - 1, t * s * s * -0.75, last), corner(below, near(t), last),
            corner(below + 1, near(s), last), corner(below + 2, s * t * t * -0.75, last)};
  }

 private:
  // From the coordinate -1 to 1.
  [[nodiscard]] double span(double last) const { return aligns_corners_ ? last : last + 1; }

  // Places are integers, since 16 bits would not hold them. As reals they count from 1: on a short
  // axis they would otherwise all be 0, and a result of only zeros verifies no kernel.
  static Value place_of(const Value& from_one) {
    constexpr double farthest = 1 << 30;
    return cast(bounded(from_one, -farthest, farthest), Kind::integer) - 1;
  }

  [[nodiscard]] Corner corner(Value place, const Value& weight, double last) const {
    if (padding_ == "reflection" && last > 0) {
      const double period = 2 * span(last);
      const double mirror = aligns_corners_ ? 0 : -1;  // twice the place of the first edge
      place = apply("maximum", {place, mirror - place});
      place = place - apply("quotient", {place, number_like(place, period)}) * period;
      place = apply("minimum", {place, (period + mirror) - place});
    }
    const Value inside = bounded(place, 0, last);
    return {inside, padding_ == "zeros" ? times(weight, apply("equal", {inside, place})) : weight};
  }

  std::string mode_;
  std::string padding_;
  bool aligns_corners_;
};

Values sample_grid(Operation& node) {
  const Value& x = node.input(0);
  const Value grid = cast(node.input(1), Kind::real);
  require_rank(x, 3, 5, "its input");
  require_rank(grid, x.rank(), x.rank(), "its grid");
  const int64_t rank = x.rank() - 2;
  Shape shape = grid.shape;
  shape.front() = x.shape[0];
  shape.back() = rank;
  require_shape(grid, shape, "its grid");
  require_elements(x);
  require_elements(grid);
  const GridSampler sampler(node);
  // The samples and their places become the rows of one table.
  std::vector<Corner> corners{{places_along(node.builder, grid.shape, 0), {}}};
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t length = x.shape[axis + 2];
    std::vector<Corner> more;
    for (const Corner& own :
         sampler.corners(slice(grid, -1, rank - 1 - axis, rank - axis), length)) {
      for (const Corner& outer : corners) {
        more.push_back({outer.place * static_cast<double>(length) + own.place,
                        times(outer.weight, own.weight)});
      }
    }
    corners = std::move(more);
  }
  const Value table = reshape(moved_axis(x, 1, -1), {x.count() / x.shape[1], x.shape[1]});
  shape.pop_back();
  Value y;
  for (const Corner& corner : corners) {
    const Value term =
        times(node.builder.op("gather", {table, reshape(corner.place, shape)}), corner.weight);
    y = y ? y + term : term;
  }
  return {cast(moved_axis(y, -1, 1), x.kind)};
}

Values affine_grid(Operation& node) {
  const Value& theta = node.input(0);
  require_rank(theta, 3, 3, "its input theta");
  const int64_t rank = theta.shape[1] == 3 ? 3 : 2;
  const Shape size =
      checked_lengths(known_integers(node.input(1), "its size"), rank + 2, 1, "its size");
  require_shape(theta, {size[0], rank, rank + 1}, "its input theta");
  Shape shape(rank + 2, 1);
  shape.front() = size[0];
  shape.back() = rank;
  const auto column = [&](int64_t index) {
    return reshape(slice(theta, 2, index, index + 1), shape);
  };
  const double inset = node.flag("align_corners") ? 0 : 0.5;
  Value grid = column(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t length = size[axis + 2];
    const double step = 2 / std::max(static_cast<double>(length - 1) + 2 * inset, 1.0);
    const Value coordinates = progression(node.builder, length, inset * step - 1, step, Kind::real);
    grid =
        grid + column(rank - 1 - axis) * reshape(coordinates, shape_along(grid, axis + 1, length));
  }
  return {grid};
}

Operators grid_operators() {
  return {{"GridSample", sample_grid}, {"AffineGrid", affine_grid}};
}

const Registration grid_registration(grid_operators);

}  // namespace
}  // namespace onnx_model

// Resize and Upsample. Every mode is separable, so each axis has taps of its own.
#include <algorithm>
#include <cmath>
#include <format>

#include "plugins/workloads/onnx/operators/operands.hpp"
#include "plugins/workloads/onnx/operators/taps.hpp"

namespace onnx_model {
namespace {

struct ResizedAxis {
  int64_t axis = 0;
  int64_t from = 1;
  int64_t to = 1;
  // `from` times the scale, which need not be whole. It stands for the scale in every formula, so
  // that a place which falls on an input is exact.
  double stretched = 1;
  // The part of the input that is shown, from 0 to 1.
  double first = 0;
  double last = 1;
};

class Interpolation {
 public:
  // Upsample and the first Resize have fixed rules.
  Interpolation(Operation& node, bool is_old)
      : mode_(choice_of(node, "mode", {"nearest", "linear", "cubic"})) {
    if (is_old) {
      return;
    }
    transform_ =
        choice_of(node, "coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding_ = choice_of(node, "nearest_mode",
                          {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    cubic_ = node.real("cubic_coeff_a", -0.75);
    outside_ = node.real("extrapolation_value", 0);
    excludes_outside_ = node.flag("exclude_outside");
    antialias_ = node.flag("antialias");
  }

  [[nodiscard]] bool crops() const { return transform_ == "tf_crop_and_resize"; }

  [[nodiscard]] Value along(const Value& x, const ResizedAxis& line) const {
    const auto from = static_cast<double>(line.from);
    if (line.stretched == from && line.to == line.from && line.first == 0 && line.last == 1) {
      return x;
    }
    // Antialiasing widens the filter by as much as the axis shrinks.
    const double width =
        antialias_ && mode_ != "nearest" ? std::max(from / line.stretched, 1.0) : 1;
    const double radius = width * (mode_ == "cubic" ? 2 : 1);
    const double most_taps = std::min<double>(2 * radius + 2, most_known_elements + 1);
    Taps taps(*x.builder, line.to, static_cast<int64_t>(most_taps));
    std::vector<double> inside;
    for (int64_t i = 0; i < line.to; ++i) {
      const double source = source_of(line, static_cast<double>(i));
      inside.push_back(!crops() || (source >= 0 && source <= from - 1) ? 1 : 0);
      if (inside.back() == 0) {
        taps.add(0, 1);
      } else if (mode_ == "nearest") {
        taps.add(static_cast<int64_t>(std::clamp(rounded(source), 0.0, from - 1)), 1.0);
      } else {
        add_filter(taps, source, radius, width, line.from);
      }
      taps.end_result();
    }
    Value y = taps.applied(x, line.axis);
    if (std::ranges::count(inside, 0.0) == 0) {
      return y;
    }
    const Value kept =
        x.builder->constant(shape_along(y, line.axis, line.to), inside, Kind::boolean);
    return apply("where", {kept, y, x.builder->scalar(outside_)});
  }

 private:
  [[nodiscard]] double source_of(const ResizedAxis& line, double place) const {
    const auto from = static_cast<double>(line.from);
    const auto unscaled = [&](double at) { return at * from / line.stretched; };
    const bool is_single = line.to == 1;
    if (transform_ == "asymmetric") {
      return unscaled(place);
    }
    if (transform_ == "tf_half_pixel_for_nn") {
      return unscaled(place + 0.5);
    }
    if (transform_ == "align_corners" || crops()) {
      const double shown = (line.last - line.first) * (from - 1);
      const double middle = crops() ? shown / 2 : 0;
      return line.first * (from - 1) + (is_single ? middle : place * shown / (line.stretched - 1));
    }
    if (transform_ == "pytorch_half_pixel" && is_single) {
      return 0;
    }
    const double lost = (line.stretched - static_cast<double>(line.to)) / 2;
    return unscaled(place + 0.5 + (transform_ == "half_pixel_symmetric" ? lost : 0)) - 0.5;
  }

  [[nodiscard]] double rounded(double source) const {
    if (rounding_ == "floor" || rounding_ == "ceil") {
      return rounding_ == "floor" ? std::floor(source) : std::ceil(source);
    }
    return rounding_ == "round_prefer_floor" ? std::ceil(source - 0.5) : std::floor(source + 0.5);
  }

  // A triangle, or Keys's cubic.
  [[nodiscard]] double filter(double distance) const {
    if (mode_ == "linear") {
      return std::max(1 - distance, 0.0);
    }
    if (distance <= 1) {
      return (distance - 1) * ((cubic_ + 2) * distance * distance - distance - 1);
    }
    return distance < 2 ? cubic_ * (distance - 1) * (distance - 2) * (distance - 2) : 0;
  }

  void add_filter(Taps& taps, double source, double radius, double width, int64_t length) const {
    const auto end = static_cast<int64_t>(std::ceil(source + radius));
    for (auto at = static_cast<int64_t>(std::floor(source - radius)) + 1; at < end; ++at) {
      const int64_t nearest = std::clamp<int64_t>(at, 0, length - 1);
      if (nearest == at || !excludes_outside_) {
        taps.add(nearest, filter(std::abs(static_cast<double>(at) - source) / width));
      }
    }
    taps.normalize();
  }

  std::string mode_;
  std::string transform_ = "asymmetric";
  std::string rounding_ = "floor";
  double cubic_ = -0.75;
  double outside_ = 0;
  bool excludes_outside_ = false;
  bool antialias_ = false;
};

std::vector<double> numbers_for_axes(const Value& value, size_t count, const std::string& what) {
  require_shape(value, {static_cast<int64_t>(count)}, what);
  std::vector<double> numbers = known_reals(value, what);
  if (!std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); })) {
    throw pb::Error(what + " must be finite");
  }
  return numbers;
}

void stretch(ResizedAxis& line, double stretched, bool rounds) {
  const double length = std::floor(stretched + (rounds ? 0.5 : 0));
  if (length < 1 || length > INT32_MAX) {
    throw pb::Error(std::format("axis {} would be {} long", line.axis, length));
  }
  line.stretched = stretched;
  line.to = static_cast<int64_t>(length);
}

void apply_scales(std::vector<ResizedAxis>& lines, const Value& given) {
  const std::vector<double> scales = numbers_for_axes(given, lines.size(), "its input 'scales'");
  for (size_t i = 0; i < lines.size(); ++i) {
    // In fp32, as the scale is: 10 times 0.7 must be 7.
    const auto from = static_cast<double>(lines[i].from);
    stretch(lines[i], scales[i] == 1 ? from : static_cast<float>(from * scales[i]), false);
  }
}

void apply_sizes(std::vector<ResizedAxis>& lines, const Value& given, const std::string& policy) {
  const std::vector<double> sizes = numbers_for_axes(given, lines.size(), "its input 'sizes'");
  const auto from = [&](size_t i) { return static_cast<double>(lines[i].from); };
  size_t leader = 0;  // the axis whose scale all take, if they keep their ratio
  for (size_t i = 1; i < lines.size(); ++i) {
    const bool is_smaller = sizes[i] / from(i) < sizes[leader] / from(leader);
    leader = is_smaller == (policy == "not_larger") ? i : leader;
  }
  for (size_t i = 0; i < lines.size(); ++i) {
    stretch(lines[i], policy == "stretch" ? sizes[i] : from(i) * sizes[leader] / from(leader),
            true);
  }
}

std::vector<ResizedAxis> resized_axes(Operation& node, bool is_old, bool crops) {
  const Value& x = node.input(0);
  require_elements(x);
  std::vector<ResizedAxis> lines;
  for (const int64_t given : node.integers("axes", axis_range(0, x.rank()))) {
    if (std::ranges::count(lines, x.axis(given), &ResizedAxis::axis) > 0) {
      throw pb::Error(std::format("its attribute 'axes' names axis {} twice", given));
    }
    lines.push_back({x.axis(given), x.shape[x.axis(given)]});
  }
  const auto is_given = [&](size_t input) {
    return node.optional_input(input) && !node.input(input).is_empty();
  };
  const std::string policy =
      choice_of(node, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (!is_old && is_given(2) == is_given(3)) {
    throw pb::Error("it needs either 'scales' or 'sizes'");
  }
  if (!is_old && is_given(3)) {
    apply_sizes(lines, node.input(3), policy);
  } else {
    apply_scales(lines, node.input(is_old ? 1 : 2));
  }
  if (crops && is_given(1)) {
    const std::vector<double> roi =
        numbers_for_axes(node.input(1), 2 * lines.size(), "its input 'roi'");
    for (size_t i = 0; i < lines.size(); ++i) {
      lines[i].first = roi[i];
      lines[i].last = roi[lines.size() + i];
    }
  }
  return lines;
}

Values resize_tensor(Operation& node, bool is_old) {
  const Interpolation interpolation(node, is_old);
  std::vector<ResizedAxis> lines = resized_axes(node, is_old, interpolation.crops());
  // Axes shrink before any grows, and the largest tensors are written in the longest rows.
  std::ranges::sort(lines, {}, [](const ResizedAxis& line) {
    return line.to < line.from ? std::pair(0, line.axis) : std::pair(1, -line.axis);
  });
  Value y = node.input(0);
  for (const ResizedAxis& line : lines) {
    y = interpolation.along(y, line);
  }
  const Kind kind = node.input(0).kind;
  return {y.kind == kind ? y : cast(apply("floor", {y + 0.5}), kind)};
}

Operators resize_operators() {
  return {{"Resize", [](Operation& node) { return resize_tensor(node, node.opset < 11); }},
          {"Upsample", [](Operation& node) { return resize_tensor(node, true); }}};
}

const Registration resize_registration(resize_operators);

}  // namespace
}  // namespace onnx_model

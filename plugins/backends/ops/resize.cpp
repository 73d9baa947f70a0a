// Resizing goes an axis at a time: a gather of the nearest input, or a mix of the two around.
#include <algorithm>
#include <format>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/gather.hpp"
#include "plugins/backends/ops/resample.hpp"
#include "plugins/backends/ops/sliding.hpp"

namespace engine {
namespace {

Value resized_nearest(Builder& builder, Value x, size_t axis, int64_t length) {
  std::vector<int64_t> indices(length);
  for (int64_t i = 0; i < length; ++i) {
    indices[i] = i * builder.shape(x)[axis] / length;
  }
  return gather(builder, x, indices, axis);
}

Value resized_linear(Builder& builder, Value x, size_t axis, int64_t length, bool aligns_corners) {
  const auto from = static_cast<double>(builder.shape(x)[axis]);
  const auto to = static_cast<double>(length);
  std::vector<double> indices;
  std::vector<double> weights;
  for (int64_t i = 0; i < length; ++i) {
    const auto place = static_cast<double>(i);
    const double source = aligns_corners
                              ? place * (from - 1) / std::max(to - 1, 1.0)
                              : std::clamp((place + 0.5) * from / to - 0.5, 0.0, from - 1);
    const double below = std::floor(source);
    indices.insert(indices.end(), {below, std::min(below + 1, from - 1)});
    weights.insert(weights.end(), {1 - (source - below), source - below});
  }
  return resample(builder, x, axis, 2, std::move(indices), std::move(weights));
}

Values define_resize(Definition& definition) {
  constexpr int64_t longest = int64_t{1} << 24;
  definition.expect_inputs(1);
  Value x = definition.input(0);
  const size_t rank = spatial_rank(definition);
  const bool scales = definition.has("scale");
  if (scales == definition.has("size")) {
    throw pb::Error("it takes either 'size' or 'scale'");
  }
  const Shape given = definition.per_axis(scales ? "scale" : "size", rank, 1);
  const std::string mode = definition.has("mode") ? definition.text("mode") : "nearest";
  if (mode != "nearest" && mode != "linear") {
    throw pb::Error("'mode' must be nearest or linear, not '" + mode + "'");
  }
  const bool aligns_corners = mode == "linear" && definition.boolean("align_corners", false);
  for (size_t axis = 2; axis < rank + 2; ++axis) {
    const int64_t old_length = definition.shape(x)[axis];
    const int64_t length = pb::element_count({given[axis - 2], scales ? old_length : 1});
    if (std::max(length, old_length) > longest) {
      throw pb::Error(
          std::format("an axis may be {} long, not {}", longest, std::max(length, old_length)));
    }
    if (length != old_length) {
      x = mode == "nearest" ? resized_nearest(definition, x, axis, length)
                            : resized_linear(definition, x, axis, length, aligns_corners);
    }
  }
  return {x};
}

Op resize_op() {
  return {.name = "resize", .define = define_resize};
}

const Registration resize_registration(resize_op);

}  // namespace
}  // namespace engine

// Operators that only rearrange a tensor, or take parts of it. Most become views.
#include <algorithm>
#include <format>
#include <numeric>

#include "plugins/workloads/onnx/operation.hpp"
#include "plugins/workloads/onnx/operators/tensor_functions.hpp"

namespace onnx_model {
namespace {

Shape needed_list(Operation& op, const char* name, size_t input) {
  std::optional<Shape> given = op.integers_from(name, input);
  if (!given) {
    throw pb::Error(std::format("it lacks its '{}'", name));
  }
  return std::move(*given);
}

Values reshape_operator(Operation& op) {
  const Value& x = op.input(0);
  const Shape given = known_integers(op.input(1), "the shape");
  const bool copies_zeros = !op.flag("allowzero");
  Shape shape = given;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    shape[axis] = shape[axis] == 0 && copies_zeros ? x.shape[x.axis(axis)] : shape[axis];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    check_shape(shape);
    const int64_t others = pb::element_count(shape);
    if (others == 0 || x.count() % others != 0) {
      throw pb::Error(pb::to_string(x.shape) + " cannot take the shape " + pb::to_string(given));
    }
    *open = x.count() / others;
  }
  return {reshape(x, shape)};
}

Values flatten_operator(Operation& op) {
  const Value& x = op.input(0);
  const int64_t given = op.integer("axis", 1);
  const int64_t axis = given == x.rank() ? given : x.axis(given);
  return {reshape(x, {count_between(x.shape, 0, axis), count_between(x.shape, axis, x.rank())})};
}

Values squeeze_operator(Operation& op) {
  const Value& x = op.input(0);
  const Shape axes = op.integers_from("axes", 1).value_or(Shape{});
  const std::vector<bool> marked = marked_axes(axes, x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (marked[axis] && x.shape[axis] != 1) {
      throw pb::Error(std::format("its axis {} is {} long, not 1", axis, x.shape[axis]));
    }
    if (axes.empty() ? x.shape[axis] != 1 : !marked[axis]) {
      shape.push_back(x.shape[axis]);
    }
  }
  return {reshape(x, shape)};
}

Values unsqueeze_operator(Operation& op) {
  const Value& x = op.input(0);
  const Shape axes = needed_list(op, "axes", 1);
  Shape shape;
  auto next = x.shape.begin();
  for (const bool is_new : marked_axes(axes, x.rank() + std::ssize(axes))) {
    shape.push_back(is_new ? 1 : *next++);
  }
  return {reshape(x, shape)};
}

Values transpose_operator(Operation& op) {
  Shape backwards(op.input(0).rank());
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  return {transpose(op.input(0), op.integers("perm", backwards))};
}

Values expand_operator(Operation& op) {
  const Value& x = op.input(0);
  return {broadcast(x, broadcast_shapes(x.shape, known_integers(op.input(1), "the shape")))};
}

Values tile_operator(Operation& op) {
  Value x = op.input(0);
  const Shape repeats = known_integers(op.input(1), "its input 'repeats'");
  if (std::ssize(repeats) != x.rank()) {
    throw pb::Error("it needs a number of repeats for each axis");
  }
  for (int64_t axis = x.rank(); axis-- > 0;) {
    if (repeats[axis] != 1) {
      Shape joined = x.shape;
      Shape apart = x.shape;
      apart.insert(apart.begin() + axis, repeats[axis]);
      const Value copies = broadcast(with_axis(x, axis), apart);
      joined[axis] *= repeats[axis];
      x = reshape(copies, joined);
    }
  }
  return {x};
}

Values parts_of_sizes(const Value& x, int64_t axis, const Shape& sizes) {
  const int64_t length = x.shape[x.axis(axis)];
  Values parts;
  int64_t first = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > length - first) {
      break;
    }
    x.builder->count_step();
    parts.push_back(slice(x, axis, first, first + size));
    first += size;
  }
  if (parts.size() != sizes.size() || first != length) {
    throw pb::Error(std::format("its parts must add up to the {} of axis {}", length, axis));
  }
  return parts;
}

// All but those at the end have that size.
Values parts_of_size(const Value& x, int64_t axis, int64_t size, int64_t count) {
  const int64_t length = x.shape[x.axis(axis)];
  Values parts;
  for (int64_t first = 0; std::ssize(parts) < count;) {
    const int64_t end = first + std::min(size, length - first);
    x.builder->count_step();
    parts.push_back(slice(x, axis, std::exchange(first, end), end));
  }
  return parts;
}

Values split_operator(Operation& op) {
  const Value& x = op.input(0);
  const int64_t axis = x.axis(op.integer("axis", 0));
  const auto count = static_cast<int64_t>(op.output_count());
  const std::optional<Shape> sizes = op.integers_from("split", 1);
  if (count == 0 || op.integer("num_outputs", count) != count ||
      (sizes && std::ssize(*sizes) != count)) {
    throw pb::Error("it must have one output for each part");
  }
  if (!sizes && !op.has("num_outputs") && x.shape[axis] % count != 0) {
    throw pb::Error(std::format("its axis {} does not split into {} equal parts", axis, count));
  }
  return sizes ? parts_of_sizes(x, axis, *sizes)
               : parts_of_size(x, axis, (x.shape[axis] + count - 1) / count, count);
}

Values split_to_sequence(Operation& op) {
  const Value& x = op.input(0);
  const int64_t axis = x.axis(op.integer("axis", 0));
  const Value split = op.optional_input(1);
  const bool drops_axis = !op.flag("keepdims", true) && !split;
  const Shape sizes = split ? known_integers(split, "its input 'split'") : Shape{1};
  if (split && split.rank() > 0) {
    return {op.builder.sequence(parts_of_sizes(x, axis, sizes))};
  }
  if (sizes[0] < 1) {
    throw pb::Error("its parts must be at least 1 long");
  }
  Values parts = parts_of_size(x, axis, sizes[0], (x.shape[axis] + sizes[0] - 1) / sizes[0]);
  for (Value& part : parts) {
    part = drops_axis ? part_at(part, axis, 0) : part;
  }
  return {op.builder.sequence(std::move(parts))};
}

// The bounds may count from the end, and lie beyond either end.
Value sliced_along(const Value& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  const int64_t length = x.shape[x.axis(axis)];
  const auto bound = [length](int64_t given, int64_t least, int64_t most) {
    return std::min(std::max(given < 0 ? given + length : given, least), most);
  };
  if (step == 0) {
    throw pb::Error("its steps may not be 0");
  }
  if (step > 0) {
    start = bound(start, 0, length);
    return slice(x, axis, start, bound(end, start, length), step);
  }
  start = bound(start, 0, length - 1);
  end = bound(end, -1, start);
  const int64_t count = start == end ? 0 : (end - start + 1) / step + 1;
  return gathered(
      x, progression(*x.builder, count, static_cast<double>(start), static_cast<double>(step)),
      axis);
}

Values slice_operator(Operation& op) {
  Value x = op.input(0);
  const Shape starts = needed_list(op, "starts", 1);
  const Shape ends = needed_list(op, "ends", 2);
  const Shape axes = op.integers_from("axes", 3).value_or(axis_range(0, std::ssize(starts)));
  const Shape steps = op.integers_from("steps", 4).value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    throw pb::Error("its starts, ends, axes and steps must be equally many");
  }
  marked_axes(axes, x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    x = sliced_along(x, axes[i], starts[i], ends[i], steps[i]);
  }
  return {x};
}

int64_t block_size_of(Operation& op) {
  const int64_t block = op.integer("blocksize");
  if (op.input(0).rank() != 4 || block < 1) {
    throw pb::Error("it needs an input of four axes, and a block size of at least 1");
  }
  return block;
}

Values depth_to_space(Operation& op) {
  const int64_t block = block_size_of(op);
  const Value& x = op.input(0);
  const std::string mode = op.text("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") {
    throw pb::Error("its mode must be DCR or CRD");
  }
  const int64_t channels = x.shape[1] / block / block;
  const Value cells =
      mode == "DCR"
          ? transpose(reshape(x, {x.shape[0], block, block, channels, x.shape[2], x.shape[3]}),
                      {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {x.shape[0], channels, block, block, x.shape[2], x.shape[3]}),
                      {0, 1, 4, 2, 5, 3});
  return {reshape(cells, {x.shape[0], channels, x.shape[2] * block, x.shape[3] * block})};
}

Values space_to_depth(Operation& op) {
  const int64_t block = block_size_of(op);
  const Value& x = op.input(0);
  const int64_t rows = x.shape[2] / block;
  const int64_t columns = x.shape[3] / block;
  const Value cells = transpose(reshape(x, {x.shape[0], x.shape[1], rows, block, columns, block}),
                                {0, 3, 5, 1, 2, 4});
  return {reshape(cells, {x.shape[0], x.shape[1] * block * block, rows, columns})};
}

Operators shape_operators() {
  return {
      {"Concat", [](Operation& op) { return Values{concat(op.tensors(), op.integer("axis"))}; }},
      {"DepthToSpace", depth_to_space},
      {"Expand", expand_operator},
      {"Flatten", flatten_operator},
      {"Reshape", reshape_operator},
      {"Slice", slice_operator},
      {"SpaceToDepth", space_to_depth},
      {"Split", split_operator},
      {"SplitToSequence", split_to_sequence},
      {"Squeeze", squeeze_operator},
      {"Tile", tile_operator},
      {"Transpose", transpose_operator},
      {"Unsqueeze", unsqueeze_operator},
  };
}

const Registration shapes_registration(shape_operators);

}  // namespace
}  // namespace onnx_model

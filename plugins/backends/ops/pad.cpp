// Padding is a concat with a constant, or a gather of the edge.
#include "plugins/backends/ops/pad.hpp"

#include <algorithm>
#include <format>
#include <limits>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/gather.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

// The border on one side: the `count` places from `first`, which lie outside the axis.
Value border_of(Builder& builder, Value x, size_t axis, int64_t first, int64_t count,
                bool reflects) {
  const int64_t last = builder.shape(x)[axis] - 1;
  if (!reflects) {
    Shape shape = builder.shape(x);
    shape[axis] = count;
    return broadcast(builder, slice(builder, x, axis, first < 0 ? 0 : last, 1), shape);
  }
  if (count > last) {
    throw pb::Error(std::format("it cannot reflect {} values on axis {} of its input {}", count,
                                axis, pb::to_string(builder.shape(x))));
  }
  std::vector<int64_t> indices;
  for (int64_t place = first; place < first + count; ++place) {
    indices.push_back(place < 0 ? -place : 2 * last - place);
  }
  return gather(builder, x, indices, axis);
}

Values define_pad(Definition& definition) {
  definition.expect_inputs(1);
  Value x = definition.input(0);
  const Shape before = definition.integers("before");
  const Shape after = definition.integers("after");
  const auto unfit = [](int64_t count) { return count < 0 || count > INT32_MAX; };
  if (before.size() != after.size() || before.size() > definition.rank(x) ||
      std::ranges::any_of(before, unfit) || std::ranges::any_of(after, unfit)) {
    throw pb::Error(std::format(
        "'before' {} and 'after' {} must each have a count from 0 for the same last axes of {}",
        pb::to_string(before), pb::to_string(after), pb::to_string(definition.shape(x))));
  }
  const std::string mode = definition.has("mode") ? definition.text("mode") : "constant";
  if (mode != "constant" && mode != "reflect" && mode != "replicate") {
    throw pb::Error("'mode' must be constant, reflect or replicate, not '" + mode + "'");
  }
  constexpr double any = std::numeric_limits<double>::infinity();
  const double value = mode == "constant" ? definition.real("value", 0, -any, any) : 0;
  if (const PbType type = definition.type(x);
      !is_real(type) && (value != std::trunc(value) || std::abs(value) > 0x1p53 ||
                         (type == pb::uint8 && value != 0 && value != 1))) {
    throw pb::Error(std::format("its input holds no reals, so its 'value' cannot be {}", value));
  }
  for (size_t i = 0; i < before.size(); ++i) {
    const size_t axis = definition.rank(x) - before.size() + i;
    Values parts;
    const auto add_border = [&](int64_t first, int64_t count) {
      if (count > 0) {
        parts.push_back(mode == "constant"
                            ? filled_like(definition, x, axis, count, value)
                            : border_of(definition, x, axis, first, count, mode == "reflect"));
      }
    };
    add_border(-before[i], before[i]);
    parts.push_back(x);
    add_border(definition.shape(x)[axis], after[i]);
    x = concat(definition, parts, axis);
  }
  return {x};
}

bool is_zero_border(const Builder& builder, Value part) {
  const Node& node = builder.graph.producer(part);
  const Node& source = node.is("broadcast") ? builder.graph.producer(node.inputs[0]) : node;
  return source.is("constant") && source.results[0].shape.empty() &&
         source.attributes.reals("values")[0] == 0;
}

Op pad_op() {
  return {.name = "pad", .define = define_pad};
}

const Registration pad_registration(pad_op);

}  // namespace

Value absorb_zero_padding(const Builder& builder, Value x, Window& window) {
  while (builder.graph.producer(x).is("concat")) {
    const Node& node = builder.graph.producer(x);
    const auto axis = static_cast<size_t>(node.attributes.integer("axis"));
    const auto border = [&](Value part) {
      return is_zero_border(builder, part) ? builder.shape(part)[axis] : 0;
    };
    const int64_t before = border(node.inputs.front());
    const int64_t after = border(node.inputs.back());
    const size_t middle = before > 0 ? 1 : 0;
    if (axis < 2 || node.inputs.size() != middle + (after > 0 ? 2 : 1)) {
      break;
    }
    const size_t i = axis - 2;
    // Libraries are slow, or refuse, where a whole window lies in the padding.
    const int64_t most = (window.size[i] - 1) * window.dilation_of(i);
    if (window.before[i] + before > most || window.after[i] + after > most) {
      break;
    }
    window.before[i] += before;
    window.after[i] += after;
    x = node.inputs[middle];
  }
  return x;
}

}  // namespace engine

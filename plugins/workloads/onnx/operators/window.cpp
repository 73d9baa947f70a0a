#include "plugins/workloads/onnx/operators/window.hpp"

#include <algorithm>
#include <format>

#include "plugins/workloads/onnx/operators/operands.hpp"

namespace onnx_model {

Shape checked_lengths(Shape lengths, size_t count, int64_t least, const std::string& what) {
  if (lengths.size() != count) {
    throw pb::Error(std::format("{} must have {} entries, not {}", what, count, lengths.size()));
  }
  if (std::ranges::any_of(lengths,
                          [=](int64_t each) { return each < least || each > INT32_MAX; })) {
    throw pb::Error(std::format("each of {} must be from {} to {}, but they are {}", what, least,
                                INT32_MAX, pb::to_string(lengths)));
  }
  return lengths;
}

std::string auto_pad_of(Operation& node) {
  // Some converters write an empty text for the default.
  return node.text("auto_pad", "").empty()
             ? "NOTSET"
             : choice_of(node, "auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Window::Window(Operation& node, Shape lengths) : size(std::move(lengths)) {
  const size_t rank = size.size();
  checked_lengths(size, rank, 1, "its window's lengths");
  const auto read = [&](const std::string& name, size_t count, int64_t least) {
    const Shape given = node.integers(name, Shape{});
    return given.empty() ? Shape(count, least)
                         : checked_lengths(given, count, least, "its " + name);
  };
  stride = read("strides", rank, 1);
  dilation = read("dilations", rank, 1);
  before = read("pads", 2 * rank, 0);
  after.assign(before.begin() + std::ssize(size), before.end());
  before.resize(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    dilation[axis] = size[axis] > 1 ? dilation[axis] : 1;
    if (reach(axis) > INT32_MAX) {
      throw pb::Error(
          std::format("its dilated window is {} long; the limit is {}", reach(axis), INT32_MAX));
    }
  }
}

void Window::pad_automatically(Operation& node, const Value& x) {
  const std::string mode = auto_pad_of(node);
  for (size_t axis = 0; mode != "NOTSET" && axis < size.size(); ++axis) {
    const int64_t last_inside = (x.shape[axis + 2] - 1) % stride[axis] + 1;
    const int64_t total = mode == "VALID" ? 0 : std::max<int64_t>(reach(axis) - last_inside, 0);
    split_padding(axis, total, mode == "SAME_UPPER");
  }
}

void Window::split_padding(size_t axis, int64_t total, bool upper) {
  before[axis] = upper ? total / 2 : total - total / 2;
  after[axis] = total - before[axis];
}

int64_t Window::count(size_t axis, int64_t length, bool round_up) const {
  const int64_t step = stride[axis];
  const int64_t room =
      length + before[axis] + after[axis] - reach(axis) + (round_up ? step - 1 : 0);
  if (room < 0 || length == 0) {
    throw pb::Error(std::format("its window {} does not fit on axis {}, which is {} long",
                                pb::to_string(size), axis + 2, length));
  }
  const bool starts_outside = round_up && room / step * step >= length + before[axis];
  return room / step + (starts_outside ? 0 : 1);
}

}  // namespace onnx_model

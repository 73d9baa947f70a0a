#include "plugins/backends/graph/tensor.hpp"

#include <algorithm>
#include <numeric>

namespace engine {
namespace {

std::vector<size_t> order_of(Layout layout, size_t rank) {
  std::vector<size_t> order = every_axis(rank);
  if (layout == Layout::channels_last && rank > 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  return order;
}

bool has_layout(const Shape& shape, const Shape& strides, Layout layout) {
  const Shape wanted = dense_strides(shape, order_of(layout, shape.size()));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != wanted[axis]) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::vector<size_t> every_axis(size_t rank) {
  std::vector<size_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Shape dense_strides(const Shape& shape, const std::vector<size_t>& order) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return strides;
}

Shape row_major_strides(const Shape& shape) {
  return dense_strides(shape, order_of(Layout::planar, shape.size()));
}

uint64_t Tensor::bytes() const {
  Shape distinct = shape;
  for (size_t axis = 0; axis < view_strides.size(); ++axis) {
    distinct[axis] = view_strides[axis] == 0 ? 1 : shape[axis];
  }
  return static_cast<uint64_t>(pb::element_count(distinct) * pb::size_of(type));
}

int64_t Tensor::span() const {
  return layout == Layout::strided ? offset_of(count() - 1, shape, view_strides) + 1 : count();
}

Extent Tensor::extent() const {
  const int64_t batch = shape.empty() ? 1 : shape[0];
  const int64_t channels = shape.size() < 2 ? 1 : shape[1];
  const int64_t positions = count() / batch / channels;
  const bool last = positions == 1 || (channels > 1 && layout == Layout::channels_last);
  return {batch, channels, positions, last};
}

Shape Tensor::strides() const {
  return layout == Layout::strided ? view_strides
                                   : dense_strides(shape, order_of(layout, shape.size()));
}

bool Tensor::is_in(Layout other) const {
  return layout == other || (other != Layout::strided && has_layout(shape, strides(), other));
}

std::vector<size_t> Tensor::memory_order() const {
  std::vector<size_t> order = order_of(layout, shape.size());
  if (layout != Layout::strided) {
    return order;
  }
  // An axis whose stride says nothing keeps its place.
  const auto moves = [this](size_t axis) { return shape[axis] > 1 && view_strides[axis] > 0; };
  std::vector<size_t> sorted;
  std::ranges::copy_if(order, std::back_inserter(sorted), moves);
  std::ranges::stable_sort(
      sorted, [this](size_t a, size_t b) { return view_strides[a] > view_strides[b]; });
  auto next = sorted.begin();
  for (size_t& axis : order) {
    axis = moves(axis) ? *next++ : axis;
  }
  return order;
}

Tensor Tensor::viewed(Shape new_shape, const Shape& new_strides, int64_t skipped) const {
  Tensor view{std::move(new_shape), type, Layout::planar, buffer, offset + skipped, {}, constant};
  const bool last = has_layout(view.shape, new_strides, Layout::channels_last);
  if (!has_layout(view.shape, new_strides, Layout::planar)) {
    view.layout = last ? Layout::channels_last : Layout::strided;
    view.view_strides = last ? Shape{} : new_strides;
  }
  return view;
}

std::optional<Tensor> Tensor::try_reshape(const Shape& other) const {
  // Each run of axes that steps evenly through memory can be cut up in any way, but not crossed.
  const Shape old_strides = strides();
  Shape new_strides(other.size(), 1);
  size_t axis = shape.size();
  int64_t left = 1;  // of the current run
  int64_t stride = 1;
  for (size_t i = other.size(); i-- > 0;) {
    while (left % other[i] != 0) {
      if (axis == 0) {
        return std::nullopt;
      }
      if (shape[--axis] > 1) {
        if (left > 1 && old_strides[axis] != stride * left) {
          return std::nullopt;
        }
        stride = left > 1 ? stride : old_strides[axis];
        left *= shape[axis];
      }
    }
    new_strides[i] = stride;
    stride *= other[i];
    left /= other[i];
  }
  return viewed(other, new_strides);
}

Tensor Tensor::broadcast_to(const Shape& other) const {
  if (shape == other || type.bits == 0) {
    return *this;
  }
  const Shape old_strides = strides();
  Shape new_strides(other.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    new_strides[other.size() - shape.size() + axis] = shape[axis] > 1 ? old_strides[axis] : 0;
  }
  return viewed(other, new_strides);
}

Loops loops_over(const Tensors& tensors) {
  std::vector<Shape> strides;
  std::ranges::transform(tensors, std::back_inserter(strides), &Tensor::strides);
  Loops loops{{}, std::vector<Shape>(tensors.size())};
  for (const size_t axis : tensors[0].memory_order()) {
    const int64_t length = tensors[0].shape[axis];
    if (length == 1) {
      continue;
    }
    bool continues = !loops.lengths.empty();
    for (size_t i = 0; continues && i < tensors.size(); ++i) {
      continues = loops.strides[i].back() == strides[i][axis] * length;
    }
    (continues ? loops.lengths.back() : loops.lengths.emplace_back(1)) *= length;
    for (size_t i = 0; i < tensors.size(); ++i) {
      (continues ? loops.strides[i].back() : loops.strides[i].emplace_back()) = strides[i][axis];
    }
  }
  if (loops.lengths.empty()) {
    return {{1}, std::vector<Shape>(tensors.size(), Shape{1})};
  }
  return loops;
}

}  // namespace engine

#include "plugins/backends/engine/tensor.hpp"

namespace engine {

Extent Tensor::extent() const {
  const int64_t batch = shape.empty() ? 1 : shape[0];
  const int64_t channels = shape.size() < 2 ? 1 : shape[1];
  const int64_t positions = count() / batch / channels;
  const bool last = positions == 1 || (channels > 1 && layout == Layout::channels_last);
  return {batch, channels, positions, last};
}

Shape Tensor::strides() const {
  const bool last = layout == Layout::channels_last && shape.size() > 2;
  Shape result(shape.size(), 1);
  int64_t stride = last ? shape[1] : 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (!last || axis != 1) {
      result[axis] = stride;
      stride *= shape[axis];
    }
  }
  return result;
}

bool Tensor::is_in(Layout other) const {
  const Extent seen = extent();
  return layout == other || seen.channels == 1 || seen.positions == 1;
}

}  // namespace engine

#include "plugins/backends/reference/values.hpp"

namespace reference {
namespace {

template <class Body>
void with_type(PbType type, const Body& body) {
  pb::dispatch<uint8_t, int32_t, int64_t, pb::Bfloat16, pb::Float16, float, double>(type, body);
}

// The 16-bit types convert only to and from float.
template <class T>
using Via = std::conditional_t<std::is_arithmetic_v<T>, T, float>;

}  // namespace

Values load(const engine::Frame& frame, const engine::Tensor& tensor) {
  if (!tensor) {
    return {};
  }
  const engine::Extent extent = tensor.extent();
  Values values = zeros_like(tensor);
  with_type(tensor.type, [&]<class T>(T) {
    const T* stored = frame.at<T>(tensor);
    for (int64_t i = 0; i < extent.count(); ++i) {
      values[extent.logical(i)] = static_cast<double>(static_cast<Via<T>>(stored[i]));
    }
  });
  return values;
}

void store(const engine::Frame& frame, const engine::Tensor& tensor, const Values& values) {
  if (!tensor) {
    return;
  }
  const engine::Extent extent = tensor.extent();
  with_type(tensor.type, [&]<class T>(T) {
    T* stored = frame.at<T>(tensor);
    for (int64_t i = 0; i < extent.count(); ++i) {
      stored[i] = static_cast<T>(static_cast<Via<T>>(values[extent.logical(i)]));
    }
  });
}

}  // namespace reference

// A tensor's elements as doubles, wherever and in whatever type it is stored.
#pragma once

#include <memory>
#include <vector>

#include "plugins/backends/device/device.hpp"

namespace oracle {

using engine::Tensor;

inline double element_of(const void* values, PbType type, int64_t offset) {
  if (type == pb::float32) {
    return static_cast<const float*>(values)[offset];
  }
  double value = 0;
  pb::dispatch<pb::Float16, pb::Bfloat16, uint8_t, int8_t, int32_t, int64_t, double>(
      type, [&]<class T>(T) {
        using Via = std::conditional_t<std::is_arithmetic_v<T>, double, float>;
        value = static_cast<Via>(static_cast<const T*>(values)[offset]);
      });
  return value;
}

// Reads the host's memory in place, so it is good only until a kernel overwrites the tensor. From
// any other device it takes a copy.
class Values {
 public:
  Values(engine::Device& device, const engine::Frame& frame, const Tensor& tensor)
      : type_(tensor.type), values_(frame.at(tensor)) {
    if (!tensor) {
      return;
    }
    if (!tensor.is_in(engine::Layout::planar)) {
      loops_ = engine::loops_over({Tensor{tensor.shape}, tensor});
    }
    if (frame.context.device.type != PB_DEVICE_CPU) {
      copy_ = std::make_shared<std::vector<std::byte>>(tensor.span() * pb::size_of(type_));
      device.copy_out(copy_->data(), values_, copy_->size());
      values_ = copy_->data();
    }
  }

  // By row-major index. An operand that is absent gives 0.
  double operator[](int64_t index) const {
    if (!loops_.lengths.empty()) {
      index = engine::offset_of(index, loops_.lengths, loops_.strides[1]);
    }
    return values_ != nullptr ? element_of(values_, type_, index) : 0;
  }
  [[nodiscard]] const uint8_t* bytes() const { return static_cast<const uint8_t*>(values_); }

 private:
  PbType type_;
  const void* values_;
  engine::Loops loops_;  // none for a planar tensor
  std::shared_ptr<std::vector<std::byte>> copy_;
};

}  // namespace oracle

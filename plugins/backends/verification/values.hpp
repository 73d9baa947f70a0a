// A tensor's elements as doubles, wherever and in whatever type it is stored.
#pragma once

#include <memory>
#include <vector>

#include "plugins/backends/engine/device.hpp"

namespace verification {

using engine::Tensor;

// A logical place in any tensor.
struct Place {
  int64_t sample;
  int64_t channel;
  int64_t position;
};

inline Place place_of(const engine::Extent& extent, int64_t logical_index) {
  const int64_t plane = logical_index / extent.positions;
  return {plane / extent.channels, plane % extent.channels, logical_index % extent.positions};
}

inline double element_of(const void* values, PbType type, int64_t offset) {
  if (type == pb::float32) {
    return static_cast<const float*>(values)[offset];
  }
  double value = 0;
  pb::dispatch<pb::Float16, pb::Bfloat16, uint8_t, int32_t, int64_t, double>(type, [&]<class T>(T) {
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
      : type_(tensor.type), extent_(tensor.extent()), values_(frame.at(tensor)) {
    if (tensor && frame.context.device.type != PB_DEVICE_CPU) {
      copy_ = std::make_shared<std::vector<std::byte>>(tensor.bytes());
      device.copy_out(copy_->data(), values_, tensor.bytes());
      values_ = copy_->data();
    }
  }

  [[nodiscard]] const engine::Extent& extent() const { return extent_; }
  // These give 0 for an operand that is absent.
  double operator()(int64_t sample, int64_t channel, int64_t position) const {
    return values_ != nullptr
               ? element_of(values_, type_, extent_.offset(sample, channel, position))
               : 0;
  }
  double operator()(const Place& at) const { return (*this)(at.sample, at.channel, at.position); }
  double operator[](int64_t logical_index) const {
    return (*this)(place_of(extent_, logical_index));
  }

 private:
  PbType type_;
  engine::Extent extent_;
  const void* values_;
  std::shared_ptr<std::vector<std::byte>> copy_;
};

// Calls body(sample, position) for each element of one channel.
template <class Body>
void for_each_in_channel(const engine::Extent& extent, const Body& body) {
  for (int64_t sample = 0; sample < extent.batch; ++sample) {
    for (int64_t position = 0; position < extent.positions; ++position) {
      body(sample, position);
    }
  }
}

}  // namespace verification

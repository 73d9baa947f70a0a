// cuDNN's operations other than convolutions, computed from their recorded descriptors alone.
#pragma once

#include <functional>
#include <plugbench/tensor.hpp>

#include "tests/gpu/recording/cudnn_descriptors.hpp"

namespace doubles {

using pb::Shape;
using recording::Record;
using Values = std::vector<double>;  // row-major, in the order of the dimensions

struct Operand {
  explicit Operand(const Record& tensor)
      : uid(tensor.value<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)),
        dimensions(tensor.list<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.list<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)),
        is_virtual(is_set(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL)),
        is_by_value(is_set(tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE)),
        type(std::map<cudnnDataType_t, PbType>{{CUDNN_DATA_FLOAT, pb::float32},
                                               {CUDNN_DATA_HALF, pb::float16},
                                               {CUDNN_DATA_BFLOAT16, pb::bfloat16},
                                               {CUDNN_DATA_INT32, pb::int32},
                                               {CUDNN_DATA_BOOLEAN, pb::uint8}}
                 .at(tensor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE))) {}

  // Calls `visit` with the offset of each element, in row-major order.
  template <class Visit>
  void for_each_offset(const Visit& visit) const {
    const Shape channels = offsets(0, 2);
    const Shape within_channel = offsets(2, dimensions.size());
    for (const int64_t channel : channels) {
      for (const int64_t offset : within_channel) {
        visit(channel + offset);
      }
    }
  }

  // Of each index along these axes, in row-major order.
  [[nodiscard]] Shape offsets(size_t first_axis, size_t end_axis) const {
    Shape found{0};
    for (size_t axis = first_axis; axis < end_axis; ++axis) {
      Shape longer;
      for (const int64_t offset : found) {
        for (int64_t i = 0; i < dimensions.at(axis); ++i) {
          longer.push_back(offset + i * strides[axis]);
        }
      }
      found = std::move(longer);
    }
    return found;
  }

  [[nodiscard]] int64_t span_bytes() const {
    int64_t count = 1;
    for (size_t axis = 0; axis < dimensions.size(); ++axis) {
      count += (dimensions[axis] - 1) * strides[axis];
    }
    return count * pb::size_of(type);
  }

  int64_t uid;
  Shape dimensions;
  Shape strides;
  bool is_virtual;
  bool is_by_value;
  PbType type;

 private:
  static bool is_set(const Record& tensor, Record::Attribute flag) {
    return tensor.values.contains(flag) && tensor.value<uint8_t>(flag) != 0;
  }
};

bool is_convolution(const Record& operation);

// For an operation that is no convolution.
Record::Attribute result_role(const Record& operation);
Values compute(const Record& operation, const std::function<Values(const Operand&)>& read);

}  // namespace doubles

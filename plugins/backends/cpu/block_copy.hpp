// Copies of small two-dimensional blocks between any types and strides. With them, a kernel can be
// written once, for contiguous floats.
#pragma once

#include "plugins/backends/device/device.hpp"

namespace cpu {

// In elements.
struct Strides {
  int64_t row;
  int64_t column;
};

using BlockCopy = void (*)(const void* from, Strides from_strides, void* to, Strides to_strides,
                           int64_t rows, int64_t columns, double scale);
// Throws pb::Unsupported for a pair of types that no program on the CPU has.
BlockCopy block_copy(PbType from, PbType to);

void copy_floats(const float* from, Strides from_strides, float* to, Strides to_strides,
                 int64_t rows, int64_t columns);

// A dense tensor of fp32 or bf16, as runs of floats. The buffers are used only for bf16.
class Floats {
 public:
  Floats(const engine::Frame& frame, const engine::Tensor& tensor)
      : values_(frame.at(tensor)), narrow_(tensor && tensor.type == pb::bfloat16) {}

  // These two give null for a tensor that is absent.
  const float* read(int64_t first, int64_t count, float* buffer) const {
    return narrow_ ? widen(first, count, buffer) : target(first, buffer);
  }
  // Where to put values, which `commit` then stores.
  float* target(int64_t first, float* buffer) const {
    if (values_ == nullptr) {
      return nullptr;
    }
    return narrow_ ? buffer : static_cast<float*>(values_) + first;
  }
  void commit(int64_t first, int64_t count, const float* buffer) const {
    if (narrow_) {
      round(first, count, buffer);
    }
  }

 private:
  const float* widen(int64_t first, int64_t count, float* buffer) const;
  void round(int64_t first, int64_t count, const float* buffer) const;

  void* values_;
  bool narrow_;
};

}  // namespace cpu

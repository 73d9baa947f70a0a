// One pass of a convolution, and the equivalent forms of it for which cuDNN may have better
// engines.
#pragma once

#include "plugins/backends/ops/conv.hpp"

namespace gpu::cudnn {

// True of every whole tensor.
constexpr int64_t full_alignment_bytes = 32;

enum class Pass { forward, backward_data, backward_weights };

// x, w and y stand for their gradients too. They share a layout, and have 2 or 3 spatial axes.
struct Problem {
  Pass pass;
  engine::Window window;  // with a dilation for every axis
  engine::Tensor x, w, y;
  engine::Tensor bias;  // as [1, outputs, 1...], or absent
  engine::Activation activation;
  int64_t alignment_bytes = full_alignment_bytes;  // of x and y
};

Problem problem_of(const engine::ConvForward& op);
Problem problem_of(const engine::ConvBackwardData& op);
Problem problem_of(const engine::ConvBackwardWeights& op);

// A form that gives the same result if its operands are copies of the original's with zeros added.
struct Form {
  std::string name;  // what it adds to the name of a kernel
  Problem problem;
  pb::Shape margin;  // the zeros before the original x, on each spatial axis
};

// The problem as it stands comes first. In all of them w has x's type, as
// cuDNN demands.
std::vector<Form> forms_of(const Problem& problem, bool tensor_cores);

// For `samples` of the batch at a time, starting at multiples of `step`.
Form sliced(Form form, int64_t samples, int64_t step);

Form without_epilogue(Form form);

uint64_t sample_bytes(const engine::Tensor& tensor);

}  // namespace gpu::cudnn

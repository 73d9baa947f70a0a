// A model's inputs as fields of a dataset: those to ask for, and what becomes of those that it
// gets.
#pragma once

#include <plugbench/dataset.hpp>

#include "plugins/workloads/onnx/signature.hpp"

namespace onnx_model {

// Dimensions that are open and not `chosen` get usual lengths, which a dataset need not keep to.
std::vector<pb::Field> usual_fields(const Signature& signature, const Lengths& chosen, bool trains);

// The axis of a classifier's output that has the classes: the channels of a picture, else the last.
constexpr size_t class_axis_among(size_t rank) {
  return rank > 3 ? 1 : rank - 1;
}

// A value for each input. Adds the lengths that the dataset gives to open dimensions to `lengths`,
// and throws where one differs from what is there.
Values read_inputs(Builder& builder, const Signature& signature, Lengths& lengths);

}  // namespace onnx_model

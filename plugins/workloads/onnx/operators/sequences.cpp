// Sequences of tensors. They exist only while a model loads, so each position must be known.
#include <format>

#include "plugins/workloads/onnx/operation.hpp"
#include "plugins/workloads/onnx/operators/tensor_functions.hpp"

namespace onnx_model {
namespace {

// From the start of the sequence in the first input. `beyond` allows the place after its last.
int64_t position_in(Operation& op, size_t input, bool beyond) {
  const int64_t length = std::ssize(op.sequence_input(0));
  const int64_t last = beyond ? length : length - 1;
  const Value given = op.optional_input(input);
  const int64_t position = given ? known_integer(given, "the position") : last;
  if (position < -length || position > last) {
    throw pb::Error(std::format("a sequence of {} has no position {}", length, position));
  }
  return position < 0 ? position + length : position;
}

Values sequence_insert(Operation& op) {
  Values elements = op.sequence_input(0);
  elements.insert(elements.begin() + position_in(op, 2, true), op.input(1));
  return {op.builder.sequence(std::move(elements))};
}

Values sequence_erase(Operation& op) {
  Values elements = op.sequence_input(0);
  elements.erase(elements.begin() + position_in(op, 1, false));
  return {op.builder.sequence(std::move(elements))};
}

Values concat_from_sequence(Operation& op) {
  const Values& parts = op.sequence_input(0);
  const int64_t axis = op.integer("axis");
  return {op.flag("new_axis") ? stacked(parts, axis) : concat(parts, axis)};
}

Operators sequence_operators() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"SequenceAt",
       [](Operation& op) { return Values{op.sequence_input(0)[position_in(op, 1, false)]}; }},
      {"SequenceConstruct",
       [](Operation& op) { return Values{op.builder.sequence(op.tensors())}; }},
      {"SequenceEmpty",
       [](Operation& op) {
         op.ignore("dtype");
         return Values{op.builder.sequence({})};
       }},
      {"SequenceErase", sequence_erase},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength",
       [](Operation& op) {
         const auto length = static_cast<double>(op.sequence_input(0).size());
         return Values{op.builder.scalar(length, Kind::integer)};
       }},
  };
}

const Registration sequences_registration(sequence_operators);

}  // namespace
}  // namespace onnx_model

#include "plugins/workloads/onnx/operation.hpp"

#include <format>

#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "plugins/workloads/onnx/scope.hpp"

namespace onnx_model {
namespace {

using onnx::AttributeProto;

std::vector<Operators (*)()>& families() {
  static std::vector<Operators (*)()> all;
  return all;
}

}  // namespace

Registration::Registration(Operators (*make)()) noexcept {
  families().push_back(make);
}

const Operators& all_operators() {
  static const Operators all = [] {
    Operators merged;
    for (const auto make : families()) {
      merged.merge(make());
    }
    return merged;
  }();
  return all;
}

Operation::Operation(Scope& scope, Attributes attributes, Values given, std::vector<bool> outputs)
    : builder(scope.import.builder),
      opset(scope.opset()),
      inputs(std::move(given)),
      scope_(scope),
      attributes_(std::move(attributes)),
      outputs_(std::move(outputs)) {}

const Value& Operation::input(size_t index) const {
  if (index >= inputs.size() || !inputs[index]) {
    throw pb::Error(std::format("it lacks its input {}", index + 1));
  }
  if (inputs[index].sequence) {
    throw pb::Error(std::format("its input {} must be a tensor, not a sequence", index + 1));
  }
  return inputs[index];
}

Value Operation::optional_input(size_t index) const {
  return index < inputs.size() && inputs[index] ? input(index) : Value{};
}

const Values& Operation::sequence_input(size_t index) const {
  if (index >= inputs.size() || !inputs[index].sequence) {
    throw pb::Error(std::format("its input {} must be a sequence", index + 1));
  }
  return *inputs[index].sequence;
}

const Values& Operation::tensors() const {
  for (size_t i = 0; i < std::max<size_t>(inputs.size(), 1); ++i) {
    std::ignore = input(i);
  }
  return inputs;
}

bool Operation::has_output(size_t index) const {
  return index < outputs_.size() && outputs_[index];
}

const AttributeProto* Operation::find(std::string_view name, int type, bool needed) {
  read_.emplace(name);
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) {
    return needed ? throw pb::Error(std::format("it lacks the attribute '{}'", name)) : nullptr;
  }
  if (found->second->type() != type) {
    throw pb::Error(std::format("its attribute '{}' must be of the type {}", name,
                                plugbench::lower_case(AttributeProto::AttributeType_Name(type))));
  }
  return found->second;
}

int64_t Operation::integer(std::string_view name, std::optional<int64_t> fallback) {
  const AttributeProto* found = find(name, AttributeProto::INT, !fallback);
  return found != nullptr ? found->i() : fallback.value_or(0);
}

bool Operation::flag(std::string_view name, bool fallback) {
  return integer(name, fallback ? 1 : 0) != 0;
}

double Operation::real(std::string_view name, std::optional<double> fallback) {
  const AttributeProto* found = find(name, AttributeProto::FLOAT, !fallback);
  return found != nullptr ? found->f() : fallback.value_or(0);
}

std::string Operation::text(std::string_view name, std::optional<std::string> fallback) {
  const AttributeProto* found = find(name, AttributeProto::STRING, !fallback);
  return found != nullptr ? found->s() : std::move(fallback).value_or("");
}

Shape Operation::integers(std::string_view name, std::optional<Shape> fallback) {
  const AttributeProto* found = find(name, AttributeProto::INTS, !fallback);
  return found != nullptr ? Shape(found->ints().begin(), found->ints().end())
                          : std::move(fallback).value_or(Shape{});
}

std::vector<double> Operation::reals(std::string_view name,
                                     std::optional<std::vector<double>> fallback) {
  const AttributeProto* found = find(name, AttributeProto::FLOATS, !fallback);
  return found != nullptr ? std::vector<double>(found->floats().begin(), found->floats().end())
                          : std::move(fallback).value_or(std::vector<double>{});
}

std::vector<std::string> Operation::texts(std::string_view name) {
  const AttributeProto* found = find(name, AttributeProto::STRINGS, false);
  return found != nullptr
             ? std::vector<std::string>(found->strings().begin(), found->strings().end())
             : std::vector<std::string>{};
}

Value Operation::tensor(std::string_view name) {
  const AttributeProto* found = find(name, AttributeProto::TENSOR, true);
  return builder.frozen(scope_.import.value_of(found->t(), builder.layer));
}

std::optional<Shape> Operation::integers_from(std::string_view name, size_t input) {
  if (const Value given = optional_input(input)) {
    return known_integers(given, std::format("its input '{}'", name));
  }
  return has(name) ? std::optional(integers(name)) : std::nullopt;
}

Values Operation::run_graph(std::string_view name, const Values& arguments) {
  return scope_.run_within(find(name, AttributeProto::GRAPH, true)->g(), arguments);
}

void Operation::refuse_unread() const {
  for (const auto& [name, attribute] : attributes_) {
    if (!read_.contains(name)) {
      throw pb::Unsupported("its attribute " + plugbench::in_quotes(name) + " is not supported");
    }
  }
}

}  // namespace onnx_model

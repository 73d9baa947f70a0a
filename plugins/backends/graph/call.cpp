#include "plugins/backends/graph/call.hpp"

#include <format>

#include "plugins/backends/graph/op.hpp"

namespace engine {
namespace {

template <class T>
std::string attribute_text(const T& value) {
  return std::format("{}", value);
}

template <class T>
std::string attribute_text(const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) {
    text += (text.empty() ? "" : ", ") + attribute_text(value);
  }
  return "[" + text + "]";
}

std::string operand_text(const Tensor& tensor) {
  if (tensor.type.bits == 0) {
    return "-";
  }
  const bool unaligned = tensor.offset * pb::size_of(tensor.type) % alignment_bytes != 0;
  return pb::to_string(tensor.type) + pb::to_string(tensor.shape) +
         (tensor.layout == Layout::planar ? "" : ":" + pb::to_string(tensor.strides())) +
         (unaligned ? "+" + std::to_string(tensor.offset % alignment_bytes) : "") +
         (tensor.constant ? " constant" : "") + (tensor.replaceable ? " replaceable" : "");
}

}  // namespace

const std::string& Call::name() const {
  return op->name;
}

Tensors Call::operands() const {
  Tensors all = inputs;
  all.insert(all.end(), results.begin(), results.end());
  all = update.operands(std::move(all));
  std::erase_if(all, std::logical_not<>());
  return all;
}

std::string Call::signature() const {
  std::string text = name() + "(" + to_string(attributes) + ")";
  for (const Tensor& input : inputs) {
    text += " " + operand_text(input);
  }
  text += update ? " to an update of" : " to";
  for (const Tensor& result : results) {
    text += " " + operand_text(result);
  }
  return text;
}

std::string to_string(const Attributes& attributes) {
  std::string text;
  for (const auto& [name, value] : attributes.all()) {
    text += (text.empty() ? "" : " ") + name + "=" +
            std::visit([](const auto& held) { return attribute_text(held); }, value);
  }
  return text;
}

}  // namespace engine

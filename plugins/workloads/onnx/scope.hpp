// Translates the nodes of a graph, of a graph within a node, or of a function.
#pragma once

#include "plugins/workloads/onnx/node_order.hpp"
#include "plugins/workloads/onnx/operation.hpp"

namespace onnx_model {

// What all scopes of one model share.
struct Import {
  Import(ModelFile& parsed, pb::Graph graph);

  // Each tensor is one weight, however often its graph is translated.
  Value value_of(const onnx::TensorProto& tensor, const std::string& name);

  ModelFile& file;
  Builder builder;
  std::unordered_map<const onnx::TensorProto*, std::shared_ptr<Initializer>> initializers;
  std::set<int32_t> stored_types;  // of those
  std::unordered_map<const void*, Nodes> orders;
  int depth = 0;  // of the scope at work
};

// The operators that the model needs and that are not supported, with the count of each.
std::map<std::string, int64_t> unsupported_operators(const ModelFile& file);
// As in "Foo (2), Bar (1)".
std::string list_of(const std::map<std::string, int64_t>& counts);
// Throws pb::Unsupported for the opset, or for all unsupported operators at once.
void check_support(const ModelFile& file);

class Scope {
 public:
  // Of the model's own graph.
  explicit Scope(Import& whole) : import(whole), opset_(whole.file.opset()) {}

  void bind(std::string_view name, Value value);
  // Translates the graph, whose inputs must be bound already, and gives its outputs.
  Values run(const onnx::GraphProto& graph);
  // The same in a scope within this one.
  Values run_within(const onnx::GraphProto& graph, const Values& arguments);
  [[nodiscard]] Value value_of(std::string_view name) const;
  [[nodiscard]] int64_t opset() const { return opset_; }

  Import& import;

 private:
  template <class Body>
  void translate_all(const Body& body);
  void translate(const onnx::NodeProto& node);
  [[nodiscard]] Attributes attributes_of(const onnx::NodeProto& node) const;
  Values call(const onnx::FunctionProto& function, Attributes attributes, const Values& arguments);

  int64_t opset_;
  const Scope* outer_ = nullptr;
  std::string prefix_;              // of its layers' names
  Attributes function_attributes_;  // of the call that it is within
  std::unordered_map<std::string_view, Value> values_;
  std::unordered_map<std::string_view, const onnx::TensorProto*> initializers_;
};

}  // namespace onnx_model

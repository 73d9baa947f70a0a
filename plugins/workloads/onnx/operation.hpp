// One node of an ONNX graph, as the function that translates its operator sees it. Each file in
// operators/ registers a family of those functions.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "plugins/workloads/onnx/value.hpp"

namespace onnx {
class AttributeProto;
}

namespace onnx_model {

class Scope;
using Attributes = std::map<std::string, const onnx::AttributeProto*, std::less<>>;

// The importer adds the node's name to whatever a translation throws, and refuses the attributes
// that it did not ask for.
class Operation {
 public:
  Operation(Scope& scope, Attributes attributes, Values given, std::vector<bool> outputs);

  // A tensor. Throws if it is left out.
  [[nodiscard]] const Value& input(size_t index) const;
  // A tensor, or a value that is false.
  [[nodiscard]] Value optional_input(size_t index) const;
  [[nodiscard]] const Values& sequence_input(size_t index) const;
  // All inputs, each of which must be a tensor. There is at least one.
  [[nodiscard]] const Values& tensors() const;
  [[nodiscard]] size_t output_count() const { return outputs_.size(); }
  // Whether the node gives that output a name.
  [[nodiscard]] bool has_output(size_t index) const;

  // Those with no fallback throw if the attribute is absent.
  [[nodiscard]] bool has(std::string_view name) const { return attributes_.contains(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, std::optional<double> fallback = {});
  std::string text(std::string_view name, std::optional<std::string> fallback = {});
  Shape integers(std::string_view name, std::optional<Shape> fallback = {});
  std::vector<double> reals(std::string_view name,
                            std::optional<std::vector<double>> fallback = {});
  std::vector<std::string> texts(std::string_view name);  // empty if absent
  Value tensor(std::string_view name);                    // never trained
  // For a list that was an attribute in older opsets and is an input in newer ones.
  std::optional<Shape> integers_from(std::string_view name, size_t input);
  // For an attribute that does not change the result.
  void ignore(std::string_view name) { read_.emplace(name); }
  // Translates the graph in that attribute, which also sees the values around this node.
  Values run_graph(std::string_view name, const Values& arguments);

  void refuse_unread() const;

  Builder& builder;
  const int64_t opset;
  const Values inputs;  // tensors, sequences, and those left out

 private:
  const onnx::AttributeProto* find(std::string_view name, int type, bool needed);

  Scope& scope_;
  Attributes attributes_;
  std::vector<bool> outputs_;
  std::set<std::string, std::less<>> read_;
};

// The kind of an element type of ONNX, as in Cast's `to`. Throws pb::Unsupported if it has none.
Kind kind_of_type(int64_t data_type);

// Gives the node's outputs in order. It may leave out, or leave false, those that have no name.
using Translate = std::function<Values(Operation&)>;
using Operators = std::map<std::string, Translate, std::less<>>;

// Defining one of these at namespace scope adds operators of the standard's domain to the table.
struct Registration {
  explicit Registration(Operators (*make)()) noexcept;
};

const Operators& all_operators();

}  // namespace onnx_model

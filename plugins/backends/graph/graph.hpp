// A network as data: ops, attributes and shapes, with no memory and no kernels.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <plugbench/dataset.hpp>
#include <plugbench/graph.hpp>

#include "plugins/backends/graph/call.hpp"
#include "plugins/backends/graph/stored_matrix.hpp"

namespace engine {

using NodeId = int32_t;
using WeightId = size_t;

// One result of a node.
struct Value {
  NodeId node = -1;
  int32_t result = 0;

  // False for an input that is left out.
  explicit operator bool() const { return node >= 0; }
  auto operator<=>(const Value&) const = default;
};
using Values = std::vector<Value>;

struct ValueType {
  Shape shape;
  PbType type{};  // real, integer or boolean: see is_real

  // False for a result that is not computed.
  explicit operator bool() const { return type.bits > 0; }
};

// In generation the nodes of `forward` read the prompt, and their steps are the `prefill`. `decode`
// comes after them, and is repeated. In inference, `prepare` depends on weights and constants
// alone, and runs only when those have changed.
enum class Pass {
  forward,
  backward,
  backward_data,
  backward_weights,
  exchange,
  update,
  decode,
  prefill,
  prepare
};
const char* name_of(Pass pass);

struct CustomLayer;

struct Node {
  const Op* op = nullptr;
  std::string layer;
  Pass pass = Pass::forward;
  Attributes attributes;
  Values inputs;
  std::vector<ValueType> results;
  std::shared_ptr<const CustomLayer> custom;  // for a plugin's own kernels

  [[nodiscard]] bool is(std::string_view op_name) const;
  // A loss has this attribute, which `minimize` raises from 0.
  [[nodiscard]] bool is_loss() const { return attributes.has("loss_weight"); }
  [[nodiscard]] double loss_weight() const {
    return is_loss() ? attributes.real("loss_weight") : 0;
  }
};

// Writes `count` values of a weight, from the row-major index `first` on.
using WeightSource = std::function<void(int64_t first, int64_t count, float* values)>;

struct Weight {
  std::string name;
  Shape shape;
  pb::Init init;
  bool trained = true;  // false for running statistics, and in a layer that no loss depends on
  Layout layout = Layout::planar;
  std::vector<float> values;  // to start from, in place of `init`
  WeightSource source;        // in place of both

  WeightFormat storage = WeightFormat::fp32;
  // The rest is for any other format, once a pass has made the nodes that read it.
  bool depth_first = false;  // its shape is [depth, columns]
  bool streamed = false;     // it is never held, and each step reads the unrounded source
  void* borrowed = nullptr;  // where another model holds it

  [[nodiscard]] bool is_stored() const { return storage != WeightFormat::fp32; }
  [[nodiscard]] StoredMatrix matrix() const {
    return {storage, shape[depth_first ? 1 : 0], shape[depth_first ? 0 : 1]};
  }
};

// Writes `count` of a matrix's columns, from `first` on, each with all of its depth.
using ColumnSource = std::function<void(int64_t first, int64_t count, float* values)>;
// From the source of a stored weight. One that lies depth first is held whole, until this is gone.
ColumnSource columns_of(const Weight& weight);

struct Output {
  std::string name;
  Shape shape;
  bool whole_numbers = false;
  bool finite = true;  // a case whose output then holds NaN or infinity has diverged
};

// The nodes "parameter", "input" and "output" have an `index` into these lists.
struct Graph {
  std::vector<pb::Field> fields;
  std::vector<Weight> weights;
  std::vector<Output> outputs;
  std::deque<Node> nodes;  // each after its inputs
  std::vector<std::string> notes;
  // As in PbModelInfo.
  int64_t sample_tokens = 0;
  int64_t new_tokens = 0;
  std::string prompt_field;  // in generation, if the prompts are a field

  [[nodiscard]] const Node& producer(Value value) const { return nodes[value.node]; }
  [[nodiscard]] const ValueType& type_of(Value value) const {
    return producer(value).results[value.result];
  }
  // The node whose result the value is, or is a view of.
  [[nodiscard]] const Node& behind_views(Value value) const;
  // The node on dense tensors that name no real buffer.
  [[nodiscard]] Call call_of(const Node& node, const Formats& formats) const;
};

// Adds nodes to a graph. Each op's header has a function that applies its shape rule and adds it.
class Builder {
 public:
  Builder(Graph& whole, const Formats& chosen) : graph(whole), formats(chosen) {}

  // One for each of `results`, and absent where that is.
  Values add(std::string_view op, Values inputs, Attributes attributes,
             std::vector<ValueType> results);
  Value add_one(std::string_view op, Values inputs, Attributes attributes, ValueType result) {
    return add(op, std::move(inputs), std::move(attributes), {std::move(result)})[0];
  }

  [[nodiscard]] const Shape& shape(Value value) const { return graph.type_of(value).shape; }
  [[nodiscard]] PbType type(Value value) const { return graph.type_of(value).type; }
  [[nodiscard]] size_t rank(Value value) const { return shape(value).size(); }

  Graph& graph;
  const Formats& formats;
  // Of the nodes that it adds.
  std::string layer;
  Pass pass = Pass::forward;
};

}  // namespace engine

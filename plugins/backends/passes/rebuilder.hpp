// Copies a graph node by node, and lets rules put another value in the place of each. A rule only
// adds nodes. So whatever else reads the parts of a pattern still finds them, and the rest is
// dropped at the end.
#pragma once

#include "plugins/backends/graph/functions.hpp"
#include "plugins/backends/graph/known_values.hpp"
#include "plugins/backends/passes/passes.hpp"

namespace engine {

class Rebuilder;

// Gives a value that equals `root`, or none. What it adds has the root's layer, unless it sets
// another.
using Rule = std::function<Value(Rebuilder&, Value root)>;

// At each node the first rule stands whose nodes the device has kernels for.
Graph rebuild(Graph graph, const Formats& formats, const HasKernel& has_kernel, bool training,
              const std::vector<Rule>& rules);

// Patterns are tried from left to right, so `same` may refer to what an earlier `bind` took.
using Pattern = std::function<bool(Value)>;
Pattern bind(Value& taken);
Pattern same(const Value& taken);

// Reshapes and transposes of `base`, in their order.
struct Views {
  Value base;
  Values steps;
};

class Rebuilder : public Builder {
 public:
  Rebuilder(Graph& growing, const Formats& chosen, bool trains);

  // Adds a node whose inputs are in the graph.
  Value append(Node node);
  void count_readers(Value value, int64_t more) { facts_of(value).readers += more; }

  [[nodiscard]] const Node& operator[](Value value) const { return graph.producer(value); }
  [[nodiscard]] Value input(Value value, size_t index) const {
    return (*this)[value].inputs[index];
  }
  [[nodiscard]] int64_t count(Value value) const { return pb::element_count(shape(value)); }
  // This and `function` see no node of another stage of generation.
  [[nodiscard]] bool is(Value value, std::string_view op) const;
  // Function::constant for any other op.
  [[nodiscard]] Function function(Value value);
  // A node that reads it twice counts twice.
  [[nodiscard]] int64_t readers(Value value) { return facts_of(value).readers; }
  [[nodiscard]] bool is_read_once(Value value) { return readers(value) == 1; }
  // Whether it depends on weights and constants alone.
  [[nodiscard]] bool is_fixed(Value value);

  // What a broadcast repeats, or else the value itself.
  [[nodiscard]] Value unbroadcast(Value value) const;
  // A constant of one element.
  [[nodiscard]] std::optional<double> number(Value value) const;
  // Null unless it depends on constants alone, and is quick to compute.
  [[nodiscard]] const std::vector<double>* elements(Value value);
  // For a product with a number, or a quotient by one: the other value and its factor.
  [[nodiscard]] std::optional<std::pair<Value, double>> scaling(Value value);

  // The arguments of add, multiply, maximum and minimum may come in either order.
  [[nodiscard]] Pattern of(Function wanted, std::vector<Pattern> arguments);
  [[nodiscard]] Pattern exactly(double wanted) const;

  [[nodiscard]] Views views_of(Value value) const;
  // Whether nothing but the root reads the base and its views.
  [[nodiscard]] bool is_read_once(const Views& views);
  // The same views of another value of the base's shape.
  Value replay(const Views& views, Value base);
  // The last view, were the base planar. Nothing if it would be a copy.
  [[nodiscard]] std::optional<Tensor> strides_of(const Views& views) const;
  // A fixed operand of the last view as a vector along one axis of the base, if it is that.
  Value along(const Views& views, size_t axis, Value operand);

  const bool training;

 private:
  struct Facts {
    Function function;
    bool weighted;  // it depends on a weight
    int64_t readers = 1;
  };
  Facts& facts_of(Value value);

  std::vector<Facts> facts_;
  std::vector<bool> fixed_;
  KnownValues known_;
};

}  // namespace engine

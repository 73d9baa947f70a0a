// Computes values while a network is still being described, such as the shapes that it works out.
#pragma once

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The graph may grow between calls. Each node is computed at most once.
class KnownValues {
 public:
  KnownValues(const Graph& graph, const Formats& formats, int64_t most_elements = int64_t{1} << 26)
      : graph_(graph), formats_(formats), most_elements_(most_elements) {}

  // Null unless it depends only on constants and on weights with given values. Reals are rounded to
  // fp32 after each op, so that all devices find the same. Throws where that would take long.
  const std::vector<double>* of(Value value);

 private:
  using Results = std::vector<std::vector<double>>;

  [[nodiscard]] bool varies(const Node& node) const;
  std::optional<Results> compute(const Node& node);
  void count_elements(const Node& node);

  const Graph& graph_;
  const Formats& formats_;
  int64_t most_elements_;
  std::vector<bool> varying_;  // of the nodes so far
  std::map<NodeId, Results> known_;
  int64_t elements_ = 0;  // in known_
};

}  // namespace engine

// An exported graph spells out in primitives much that has a kernel of its own.
#include "plugins/backends/passes/rules.hpp"

namespace engine {

Graph recognize(Graph graph, const Formats& formats, const HasKernel& has_kernel, bool training) {
  const auto sweep = [&](const std::vector<Rule>& rules) {
    graph = rebuild(std::move(graph), formats, has_kernel, training, rules);
  };
  sweep({skip_idle_dropout, compute_before_broadcast, simplify_function, recognize_activation,
         recognize_norm, fold_into_norm});
  // Attention takes its scale before a product can.
  sweep({recognize_attention, simplify_attention, recognize_rotary});
  sweep({fold_into_product, fold_batch_norm, compute_before_views});
  return graph;
}

}  // namespace engine

// Masks are built from numbers such as -3.4e38, which 16 bits would round to minus infinity. That
// times 0, or less itself, is NaN. So what is computed from such a number stays in fp32.
#include <algorithm>
#include <limits>

#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/reduce.hpp"
#include "plugins/backends/ops/softmax.hpp"
#include "plugins/backends/ops/views.hpp"
#include "plugins/backends/passes/rebuilder.hpp"

namespace engine {
namespace {

// With room for a sum of a few.
bool holds_huge_number(const Node& constant, PbType narrow) {
  const double most = (narrow == pb::float16 ? 65504 : std::numeric_limits<float>::max()) / 4;
  return std::ranges::any_of(constant.attributes.reals("values"), [most](double value) {
    return std::isfinite(value) && std::abs(value) > most;
  });
}

bool passes_size_on(Rebuilder& g, Value value) {
  using enum Function;
  constexpr std::array functions{none,     negate, abs,     relu,    add,  subtract,
                                 multiply, divide, maximum, minimum, where};
  return is_view(g[value]) || g.is(value, "concat") || g.is(value, "reduce") ||
         std::ranges::count(functions, g.function(value)) > 0;
}

}  // namespace

Graph widen_masks(Graph graph, const Formats& formats, const HasKernel& has_kernel) {
  if (!formats.is_narrow()) {
    return graph;
  }
  std::set<Value> huge;
  const Rule widen = [&](Rebuilder& g, Value root) {
    const bool reads_huge =
        std::ranges::any_of(g[root].inputs, [&](Value input) { return huge.contains(input); });
    if (reads_huge && g.is(root, "softmax")) {
      // Its kernel reads 16 bits, in which a row that is hidden whole must stay finite.
      const Value x = g.input(root, 0);
      const Value lowest = scalar(g, std::numeric_limits<float>::lowest());
      const Value largest =
          apply(g, Function::maximum, {maximum(g, stop_gradient(g, x), {1}), lowest});
      return softmax(g, apply(g, Function::subtract, {x, largest}));
    }
    if (is_real(g.type(root)) &&
        (g.is(root, "constant") ? holds_huge_number(g[root], formats.compute)
                                : reads_huge && passes_size_on(g, root))) {
      g.graph.nodes[root.node].results[0].type = formats.exact;
      huge.insert(root);
    }
    return Value{};
  };
  return rebuild(std::move(graph), formats, has_kernel, false, {widen});
}

}  // namespace engine

// What follows a convolution or a product by a matrix, and can go into its weight or its bias.
#include <algorithm>
#include <ranges>

#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/views.hpp"
#include "plugins/backends/passes/rules.hpp"

namespace engine {
namespace {

// Both ops have x, the weight and the bias as their first inputs. Fusion has not yet added to them.
class FoldedProduct {
 public:
  FoldedProduct(Rebuilder& g, Value value) : g_(g), views_(g.views_of(value)) {
    const Value base = views_.base;
    const bool is_linear = g.is(base, "matmul") && g.rank(g.input(base, 1)) == 2;
    if ((is_linear || g.is(base, "conv")) && g.is_read_once(views_)) {
      node_ = g[base];
      axis_ = is_linear ? g.rank(base) - 1 : 1;
      g.layer = node_.layer;
    }
  }

  explicit operator bool() const { return node_.op != nullptr; }
  [[nodiscard]] bool has_bias() const { return static_cast<bool>(node_.inputs[2]); }
  // One value for each channel, if the operand is that.
  [[nodiscard]] Value by_channel(Value operand) const { return g_.along(views_, axis_, operand); }
  // A weight that other layers read too would be held twice.
  [[nodiscard]] bool can_scale() const {
    return !g_.training && g_.is_fixed(node_.inputs[1]) &&
           g_.is_read_once(g_.views_of(node_.inputs[1]));
  }
  // A matrix that is larger than its result costs more to hold twice than the result does to scale.
  [[nodiscard]] bool pays_to_scale() const {
    return node_.is("conv") || g_.count(views_.base) >= g_.count(node_.inputs[1]);
  }

  void shift(Value addend) {
    node_.inputs[2] = has_bias() ? apply(g_, Function::add, {node_.inputs[2], addend}) : addend;
  }
  // By one value, or one for each channel.
  void scale(Value gain) {
    Shape of_outputs(node_.is("conv") ? g_.rank(node_.inputs[1]) : 1, 1);
    of_outputs[0] = g_.count(gain);
    node_.inputs[1] =
        apply(g_, Function::multiply, {node_.inputs[1], reshape(g_, gain, of_outputs)});
    if (has_bias()) {
      node_.inputs[2] = apply(g_, Function::multiply, {node_.inputs[2], gain});
    }
  }
  Value result() { return g_.replay(views_, g_.append(node_)); }

 private:
  Rebuilder& g_;
  Views views_;
  Node node_;
  size_t axis_ = 0;
};

// A value of the last view's shape, in the shape of the base.
Value undo_views(Rebuilder& g, const Views& views, Value value) {
  for (const Value step : views.steps | std::views::reverse) {
    if (g.is(step, "reshape")) {
      value = reshape(g, value, g.shape(g.input(step, 0)));
      continue;
    }
    const Shape order = g[step].attributes.integers("order");
    std::vector<size_t> back = every_axis(order.size());
    std::ranges::sort(back, {}, [&](size_t place) { return order[place]; });
    value = transpose(g, value, back);
  }
  return value;
}

// Whether a sum costs no further copy if it is taken before the views.
bool can_add_before(Rebuilder& g, const Views& views) {
  if (g.is(views.base, "function")) {
    return views.steps.size() == 1 && g.is(views.steps[0], "transpose");
  }
  const std::optional<Tensor> view =
      g.is(views.base, "matmul") ? g.strides_of(views) : std::nullopt;
  return view &&
         (view->is_in(Layout::planar) || (view->shape.size() > 3 && view->is_in(g.formats.layout)));
}

}  // namespace

Value fold_into_product(Rebuilder& g, Value root) {
  if (const auto scaled = g.scaling(root)) {
    FoldedProduct product(g, scaled->first);
    if (!product || !product.can_scale() || !product.pays_to_scale()) {
      return {};
    }
    product.scale(scalar(g, scaled->second));
    return product.result();
  }
  const bool adds = g.function(root) == Function::add;
  for (size_t side = 0; side < 2 && (adds || g.function(root) == Function::multiply); ++side) {
    FoldedProduct product(g, g.input(root, side));
    const bool fits = product && (adds ? !g.training || !product.has_bias()
                                       : product.can_scale() && product.pays_to_scale());
    if (const Value operand = fits ? product.by_channel(g.input(root, 1 - side)) : Value{}) {
      adds ? product.shift(operand) : product.scale(operand);
      return product.result();
    }
  }
  return {};
}

Value fold_batch_norm(Rebuilder& g, Value root) {
  using enum Function;
  if (!g.is(root, "batch_norm")) {
    return {};
  }
  const Values& inputs = g[root].inputs;
  FoldedProduct product(g, inputs[0]);
  if (!product || !product.can_scale()) {
    return {};
  }
  Shape channels(g.rank(root) - 1, 1);
  channels[0] = g.shape(root)[1];
  const auto by_channel = [&](Value vector) {
    return product.by_channel(reshape(g, vector, channels));
  };
  const Value epsilon = scalar(g, g[root].attributes.real("epsilon"));
  const Value gain =
      apply(g, multiply, {inputs[1], apply(g, rsqrt, {apply(g, add, {inputs[4], epsilon})})});
  const Value factors = by_channel(gain);
  const Value offsets =
      by_channel(apply(g, subtract, {inputs[2], apply(g, multiply, {inputs[3], gain})}));
  if (!factors || !offsets) {
    return {};
  }
  product.scale(factors);
  product.shift(offsets);
  return product.result();
}

// Fusion joins an activation or a sum only with the node right before it.
Value compute_before_views(Rebuilder& g, Value root) {
  const bool adds = g.function(root) == Function::add;
  if (!g.is(root, "function") || !is_real(g.type(root)) || (g[root].inputs.size() > 1 && !adds)) {
    return {};
  }
  for (size_t side = 0; side < g[root].inputs.size(); ++side) {
    const Views views = g.views_of(g.input(root, side));
    if (views.steps.empty() || !g.is_read_once(views)) {
      continue;
    }
    Values inputs{views.base};
    if (adds && g.shape(g.input(root, 0)) == g.shape(g.input(root, 1)) &&
        can_add_before(g, views)) {
      inputs.push_back(undo_views(g, views, g.input(root, 1 - side)));
    } else if (adds || (!g.is(views.base, "matmul") && !g.is(views.base, "conv"))) {
      continue;
    }
    return g.replay(views, g.add_one("function", inputs, g[root].attributes,
                                     {g.shape(views.base), g.type(root)}));
  }
  return {};
}

}  // namespace engine

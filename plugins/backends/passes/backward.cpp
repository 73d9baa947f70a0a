// Reverse-mode differentiation: each node, from the last to the first, applies its backward rule.
#include <algorithm>

#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/views.hpp"
#include "plugins/backends/passes/passes.hpp"

namespace engine {
namespace {

class Differentiation final : public Backward {
 public:
  using Backward::Backward;

  void run() {
    for (const Node& each : graph.nodes) {
      const bool trains =
          each.is("parameter") && graph.weights[each.attributes.integer("index")].trained;
      const auto follows = [this](Value input) { return is_wanted(input); };
      follows_weight_.push_back(
          trains || (each.op->backward != nullptr && std::ranges::any_of(each.inputs, follows)));
    }
    for (id_ = static_cast<NodeId>(follows_weight_.size()) - 1; id_ >= 0; --id_) {
      const auto next = gradients_.lower_bound(result(0));
      if (node().loss_weight() == 0 && (next == gradients_.end() || next->first.node != id_)) {
        continue;
      }
      layer = node().layer;
      pass = Pass::backward;
      if (node().is("parameter")) {
        add("weight_gradient", {gradient(0)}, node().attributes, {});
      } else {
        node().op->backward(*this);
      }
    }
  }

  Value gradient(int32_t index) override {
    Contributions& given = gradients_[result(index)];
    while (!given.slices.empty()) {
      accumulate(given, join_slices(given.slices, shape(result(index))));
    }
    return given.total;
  }

  [[nodiscard]] bool wants(size_t index) const override { return is_wanted(input(index)); }

  void give(size_t index, Value part) override {
    if (part && wants(index)) {
      accumulate(gradients_[input(index)], part);
    }
  }

  void give_slice(size_t index, Value part, size_t axis, int64_t first) override {
    if (part && wants(index)) {
      gradients_[input(index)].slices.insert({axis, first, part});
    }
  }

 private:
  struct Slice {
    size_t axis;
    int64_t first;
    Value gradient;

    auto operator<=>(const Slice&) const = default;
  };
  // Whole gradients are summed at once, so that their memory is freed. Slices wait for one another,
  // because padding each of n with zeros would cost n times as much as joining them.
  struct Contributions {
    Value total;
    std::multiset<Slice> slices;
  };

  [[nodiscard]] bool is_wanted(Value value) const {
    return value && follows_weight_[value.node] && is_real(type(value));
  }

  void accumulate(Contributions& given, Value part) {
    given.total = given.total ? apply(*this, Function::add, {given.total, part}) : part;
  }

  // Takes out slices of one axis that do not overlap, and joins them with zeros between.
  Value join_slices(std::multiset<Slice>& slices, const Shape& whole) {
    const size_t axis = slices.begin()->axis;
    const Value model = slices.begin()->gradient;
    Values parts;
    int64_t filled = 0;
    const auto fill_up_to = [&](int64_t end) {
      if (end > filled) {
        parts.push_back(filled_like(*this, model, axis, end - filled, 0));
      }
    };
    for (auto next = slices.begin(); next != slices.end() && next->axis == axis;
         next = slices.lower_bound({axis, filled})) {
      const Slice each = slices.extract(next).value();
      fill_up_to(each.first);
      parts.push_back(each.gradient);
      filled = each.first + shape(each.gradient)[axis];
    }
    fill_up_to(whole[axis]);
    return concat(*this, parts, axis);
  }

  std::vector<bool> follows_weight_;
  std::map<Value, Contributions> gradients_;
};

}  // namespace

Graph add_backward(Graph graph, const Formats& formats) {
  Differentiation(graph, formats).run();
  return graph;
}

}  // namespace engine

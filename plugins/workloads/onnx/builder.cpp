// Adds ops, constants and weights to the graph, within the importer's limits.
#include <algorithm>
#include <cmath>
#include <format>
#include <span>

#include "core/base/text/units.hpp"
#include "plugins/workloads/onnx/stored_tensor.hpp"

namespace onnx_model {

void Builder::count_step() {
  if (--steps_left_ < 0) {
    throw pb::Unsupported(
        std::format("unrolling the model's loops and functions takes over {} further nodes",
                    plugbench::count_text(most_unrolled_steps)));
  }
}

Values Builder::op(const std::string& type, const Values& inputs, const pb::Spec& spec,
                   int64_t results) {
  count_step();
  auto end = inputs.end();
  while (end != inputs.begin() && !end[-1]) {
    --end;
  }
  std::vector<pb::Node> nodes;
  std::transform(inputs.begin(), end, std::back_inserter(nodes),
                 [this](const Value& input) { return node_of(input); });
  pb::Spec named(layer);
  for (const auto& [name, value] : spec.attributes().all()) {
    std::visit([&, &key = name](const auto& held) { named.set(key, held); }, value);
  }
  Values values;
  for (const pb::Node node : pb::Graph::results(graph.op(type, nodes, named), results)) {
    values.push_back(value_of(node));
  }
  return values;
}

Value Builder::op(const std::string& type, const Values& inputs, const pb::Spec& spec) {
  return op(type, inputs, spec, 1)[0];
}

void Builder::count_constants(int64_t elements) {
  constexpr int64_t most_in_all = 4 * most_known_elements;
  constant_elements_ += elements;
  if (elements > most_known_elements || constant_elements_ > most_in_all) {
    throw pb::Error(
        std::format("constants other than weights may have {} elements, and {} in all",
                    plugbench::count_text(most_known_elements), plugbench::count_text(most_in_all)),
        PB_OUT_OF_MEMORY);
  }
}

Value Builder::constant(Shape shape, std::vector<double> values, Kind kind) {
  check_shape(shape);
  if (pb::element_count(shape) == 0) {
    return {this, std::move(shape), kind};
  }
  count_constants(std::ssize(values));
  pb::Spec spec;
  spec.set("shape", std::move(shape));
  if (kind == Kind::real) {
    return op("constant", {}, spec.set("values", std::move(values)));
  }
  Shape whole(values.size());
  std::ranges::transform(values, whole.begin(), saturated);
  return cast(op("constant", {}, spec.set("integers", std::move(whole))), kind);
}

Value Builder::integers(const Shape& values) {
  return constant({std::ssize(values)}, {values.begin(), values.end()}, Kind::integer);
}

Value Builder::sequence(Values elements) {
  count_constants(std::ssize(elements));
  Value value{this};
  value.sequence = std::make_shared<const Values>(std::move(elements));
  return value;
}

Value Builder::as_weight(const Value& value, bool is_trained) {
  if (value.initializer && !value.initializer->trains) {
    value.initializer->trains = is_trained;
  }
  return value;
}

Value Builder::trained(const Value& value) {
  return as_weight(value, true);
}

Value Builder::frozen(const Value& value) {
  return as_weight(value, false);
}

pb::Node Builder::add_initializer(Initializer& initializer) {
  // A constant is folded and matched, but is held as doubles, so a large one is a weight too.
  constexpr int64_t most_constant_reals = 1 << 16;
  const std::shared_ptr<const StoredTensor> tensor = initializer.tensor;
  const int64_t count = pb::element_count(tensor->shape);
  // The engine has no weights without axes.
  const bool is_trained = !tensor->shape.empty() && initializer.trains.value_or(count > 1);
  if (tensor->kind != Kind::real || (!is_trained && count <= most_constant_reals)) {
    if (count > most_known_elements) {
      count_constants(count);
    }
    return constant(tensor->shape, tensor->read_all(), tensor->kind).node;
  }
  // Graphs within nodes may each have one of the same name.
  std::string name = initializer.name.empty() ? layer : initializer.name;
  for (size_t number = weight_names_.size(); !weight_names_.insert(name).second; ++number) {
    name = std::format("{}#{}", initializer.name, number);
  }
  // A file may compute a value only to take its shape.
  const pb::Node node = graph.parameter(
      tensor->shape, pb::Spec(name).set("trained", is_trained).set("may_be_unused", true));
  // A library's fused ReLU may turn a NaN into 0, and the outputs would then look healthy.
  graph.load_weight(name, [tensor, allowed = allows_nan](int64_t first, int64_t length, float* to) {
    const std::span values(to, static_cast<size_t>(length));
    tensor->read(first, values);
    if (!allowed && std::ranges::any_of(values, [](float value) { return std::isnan(value); })) {
      throw pb::Error("it holds a NaN; if that is by design, set 'model.finite_outputs: false'");
    }
  });
  return node;
}

pb::Node Builder::node_of(const Value& value) {
  if (!value || value.sequence) {
    throw pb::Error(value ? "it needs a tensor, not a sequence" : "it lacks an input");
  }
  if (value.is_empty()) {
    throw pb::Unsupported("it does not support a tensor with no elements, such as this one of " +
                          pb::to_string(value.shape));
  }
  if (!value.initializer) {
    return value.node;
  }
  std::optional<pb::Node>& node = value.initializer->node;
  if (!node) {
    node = add_initializer(*value.initializer);
  }
  return *node;
}

Value Builder::value_of(pb::Node node) {
  const PbType type = graph.type(node);
  const Kind kind =
      type == pb::uint8 ? Kind::boolean : (type == pb::int64 ? Kind::integer : Kind::real);
  Value value{this, graph.shape(node), kind, node};
  check_shape(value.shape);
  return value;
}

}  // namespace onnx_model

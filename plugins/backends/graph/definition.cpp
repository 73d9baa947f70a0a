#include "plugins/backends/graph/definition.hpp"

#include <algorithm>
#include <format>
#include <limits>

namespace engine {
namespace {

size_t checked_axis(const std::string& name, int64_t axis, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank) {
    throw pb::Error(std::format("'{}' names axis {}, but its input {} has {} axes", name, axis,
                                pb::to_string(shape), rank));
  }
  return static_cast<size_t>(axis < 0 ? axis + rank : axis);
}

}  // namespace

Definition::Definition(Description& whole, const PbModelRequest& asked, const Formats& chosen,
                       std::string layer_name, Values given, Attributes attributes)
    : Builder(whole.graph, chosen),
      description(whole),
      request(asked),
      inputs(std::move(given)),
      attributes_(std::move(attributes)) {
  layer = std::move(layer_name);
  pass = whole.pass;
}

void Definition::expect_inputs(size_t least, size_t most) const {
  if (inputs.size() < least || inputs.size() > most) {
    const std::string range = least == most ? "" : " to " + std::to_string(most);
    throw pb::Error(std::format("it takes {}{} inputs, not {}", least, range, inputs.size()));
  }
}

Value Definition::input(size_t index) const {
  if (index >= inputs.size()) {
    return {};
  }
  if (const Node& found = graph.producer(inputs[index]); found.is_loss()) {
    throw pb::Error("its input '" + found.layer + "' is a loss, which can only be minimised");
  }
  return inputs[index];
}

const pb::Field* Definition::field_behind(Value value) const {
  const Node& node = graph.behind_views(value);
  return node.is("input") ? &graph.fields[node.attributes.integer("index")] : nullptr;
}

const Attributes& Definition::read(const std::string& name) {
  read_.insert(name);
  return attributes_;
}

bool Definition::boolean(const std::string& name, bool fallback) {
  return has(name) ? read(name).boolean(name) : fallback;
}

int64_t Definition::integer(const std::string& name, int64_t fallback) {
  return has(name) ? read(name).integer(name) : fallback;
}

int64_t Definition::positive(const std::string& name) {
  const int64_t value = read(name).integer(name);
  if (value < 1) {
    throw pb::Error(std::format("'{}' must be at least 1, not {}", name, value));
  }
  return value;
}

double Definition::real(const std::string& name, double fallback, double minimum, double maximum) {
  if (!has(name)) {
    return fallback;
  }
  const auto* whole = std::get_if<int64_t>(&read(name).all().at(name));
  const double value = whole != nullptr ? static_cast<double>(*whole) : attributes_.real(name);
  if (std::isnan(value) || value < minimum || value > maximum) {
    throw pb::Error(
        std::format("'{}' must be from {} to {}, not {}", name, minimum, maximum, value));
  }
  return value;
}

std::string Definition::text(const std::string& name) {
  return read(name).text(name);
}

Shape Definition::integers(const std::string& name) {
  return read(name).integers(name);
}

std::vector<double> Definition::reals(const std::string& name) {
  return read(name).reals(name);
}

size_t Definition::axis(const std::string& name, int64_t fallback) {
  return checked_axis(name, integer(name, fallback), shape(input(0)));
}

std::vector<size_t> Definition::axes(const std::string& name) {
  std::vector<size_t> found;
  for (const int64_t given : integers(name)) {
    const size_t next = checked_axis(name, given, shape(input(0)));
    if (std::ranges::count(found, next) > 0) {
      throw pb::Error(std::format("'{}' names axis {} twice", name, next));
    }
    found.push_back(next);
  }
  return found;
}

Shape Definition::per_axis(const std::string& name, size_t rank, int64_t minimum) {
  constexpr int64_t maximum = std::numeric_limits<int32_t>::max();
  Shape values = integers(name);
  if (values.size() == 1) {
    values.assign(rank, int64_t{values[0]});
  }
  if (values.size() != rank) {
    throw pb::Error(std::format("'{}' is {}, but the input {} has {} spatial axes", name,
                                pb::to_string(values), pb::to_string(shape(input(0))), rank));
  }
  if (std::ranges::min(values) < minimum || std::ranges::max(values) > maximum) {
    throw pb::Error(std::format("'{}' is {}, but each must be from {} to {}", name,
                                pb::to_string(values), minimum, maximum));
  }
  return values;
}

pb::Init Definition::init(const std::string& prefix, pb::Init fallback) {
  constexpr double largest = std::numeric_limits<float>::max();
  return {static_cast<int32_t>(integer(prefix + "_init", fallback.kind)),
          real(prefix + "_scale", fallback.scale, -largest, largest)};
}

void Definition::refuse_unread() const {
  for (const auto& [name, value] : attributes_.all()) {
    if (!read_.contains(name)) {
      throw pb::Error("it has no attribute '" + name + "'");
    }
  }
}

Value Definition::parameter(Weight weight) {
  const bool shared = boolean("shared", false) || pass == Pass::decode;
  if (weight.shape.size() == 2 && has("storage")) {
    weight.storage = weight_format_named(text("storage"));
  }
  if (weight.is_stored() && request.context->phase == PB_PHASE_TRAIN) {
    throw pb::Error(
        std::format("its 'storage' is {}, but training updates weights in fp32; use 'phase: infer'",
                    name_of(weight.storage)));
  }
  if (const auto found = description.parameters.find(weight.name);
      found != description.parameters.end()) {
    if (!shared) {
      throw pb::Error("two weights are named '" + weight.name +
                      "'; give each layer its own name, or mark the later one as shared");
    }
    if (shape(found->second) != weight.shape) {
      throw pb::Error(std::format("it would share '{}', which is {}, but it needs {}", weight.name,
                                  pb::to_string(shape(found->second)),
                                  pb::to_string(weight.shape)));
    }
    return found->second;
  }
  if (pass == Pass::decode) {
    throw pb::Error("the prompt's round has no weight '" + weight.name +
                    "'; describe the same network in both rounds");
  }
  if (weight.shape.empty() || std::ranges::min(weight.shape) < 1) {
    throw pb::Error("'" + weight.name + "' has the empty shape " + pb::to_string(weight.shape));
  }
  if (weight.init.kind < PB_INIT_CONSTANT || weight.init.kind > PB_INIT_TRUNCATED_NORMAL) {
    throw pb::Error(std::format("'{}' has the unknown init {}", weight.name, weight.init.kind));
  }
  const Value value = add_one("parameter", {}, Attributes().set("index", graph.weights.size()),
                              {weight.shape, pb::float32});
  description.parameters[weight.name] = value;
  graph.weights.push_back(std::move(weight));
  return value;
}

Value Definition::weight(size_t index, Weight weight) {
  const Value given = input(index);
  if (!given) {
    weight.name = layer + "." + weight.name;
    return parameter(std::move(weight));
  }
  if (shape(given) != weight.shape) {
    throw pb::Error(std::format("its {} is {}, but its input {} needs {}", weight.name,
                                pb::to_string(shape(given)), pb::to_string(shape(input(0))),
                                pb::to_string(weight.shape)));
  }
  if (const Node& node = graph.producer(given);
      node.is("parameter") && weight.layout != Layout::planar) {
    graph.weights[node.attributes.integer("index")].layout = weight.layout;
  }
  return given;
}

Value Definition::add_loss(std::string_view op, Values loss_inputs, Attributes attributes,
                           Value prediction) {
  const ValueType gradient{shape(loss_inputs[0]), formats.compute};
  attributes.set("loss_weight", 0.0);
  const Value loss = add_one(op, std::move(loss_inputs), std::move(attributes), gradient);
  description.predictions[loss.node] = prediction;
  return loss;
}

}  // namespace engine

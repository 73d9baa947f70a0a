#include "plugins/backends/engine/definition.hpp"

#include <algorithm>
#include <format>
#include <limits>

namespace engine {

void Definition::expect_inputs(size_t count) const {
  if (node.inputs.size() != count) {
    throw pb::Error(std::format("it takes {} inputs, not {}", count, node.inputs.size()));
  }
}

const Node& Definition::input(size_t index) const {
  const Node& found = graph.nodes[node.inputs.at(index)];
  if (found.prediction) {
    throw pb::Error("its input '" + found.name + "' is a loss, which can only be minimised");
  }
  return found;
}

const pb::Options& Definition::read(const std::string& name) {
  read_.insert(name);
  return attributes_;
}

bool Definition::boolean(const std::string& name, bool fallback) {
  return has(name) ? read(name).boolean(name) : fallback;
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

Shape Definition::per_axis(const std::string& name, size_t rank, int64_t minimum) {
  constexpr int64_t maximum = std::numeric_limits<int32_t>::max();
  Shape values = read(name).integers(name);
  if (values.size() == 1) {
    values.assign(rank, int64_t{values[0]});
  }
  if (values.size() != rank) {
    throw pb::Error(std::format("'{}' is {}, but the input {} has {} spatial axes", name,
                                pb::to_string(values), pb::to_string(input(0).shape), rank));
  }
  if (std::ranges::min(values) < minimum || std::ranges::max(values) > maximum) {
    throw pb::Error(std::format("'{}' is {}, but each must be from {} to {}", name,
                                pb::to_string(values), minimum, maximum));
  }
  return values;
}

pb::Init Definition::init(const std::string& prefix, pb::Init fallback) {
  constexpr double largest = std::numeric_limits<float>::max();
  const std::string kind = prefix + "_init";
  return {has(kind) ? static_cast<int32_t>(read(kind).integer(kind)) : fallback.kind,
          real(prefix + "_scale", fallback.scale, -largest, largest)};
}

void Definition::refuse_unread() const {
  for (const auto& [name, value] : attributes_.all()) {
    if (!read_.contains(name)) {
      throw pb::Error("it has no attribute '" + name + "'");
    }
  }
}

WeightId Definition::add_weight(Weight weight, bool whole_name) {
  if (!whole_name) {
    weight.name = node.name + "." + weight.name;
  }
  if (std::ranges::find(graph.weights, weight.name, &Weight::name) != graph.weights.end()) {
    throw pb::Error("two weights are named '" + weight.name + "'; give each layer its own name");
  }
  if (weight.shape.empty() || std::ranges::min(weight.shape) < 1) {
    throw pb::Error("'" + weight.name + "' has the empty shape " + pb::to_string(weight.shape));
  }
  if (weight.init.kind < PB_INIT_CONSTANT || weight.init.kind > PB_INIT_TRUNCATED_NORMAL) {
    throw pb::Error(std::format("'{}' has the unknown init {}", weight.name, weight.init.kind));
  }
  node.weights.push_back(graph.weights.size());
  graph.weights.push_back(std::move(weight));
  return node.weights.back();
}

}  // namespace engine

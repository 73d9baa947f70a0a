#include "tests/backends/graph_calls.hpp"

#include <charconv>
#include <cmath>

namespace testing {
namespace {

pb::Node add_call(pb::Graph& graph, const GraphCall& call) {
  pb::Spec spec(call.layer);
  for (const auto& [name, value] : call.attributes.all()) {
    spec.set(name, value);
  }
  return graph.op(call.op, call.inputs, spec);
}

struct Relay {
  pb::Graph& graph;
  std::function<pb::Node(GraphCall)> add;
  std::string prefix;  // that `add` gives to names
  pb::Shape last_shape;
};

void describe_through(Relay relay, const std::function<void(pb::Graph&)>& describe) {
  const PbGraph raw{
      PB_SIZE_THROUGH(PbGraph, load_weight),
      &relay,
      [](void* self, const char* op, const char* name, const PbNode* inputs, int64_t count,
         const PbValues* attributes, PbNode* result, const PbError* error) {
        return pb::guard(error, [&] {
          GraphCall call{op, name, {}, pb::Options(attributes)};
          for (int64_t i = 0; i < count; ++i) {
            call.inputs.push_back({inputs[i]});
          }
          *result = static_cast<Relay*>(self)->add(std::move(call)).id;
        });
      },
      nullptr,
      [](void* self, PbNode node, int64_t* rank, const int64_t** shape, const PbError* error) {
        return pb::guard(error, [&] {
          Relay& held = *static_cast<Relay*>(self);
          held.last_shape = held.graph.shape({node});
          *rank = std::ssize(held.last_shape);
          *shape = held.last_shape.data();
        });
      },
      relay.graph.generates() ? PB_PHASE_GENERATE : PB_PHASE_TRAIN,
      [](void* self, const char* name, const PbWeightSource* source, const PbError* error) {
        return pb::guard(error, [&] {
          const Relay& held = *static_cast<Relay*>(self);
          const std::shared_ptr<void> owned(source->self, source->destroy);
          held.graph.load_weight(
              held.prefix + name,
              [owned, read = source->read](int64_t first, int64_t count, float* values) {
                pb::call(read, owned.get(), first, count, values);
              });
        });
      }};
  pb::Graph graph(&raw);
  describe(graph);
}

std::string json_of(double value) {
  if (!std::isfinite(value)) {
    return std::isnan(value) ? "NaN" : (value < 0 ? "-Infinity" : "Infinity");
  }
  char text[32];
  return {text, std::to_chars(text, text + sizeof(text), value).ptr};
}

std::string json_of(int64_t value) {
  return std::to_string(value);
}

std::string json_of(bool value) {
  return value ? "true" : "false";
}

std::string json_of(const std::string& text) {
  return '"' + text + '"';
}

std::string json_of(pb::Node node) {
  return std::to_string(node.id);
}

template <class T>
std::string json_of(const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) {
    text += (text.empty() ? "" : ", ") + json_of(value);
  }
  return "[" + text + "]";
}

}  // namespace

void describe_with_prefix(pb::Graph& graph, const std::string& prefix,
                          const std::function<void(pb::Graph&)>& describe) {
  const auto add = [&](GraphCall call) {
    call.layer.insert(0, call.layer.empty() ? "" : prefix);
    return add_call(graph, call);
  };
  describe_through({graph, add, prefix}, describe);
}

Network recorded(Network network, std::vector<GraphCall>& calls) {
  network.describe = [describe = network.describe, &calls](pb::Graph& graph) {
    calls.clear();
    std::map<std::string, int> unnamed;
    std::map<std::string, int> before_generation;
    const auto add = [&](GraphCall call) {
      if (call.op == "begin_generation") {
        before_generation = unnamed;
      } else if (call.op == "next_token") {
        unnamed = before_generation;
      }
      if (call.layer.empty()) {
        call.layer = call.op + std::to_string(++unnamed[call.op]);
      }
      // A call that fails is the last on the list.
      GraphCall& listed = calls.emplace_back(std::move(call));
      return listed.result = add_call(graph, listed);
    };
    describe_through({graph, add}, describe);
  };
  return network;
}

std::string to_json(const GraphCall& call) {
  std::string attributes;
  for (const auto& [name, value] : call.attributes.all()) {
    attributes += (attributes.empty() ? "" : ", ") + json_of(name) + ": " +
                  std::visit([](const auto& held) { return json_of(held); }, value);
  }
  return "[" + json_of(call.result) + ", " + json_of(call.op) + ", " + json_of(call.layer) + ", " +
         json_of(call.inputs) + ", {" + attributes + "}]";
}

std::string to_json(const std::vector<double>& values) {
  return json_of(values);
}

}  // namespace testing

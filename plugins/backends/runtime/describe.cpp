// The graph builder that a network's plugin calls.
#include "plugins/backends/runtime/describe.hpp"

#include <algorithm>
#include <format>
#include <plugbench/growable.hpp>

#include "plugins/backends/graph/known_values.hpp"
#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/custom.hpp"
#include "plugins/backends/ops/endpoints.hpp"
#include "plugins/backends/ops/generation.hpp"

namespace engine {
namespace {

using Define = std::function<Values(Definition&)>;

std::string known_ops() {
  std::string names;
  for (const auto& [name, op] : all_ops()) {
    if (op.define) {
      names += (names.empty() ? "" : ", ") + name;
    }
  }
  return names;
}

void check_flags(const PbLayerInterface& table, const std::string& name) {
  constexpr uint64_t known = PB_LAYER_ENDS_IN_LOSS | PB_LAYER_EXACT_FIELDS | PB_LAYER_FLAT_NAMES |
                             PB_LAYER_SEVERAL_OUTPUTS;
  if (const uint64_t unknown = table.flags & ~known; unknown != 0) {
    throw pb::Unsupported(std::format(
        "layer '{}' has the flags {:#x}, which this plugbench does not know; use a newer one", name,
        unknown));
  }
  if (output_count(table) < 1) {
    throw pb::Error("layer '" + name + "' has PB_LAYER_SEVERAL_OUTPUTS, but no `output_count`");
  }
  if (output_count(table) > 1 && (table.flags & PB_LAYER_ENDS_IN_LOSS) != 0) {
    throw pb::Error("layer '" + name + "' ends in the loss, so it can have only one output");
  }
}

WeightSource owned_source(const PbWeightSource* written) {
  const PbWeightSource source = written != nullptr ? pb::copy_of(written) : PbWeightSource{};
  const std::shared_ptr<void> owned(source.self, [destroy = source.destroy](void* self) {
    if (destroy != nullptr) {
      destroy(self);
    }
  });
  if (source.read == nullptr) {
    throw pb::Error("a weight's source needs its `size` and `read`");
  }
  return [owned, read = source.read](int64_t first, int64_t count, float* values) {
    pb::call(read, owned.get(), first, count, values);
  };
}

class Describer {
 public:
  Describer(const PbModelRequest& request, const Formats& formats)
      : request_(request), formats_(formats) {
    graph_.fields = pb::unpack(*request.data).fields;
    abi_.size = PB_GRAPH_SIZE;
    abi_.self = this;
    abi_.add = [](void* self, const char* op, const char* name, const PbNode* inputs, int64_t count,
                  const PbValues* attributes, PbNode* result, const PbError* error) {
      return pb::guard(error, [&] {
        *result = of(self).add(op, text_of(name), {inputs, inputs + count}, attributes);
      });
    };
    abi_.add_layer = [](void* self, const PbLayerInterface* table, void* layer, const char* name,
                        const PbNode* inputs, int64_t count, PbNode* result, const PbError* error) {
      return pb::guard(error, [&] {
        if (!PB_HAS(PbLayerInterface, table, expand) || table->destroy == nullptr ||
            table->plan == nullptr) {
          throw pb::Error("a custom layer's table needs its `size`, `destroy` and `plan`");
        }
        const std::shared_ptr<void> owned(layer, table->destroy);
        *result = of(self).add_layer(*table, owned, text_of(name), {inputs, inputs + count});
      });
    };
    abi_.shape = [](void* self, PbNode node, int64_t* rank, const int64_t** shape,
                    const PbError* error) {
      return pb::guard(error, [&] {
        const Shape& found = of(self).shape_of(node);
        *rank = std::ssize(found);
        *shape = found.data();
      });
    };
    abi_.phase = request.context->phase;
    abi_.load_weight = [](void* self, const char* name, const PbWeightSource* source,
                          const PbError* error) {
      return pb::guard(error, [&] { of(self).load_weight(text_of(name), owned_source(source)); });
    };
    abi_.type = [](void* self, PbNode node, PbType* type, const PbError* error) {
      return pb::guard(error,
                       [&] { *type = of(self).graph_.type_of(of(self).value_of(node)).type; });
    };
    abi_.evaluate = [](void* self, PbNode node, const double** values, const PbError* error) {
      return pb::guard(error, [&] {
        const std::vector<double>* found = of(self).known_.of(of(self).value_of(node));
        *values = found != nullptr ? found->data() : nullptr;
      });
    };
  }
  Describer(const Describer&) = delete;
  Describer& operator=(const Describer&) = delete;

  Graph build(const PbNetworkInterface& network) {
    try {
      pb::call(network.describe, &abi_, request_.options);
    } catch (const pb::Error& error) {
      // Only the plugin is told that a field is not found, so that it can do without one.
      const bool lacks_field = error.status() == PB_NOT_FOUND && latest_lacked_field_;
      throw pb::Error(error.what(), lacks_field ? PB_FAILED : error.status());
    }
    check_generation(description_, request_.context->phase);
    const auto loss = std::ranges::find_if(graph_.nodes, &Node::loss_weight);
    if (loss == graph_.nodes.end() && request_.context->phase == PB_PHASE_TRAIN) {
      throw pb::Error("it has no loss to minimise, so it runs only with 'phase: infer'");
    }
    if (graph_.outputs.empty()) {
      if (loss == graph_.nodes.end()) {
        throw pb::Error("it has neither an output nor a loss to minimise");
      }
      const Value first_loss{static_cast<NodeId>(loss - graph_.nodes.begin())};
      Definition definition(description_, request_, formats_, "output", {first_loss}, {});
      add_output(definition, "output", first_loss);
    }
    return std::move(graph_);
  }

  CapturedLayer capture(const PbNetworkInterface& network, size_t ordinal) {
    wanted_ = ordinal;
    try {
      build(network);
    } catch (const pb::Error&) {
      if (captured_.table == nullptr) {
        throw;
      }
    }
    if (captured_.table == nullptr) {
      throw pb::Error("the network was described differently the second time");
    }
    return captured_;
  }

 private:
  static Describer& of(void* self) { return *static_cast<Describer*>(self); }
  static std::string text_of(const char* text) { return text != nullptr ? text : ""; }

  [[nodiscard]] Value value_of(PbNode node) const {
    if (node < 0 || node >= std::ssize(values_) || !values_[node]) {
      throw pb::Error(std::format("{} is not a value of this graph", node));
    }
    return values_[node];
  }

  [[nodiscard]] Values values_of(std::span<const PbNode> nodes) const {
    Values values(nodes.size());
    std::ranges::transform(nodes, values.begin(), [this](PbNode node) { return value_of(node); });
    return values;
  }

  // A loss is one number, but a custom layer that ends in one has the shape of its prediction.
  [[nodiscard]] const Shape& shape_of(PbNode node) const {
    static const Shape one_number;
    const Value value = value_of(node);
    const Node& producer = graph_.producer(value);
    return producer.is_loss() && !producer.custom ? one_number : graph_.type_of(value).shape;
  }

  // Gives them consecutive ids, and returns the first. With none, it returns an id of no value.
  PbNode hand_out(const Values& results) {
    const PbNode first = std::ssize(values_);
    values_.insert(values_.end(), results.begin(), results.end());
    if (results.empty()) {
      values_.emplace_back();
    }
    return first;
  }

  PbNode append(const std::string& op, const std::string& name, std::span<const PbNode> inputs,
                const PbValues* attributes, const Define& define) {
    const std::string layer = scope_ + (name.empty() ? op + std::to_string(++counts_[op]) : name);
    latest_lacked_field_ = false;
    try {
      Definition definition(description_, request_, formats_, layer, values_of(inputs),
                            pb::Options(attributes));
      const size_t first_node = graph_.nodes.size();
      const Values results = define(definition);
      definition.refuse_unread();
      check_in_generation(definition, op, first_node);
      for (const Value result : results) {
        pb::element_count(graph_.type_of(result).shape);  // refuses one that no memory could hold
      }
      return hand_out(results);
    } catch (const pb::Error& error) {
      latest_lacked_field_ = op == "input" && error.status() == PB_NOT_FOUND;
      throw pb::Error(std::format("{} '{}': {}", op, layer, error.what()), error.status());
    }
  }

  PbNode add(const std::string& op, const std::string& name, std::span<const PbNode> inputs,
             const PbValues* attributes) {
    const auto found = all_ops().find(op);
    if (found == all_ops().end() || !found->second.define) {
      throw pb::Unsupported("there is no op '" + op + "'; the ops are " + known_ops());
    }
    const PbNode result = append(op, name, inputs, attributes, found->second.define);
    reads_other_tokens_ |= op == "attention" || (op == "rotary" && inputs.size() == 1);
    // Both rounds number their layers alike, so that they share those layers' weights.
    if (op == "begin_generation") {
      counts_before_generation_ = counts_;
    } else if (op == "next_token") {
      counts_ = counts_before_generation_;
    }
    return result;
  }

  void load_weight(const std::string& name, WeightSource source) {
    const auto found = description_.parameters.find(scope_ + name);
    if (found == description_.parameters.end()) {
      throw pb::Error("there is no weight '" + scope_ + name + "' to load; add its layer first");
    }
    const int64_t index = graph_.producer(found->second).attributes.integer("index");
    graph_.weights[index].source = std::move(source);
  }

  // Tries the expansion in a graph of its own.
  bool expansion_reads_other_tokens(const PbLayerInterface& table, void* layer,
                                    std::span<const PbNode> inputs) const {
    PbModelRequest unfused = request_;
    unfused.flags &= ~uint32_t{PB_MODEL_FUSION};
    Describer trial(unfused, formats_);
    Builder builder(trial.graph_, formats_);
    std::vector<PbNode> copies;
    for (const Value input : values_of(inputs)) {
      copies.push_back(trial.hand_out(builder.add("loop_state", {}, {}, {graph_.type_of(input)})));
    }
    std::vector<PbNode> results(output_count(table), -1);
    try {
      pb::call(table.expand, layer, &trial.abi_, copies.data(), std::ssize(copies), results.data());
    } catch (const pb::Error& error) {
      throw pb::Unsupported(std::string("it is not known to keep tokens apart: ") + error.what());
    }
    return trial.reads_other_tokens_;
  }

  PbNode add_layer(const PbLayerInterface& written, const std::shared_ptr<void>& layer,
                   const std::string& name, std::span<const PbNode> inputs) {
    const PbLayerInterface table = pb::copy_of(&written);
    check_flags(table, name);
    const bool flat = name.empty() || (table.flags & PB_LAYER_FLAT_NAMES) != 0;
    const std::string inner_scope = flat ? scope_ : scope_ + name + ".";
    const size_t ordinal = layers_++;
    if (ordinal == wanted_) {
      captured_ = {&written, layer, inner_scope};
      throw pb::Error("the description stops at the layer that was wanted");
    }
    if (table.expand == nullptr || (request_.flags & PB_MODEL_FUSION) != 0) {
      try {
        return append("layer", name, inputs, nullptr, [&](Definition& definition) {
          if (description_.generation && table.expand != nullptr &&
              expansion_reads_other_tokens(table, layer.get(), inputs)) {
            throw pb::Unsupported("its own kernels would not see the earlier tokens");
          }
          return define_custom(definition, table, layer, inner_scope, ordinal);
        });
      } catch (const pb::Error& error) {
        if (error.status() != PB_UNSUPPORTED || table.expand == nullptr) {
          throw;
        }
        graph_.notes.push_back(std::format("{}; its expansion into other ops ran", error.what()));
      }
    }
    const std::string outer = std::exchange(scope_, inner_scope);
    std::vector<PbNode> results(output_count(table), -1);
    pb::call(table.expand, layer.get(), &abi_, inputs.data(), std::ssize(inputs), results.data());
    scope_ = outer;
    return results.size() == 1 ? results[0] : hand_out(values_of(results));
  }

  const PbModelRequest& request_;
  const Formats& formats_;
  PbGraph abi_{};
  Description description_;
  Graph& graph_ = description_.graph;
  KnownValues known_{graph_, formats_};
  Values values_;  // by their ids in the plugin
  std::map<std::string, int> counts_;
  std::map<std::string, int> counts_before_generation_;
  bool latest_lacked_field_ = false;  // of the ops that the plugin asked for
  std::string scope_;                 // the names of the custom layers that are being expanded
  bool reads_other_tokens_ = false;   // or counts them, in any op so far
  size_t layers_ = 0;
  std::optional<size_t> wanted_;
  CapturedLayer captured_;
};

}  // namespace

Graph describe(const PbNetworkInterface& network, const PbModelRequest& request,
               const Formats& formats) {
  return Describer(request, formats).build(network);
}

CapturedLayer capture_layer(const PbNetworkInterface& network, const PbModelRequest& request,
                            const Formats& formats, size_t ordinal) {
  return Describer(request, formats).capture(network, ordinal);
}

}  // namespace engine

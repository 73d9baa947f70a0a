#include "core/check/tap.hpp"

#include <bit>
#include <format>

#include "core/check/pool.hpp"
#include "core/check/slots.hpp"
#include "core/check/witness.hpp"
#include "core/experiment/value.hpp"

namespace plugbench::check {
namespace {

// `describe` has no other argument that could lead back to the tap.
constexpr const char* tap_key = "check.tap";

std::string call_text(std::string_view op, const char* name, const PbNode* inputs, int64_t count) {
  return std::format("{} '{}' of nodes {}", op, name != nullptr ? name : "",
                     pb::to_string(pb::Shape(inputs, inputs + count)));
}

// The back end's graph, with the tap in front.
class TappedGraph {
 public:
  TappedGraph(Tap& tap, const PbGraph* inner);
  TappedGraph(const TappedGraph&) = delete;
  TappedGraph& operator=(const TappedGraph&) = delete;

  [[nodiscard]] const PbGraph* get() const { return &outer_; }

 private:
  static TappedGraph& of(void* self) { return *static_cast<TappedGraph*>(self); }

  Tap& tap_;
  const PbGraph* inner_;
  PbGraph outer_{PB_GRAPH_SIZE, this};
};

// What the back end holds in place of a custom layer.
class TappedLayer {
 public:
  TappedLayer(Tap& tap, const PbLayerInterface* table, void* self, const char* name)
      : tap_(tap), layer_{name != nullptr ? name : "", copy_table(table), self} {
    const PbLayerInterface& inner = layer_.table;
    demand_slots("the table of a custom layer", "PB_LAYER_INTERFACE_SIZE",
                 {{"destroy", inner.destroy}, {"plan", inner.plan}});
    table_ = {inner.size,
              inner.flags,
              destroy,
              plan,
              inner.forward != nullptr ? pass<false> : nullptr,
              inner.backward != nullptr ? pass<true> : nullptr,
              inner.expand != nullptr ? expand : nullptr};
  }

  [[nodiscard]] const PbLayerInterface* table() const { return &table_; }

 private:
  static TappedLayer& of(void* self) { return *static_cast<TappedLayer*>(self); }

  static void destroy(void* self) {
    const std::unique_ptr<TappedLayer> owned(&of(self));
    enter(owned->layer_.slot("destroy"), owned->layer_.table.destroy, owned->layer_.self);
  }

  static PbStatus plan(void* self, const PbLayerRequest* request, const PbLayerPlan** plan,
                       const PbError* error) {
    Tap::Notes& notes = of(self).tap_.notes;
    CustomLayer& layer = of(self).layer_;
    if (layer.name.empty()) {
      layer.name = "layer" + std::to_string(++notes.unnamed_layers);
    }
    layer.input_count = request->input_count;
    const PbStatus status = pb::guard(error, [&] {
      call_slot(layer.slot("plan"), layer.table.plan, layer.self, request, &layer.plan);
      *plan = layer.plan;
      ++notes.planned_layers;
      if (layer.table.expand != nullptr) {
        notes.expandable_layers.insert(layer.name);
      }
    });
    notes.declined = notes.declined || status == PB_UNSUPPORTED;
    return status;
  }

  template <bool Backward>
  static PbStatus pass(void* self, const PbContext* context, const PbLayerCall* call,
                       const PbError* error) {
    return pb::guard(error, [&] {
      // The oracle has one thread, and planned for that.
      const PbContext ordered =
          context->thread_count == pool_threads ? with_pool(*context, Dealing::forwards) : *context;
      if (of(self).tap_.inspect) {
        LayerRun inspected(of(self).layer_, ordered, *call, Backward);
        of(self).tap_.inspect(inspected);
      }
      const LayerRun run(of(self).layer_, ordered, *call, Backward);
      run.run();
      run.deliver();
    });
  }

  static PbStatus expand(void* self, const PbGraph* graph, const PbNode* inputs, int64_t count,
                         PbNode* result, const PbError* error) {
    return pb::guard(error, [&] {
      const CustomLayer& layer = of(self).layer_;
      const TappedGraph tapped(of(self).tap_, graph);
      call_slot("'expand' of a custom layer", layer.table.expand, layer.self, tapped.get(), inputs,
                count, result);
    });
  }

  Tap& tap_;
  CustomLayer layer_;
  PbLayerInterface table_{};
};

TappedGraph::TappedGraph(Tap& tap, const PbGraph* inner) : tap_(tap), inner_(inner) {
  outer_.add = [](void* self, const char* op, const char* name, const PbNode* inputs, int64_t count,
                  const PbValues* attributes, PbNode* result, const PbError* error) {
    const PbStatus status = pb::guard(error, [&] {
      std::string text = call_text(op, name, inputs, count);
      const pb::Options options(attributes);
      for (const auto& [key, value] : options.all()) {
        text += ", " + key + "=" + value_to_text(value);
      }
      of(self).tap_.notes.calls.push_back(text);
    });
    const PbGraph& graph = *of(self).inner_;
    return status != PB_OK
               ? status
               : graph.add(graph.self, op, name, inputs, count, attributes, result, error);
  };
  outer_.add_layer = [](void* self, const PbLayerInterface* table, void* layer, const char* name,
                        const PbNode* inputs, int64_t count, PbNode* result, const PbError* error) {
    return pb::guard(error, [&] {
      const PbGraph& graph = *of(self).inner_;
      of(self).tap_.notes.calls.push_back(call_text("layer", name, inputs, count));
      auto* tapped = new TappedLayer(of(self).tap_, table, layer, name);
      pb::call(graph.add_layer, graph.self, tapped->table(), tapped, name, inputs, count, result);
    });
  };
  outer_.shape = [](void* self, PbNode node, int64_t* rank, const int64_t** shape,
                    const PbError* error) {
    const PbGraph& graph = *of(self).inner_;
    return graph.shape(graph.self, node, rank, shape, error);
  };
}

}  // namespace

Tap::Tap(const PbNetworkInterface& network, const pb::Options& options)
    : network_(network),
      options_(options),
      tagged_options_(pb::Options(options).set(tap_key, std::bit_cast<int64_t>(this))) {}

const PbNetworkInterface* Tap::table() {
  static constexpr PbNetworkInterface table{
      PB_NETWORK_INTERFACE_SIZE,
      [](const PbGraph* graph, const PbValues* options, const PbError* error) {
        return pb::guard(error, [&] {
          Tap& tap = *std::bit_cast<Tap*>(pb::Options(options).integer(tap_key));
          tap.notes = {};
          const TappedGraph tapped(tap, graph);
          call_slot("'describe'", tap.network_.describe, tapped.get(), tap.options_.get());
        });
      }};
  return &table;
}

}  // namespace plugbench::check

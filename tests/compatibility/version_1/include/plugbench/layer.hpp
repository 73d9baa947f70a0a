// Writes a custom layer as a class; abi/layer.h says what each part must do.
//
//   class Mine {
//    public:
//     pb::LayerPlan plan(const pb::LayerRequest&);  // throws pb::Unsupported to decline
//     void forward(const pb::Context&, const pb::LayerCall&);
//     // Optional:
//     void backward(const pb::Context&, const pb::LayerCall&);
//     pb::Node expand(pb::Graph&, const std::vector<pb::Node>& inputs);
//     static constexpr uint64_t flags = PB_LAYER_ENDS_IN_LOSS;
//   };
#pragma once

#include <plugbench/context.hpp>
#include <plugbench/detail/detect.hpp>
#include <plugbench/detail/published.hpp>
#include <plugbench/graph.hpp>

namespace pb {

using LayerRequest = PbLayerRequest;
using LayerCall = PbLayerCall;

struct LayerParameter {
  std::string name;
  Shape shape;
  Init init;
};

struct LayerPlan {
  std::string implementation;
  Shape output_shape;  // with the batch
  std::vector<LayerParameter> parameters;
  int64_t forward_macs = 0;
  uint64_t workspace_bytes = 0;
  uint64_t saved_bytes = 0;
};

namespace detail {

template <class T>
using BackwardMember = decltype(&T::backward);
template <class T>
using ExpandMember = decltype(&T::expand);

template <class T>
class LayerAdapter {
 public:
  explicit LayerAdapter(T layer) : layer_(std::move(layer)) {}

  static PbLayerInterface table() {
    PbLayerInterface result{};
    result.size = PB_LAYER_INTERFACE_SIZE;
    result.flags = flags_of<T>();
    result.destroy = [](void* self) { delete static_cast<LayerAdapter*>(self); };
    result.plan = [](void* self, const LayerRequest* request, const PbLayerPlan** plan,
                     const PbError* error) {
      return guard(error, [&] {
        *plan = static_cast<LayerAdapter*>(self)->publish(of(self).plan(*request));
      });
    };
    result.forward = [](void* self, const Context* context, const LayerCall* operands,
                        const PbError* error) {
      return guard(error, [&] { of(self).forward(*context, *operands); });
    };
    if constexpr (has<BackwardMember, T>) {
      result.backward = [](void* self, const Context* context, const LayerCall* operands,
                           const PbError* error) {
        return guard(error, [&] { of(self).backward(*context, *operands); });
      };
    }
    if constexpr (has<ExpandMember, T>) {
      result.expand = [](void* self, const PbGraph* raw, const PbNode* inputs, int64_t count,
                         PbNode* expanded, const PbError* error) {
        return guard(error, [&] {
          std::vector<Node> nodes(static_cast<size_t>(count));
          std::transform(inputs, inputs + count, nodes.begin(), [](PbNode id) { return Node{id}; });
          Graph graph(raw);
          *expanded = of(self).expand(graph, nodes).id;
        });
      };
    }
    return result;
  }

 private:
  static T& of(void* self) { return static_cast<LayerAdapter*>(self)->layer_; }

  const PbLayerPlan* publish(const LayerPlan& plan) {
    for (const LayerParameter& parameter : plan.parameters) {
      parameters_.add({PB_LAYER_PARAMETER_SIZE, parameters_.keep(parameter.name),
                       static_cast<int64_t>(parameter.shape.size()),
                       parameters_.keep(parameter.shape), parameter.init.kind,
                       parameter.init.scale});
    }
    plan_ = {PB_LAYER_PLAN_SIZE,
             parameters_.keep(plan.implementation),
             static_cast<int64_t>(plan.output_shape.size()),
             parameters_.keep(plan.output_shape),
             parameters_.count(),
             parameters_.items(),
             plan.forward_macs,
             plan.workspace_bytes,
             plan.saved_bytes};
    return &plan_;
  }

  T layer_;
  Published<PbLayerParameter> parameters_;
  PbLayerPlan plan_{};
};

}  // namespace detail

template <class T>
Node add_layer(Graph& graph, T layer, const std::vector<Node>& inputs,
               const std::string& name = "") {
  static const PbLayerInterface table = detail::LayerAdapter<T>::table();
  return graph.layer(&table, new detail::LayerAdapter<T>(std::move(layer)), inputs, name);
}

}  // namespace pb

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
//
// With `static constexpr size_t layer_output_count = 2;`, `expand` and pb::add_layer return a
// std::array<pb::Node, 2>.
#pragma once

#include <array>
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

// y = a b, where a is [rows, depth] and b is [depth, columns], for each matrix of a batch.
//
//   pb::Product(outputs, inputs, rows).transpose_a().fp32_result()  // a weight's gradient
class Product {
 public:
  Product(int64_t rows, int64_t columns, int64_t depth) {
    raw_.size = PB_LAYER_PRODUCT_SIZE;
    raw_.batch = 1;
    raw_.rows = rows;
    raw_.columns = columns;
    raw_.depth = depth;
  }

  Product& batch(int64_t count) {
    raw_.batch = count;
    return *this;
  }
  // That operand is stored with its last two axes swapped.
  Product& transpose_a() { return with(PB_PRODUCT_TRANSPOSE_A); }
  Product& transpose_b() { return with(PB_PRODUCT_TRANSPOSE_B); }
  Product& fp32_result() { return with(PB_PRODUCT_FP32_RESULT); }

  [[nodiscard]] const PbLayerProduct& raw() const { return raw_; }

 private:
  Product& with(uint64_t flag) {
    raw_.flags |= flag;
    return *this;
  }

  PbLayerProduct raw_{};
};

struct LayerPlan {
  std::string implementation;
  Shape output_shape;  // with the batch
  std::vector<LayerParameter> parameters;
  int64_t forward_macs = 0;
  uint64_t workspace_bytes = 0;
  uint64_t saved_bytes = 0;
  std::vector<Shape> later_output_shapes = {};  // of the outputs after the first
  std::vector<LayerParameter> states = {};      // untrained, and written by `forward`
  std::vector<Product> products = {};           // for pb::matmul
};

// A tensor of the call, or a pointer into one or into the workspace.
struct ProductOperand {
  ProductOperand(const PbTensor& tensor) : raw(tensor) {}
  ProductOperand(const Tensor& tensor) : raw(tensor.raw()) {}
  template <class T>
  ProductOperand(const T* data) {
    raw.data = const_cast<T*>(data);
    raw.type = type_of<T>();
  }

  PbTensor raw{};
};

// Has the back end compute the product that has this index in the plan.
inline void matmul(const LayerCall& operands, int64_t product, const ProductOperand& a,
                   const ProductOperand& b, const ProductOperand& y) {
  if (!PB_HAS(PbLayerCall, &operands, matmul) || operands.matmul == nullptr) {
    throw Unsupported("it calls the back end's matmul, which needs a newer plugbench");
  }
  call(operands.matmul, operands.backend, product, &a.raw, &b.raw, &y.raw);
}

namespace detail {

template <class T>
using BackwardMember = decltype(&T::backward);
template <class T>
using ExpandMember = decltype(&T::expand);

template <class T, class = void>
inline constexpr size_t layer_outputs = 1;
template <class T>
inline constexpr size_t layer_outputs<T, std::void_t<decltype(T::layer_output_count)>> =
    T::layer_output_count;

template <class T>
using LayerResult =
    std::conditional_t<(layer_outputs<T> > 1), std::array<Node, layer_outputs<T>>, Node>;

template <class T>
class LayerAdapter {
 public:
  explicit LayerAdapter(T layer) : layer_(std::move(layer)) {}

  static PbLayerInterface table() {
    PbLayerInterface result{};
    result.size = PB_LAYER_INTERFACE_SIZE;
    result.flags = flags_of<T>();
    if constexpr (layer_outputs<T> > 1) {
      result.flags |= PB_LAYER_SEVERAL_OUTPUTS;
      result.output_count = static_cast<int64_t>(layer_outputs<T>);
    }
    result.destroy = [](void* self) { delete static_cast<LayerAdapter*>(self); };
    result.plan = [](void* self, const LayerRequest* request, const PbLayerPlan** plan,
                     const PbError* error) {
      return guard(error, [&] {
        *plan = static_cast<LayerAdapter*>(self)->publish(*request, of(self).plan(*request));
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
          if constexpr (layer_outputs<T> > 1) {
            const LayerResult<T> outputs = of(self).expand(graph, nodes);
            std::transform(outputs.begin(), outputs.end(), expanded, [](Node x) { return x.id; });
          } else {
            *expanded = of(self).expand(graph, nodes).id;
          }
        });
      };
    }
    return result;
  }

 private:
  static T& of(void* self) { return static_cast<LayerAdapter*>(self)->layer_; }

  static void publish_all(const std::vector<LayerParameter>& weights,
                          Published<PbLayerParameter>& list) {
    for (const LayerParameter& weight : weights) {
      list.add({PB_LAYER_PARAMETER_SIZE, list.keep(weight.name),
                static_cast<int64_t>(weight.shape.size()), list.keep(weight.shape),
                weight.init.kind, weight.init.scale});
    }
  }

  const PbLayerPlan* publish(const LayerRequest& request, const LayerPlan& plan) {
    const uint64_t offers = PB_HAS(PbLayerRequest, &request, offers) ? request.offers : 0;
    if (!plan.products.empty() && (offers & PB_OFFERS_MATMUL) == 0) {
      throw Unsupported("it calls the back end's matmul, which needs a newer plugbench");
    }
    if (!plan.states.empty() && (offers & PB_OFFERS_STATE) == 0) {
      throw Unsupported("it keeps state, which needs a newer plugbench");
    }
    if (plan.later_output_shapes.size() + 1 != layer_outputs<T>) {
      throw Error("its plan has " + std::to_string(plan.later_output_shapes.size() + 1) +
                  " outputs, but its `layer_output_count` is " + std::to_string(layer_outputs<T>));
    }
    publish_all(plan.parameters, parameters_);
    publish_all(plan.states, states_);
    for (const Product& product : plan.products) {
      products_.add(product.raw());
    }
    for (const Shape& shape : plan.later_output_shapes) {
      PbTensor& output = later_outputs_.emplace_back();
      output.rank = static_cast<int32_t>(shape.size());
      output.shape = parameters_.keep(shape);
    }
    plan_ = {PB_LAYER_PLAN_SIZE,
             parameters_.keep(plan.implementation),
             static_cast<int64_t>(plan.output_shape.size()),
             parameters_.keep(plan.output_shape),
             parameters_.count(),
             parameters_.items(),
             plan.forward_macs,
             plan.workspace_bytes,
             plan.saved_bytes,
             later_outputs_.data(),
             states_.count(),
             states_.items(),
             products_.count(),
             products_.items()};
    return &plan_;
  }

  T layer_;
  Published<PbLayerParameter> parameters_;
  Published<PbLayerParameter> states_;
  Published<PbLayerProduct> products_;
  std::vector<PbTensor> later_outputs_;
  PbLayerPlan plan_{};
};

}  // namespace detail

template <class T>
detail::LayerResult<T> add_layer(Graph& graph, T layer, const std::vector<Node>& inputs,
                                 const std::string& name = "") {
  static const PbLayerInterface table = detail::LayerAdapter<T>::table();
  Node next = graph.layer(&table, new detail::LayerAdapter<T>(std::move(layer)), inputs, name);
  if constexpr (detail::layer_outputs<T> > 1) {
    detail::LayerResult<T> outputs;
    for (Node& output : outputs) {
      output.id = next.id++;
    }
    return outputs;
  } else {
    return next;
  }
}

}  // namespace pb

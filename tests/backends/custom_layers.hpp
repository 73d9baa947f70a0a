// Custom layers that call the back end's matmul, give several outputs or keep state. Each is sound
// unless its `fault` names a mistake.
#pragma once

#include <cmath>
#include <plugbench/layer.hpp>

namespace testing {

// y = x first^T second. It has no kernel of its own, so it runs on any device.
struct LowRank {
  static constexpr int64_t outputs = 5;
  std::string fault;

  [[nodiscard]] pb::LayerPlan plan(const pb::LayerRequest& request) const {
    const int64_t rows = request.inputs[0].shape[0];
    const int64_t width = request.inputs[0].shape[1];
    const uint64_t bytes = rows * width * pb::size_of(request.type);
    pb::LayerPlan plan{"low rank",
                       {rows, outputs},
                       {{"first", {width, width}, pb::uniform(0.5)},
                        {"second", {width, outputs}, pb::uniform(0.5)}},
                       width * (width + outputs),
                       fault == "product_overruns" ? bytes / 2 : bytes,
                       bytes};
    plan.products = {pb::Product(rows, width, width).transpose_b(),
                     pb::Product(rows, outputs, width),
                     pb::Product(rows, width, outputs).transpose_b(),
                     pb::Product(width, outputs, rows).transpose_a().fp32_result(),
                     pb::Product(width, width, rows).transpose_a().fp32_result(),
                     pb::Product(rows, width, width)};
    if (fault == "transposed") {
      plan.products[5].transpose_b();
    }
    return plan;
  }
  void forward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    const PbTensor hidden = like(*call.output, call.saved);
    const PbTensor unaligned = like(hidden, static_cast<char*>(call.saved) + 8);
    pb::matmul(call, fault == "no_such_product" ? 6 : 0, call.inputs[0], call.parameter_copies[0],
               fault == "unaligned" ? unaligned : hidden);
    pb::matmul(call, 1, hidden, (fault == "master" ? call.parameters : call.parameter_copies)[1],
               *call.output);
  }
  static void backward(const pb::Context& context, const pb::LayerCall& call) {
    const PbTensor hidden_gradient = like(*call.output, context.workspace);
    pb::matmul(call, 2, *call.output_gradient, call.parameter_copies[1], hidden_gradient);
    pb::matmul(call, 3, like(*call.output, call.saved), *call.output_gradient,
               call.parameter_gradients[1]);
    pb::matmul(call, 4, hidden_gradient, call.inputs[0], call.parameter_gradients[0]);
    pb::matmul(call, 5, hidden_gradient, call.parameter_copies[0], call.input_gradients[0]);
  }

 private:
  static PbTensor like(PbTensor tensor, void* data) {
    tensor.data = data;
    return tensor;
  }
};

// Each sample's q k^T.
struct Scores {
  static pb::LayerPlan plan(const pb::LayerRequest& request) {
    const pb::Shape q = pb::Tensor(request.inputs[0]).shape();
    const int64_t keys = request.inputs[1].shape[1];
    pb::LayerPlan plan{"scores", {q[0], q[1], keys}, {}, q[1] * keys * q[2]};
    plan.products = {pb::Product(q[1], keys, q[2]).batch(q[0]).transpose_b(),
                     pb::Product(q[1], q[2], keys).batch(q[0]),
                     pb::Product(keys, q[2], q[1]).batch(q[0]).transpose_a()};
    return plan;
  }
  static void forward(const pb::Context& /*context*/, const pb::LayerCall& call) {
    pb::matmul(call, 0, call.inputs[0], call.inputs[1], *call.output);
  }
  static void backward(const pb::Context& /*context*/, const pb::LayerCall& call) {
    pb::matmul(call, 1, *call.output_gradient, call.inputs[1], call.input_gradients[0]);
    pb::matmul(call, 2, *call.output_gradient, call.inputs[0], call.input_gradients[1]);
  }
  static pb::Node expand(pb::Graph& g, const std::vector<pb::Node>& inputs) {
    return g.matmul(inputs[0], g.transpose(inputs[1], {0, 2, 1}));
  }
};

// Gives x times the gain of its column, which is its second input, and each row's sum of squares.
struct Fork {
  static constexpr size_t layer_output_count = 2;
  std::string fault;

  static pb::LayerPlan plan(const pb::LayerRequest& request) {
    pb::LayerPlan plan{"fork", pb::Tensor(request.inputs[0]).shape()};
    plan.later_output_shapes = {{plan.output_shape[0], 1}};
    return plan;
  }
  void forward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    const pb::Tensor x(call.inputs[0]);
    const int64_t width = x.length(1);
    pb::dispatch<float, double>(x.type(), [&](auto zero) {
      using T = decltype(zero);
      T* sums = pb::Tensor(call.output[1]).data<T>();
      std::fill_n(sums, x.length(0) - (fault == "second_output_dirty" ? 1 : 0), 0);
      for (int64_t i = 0; i < x.count(); ++i) {
        const T value = x.data<T>()[i];
        pb::Tensor(call.output[0]).data<T>()[i] =
            value * pb::Tensor(call.inputs[1]).data<T>()[i % width];
        sums[i / width] += value * (fault == "second_output" ? std::abs(value) : value);
      }
    });
  }
  void backward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    const pb::Tensor x(call.inputs[0]);
    const int64_t width = x.length(1);
    pb::dispatch<float, double>(x.type(), [&](auto zero) {
      using T = decltype(zero);
      T* gain_gradient = pb::Tensor(call.input_gradients[1]).data<T>();
      std::fill_n(gain_gradient, width, 0);
      for (int64_t i = 0; i < x.count(); ++i) {
        const T first = pb::Tensor(call.output_gradient[0]).data<T>()[i];
        const T second = fault == "second_gradient"
                             ? 0
                             : pb::Tensor(call.output_gradient[1]).data<T>()[i / width];
        pb::Tensor(call.input_gradients[0]).data<T>()[i] =
            first * pb::Tensor(call.inputs[1]).data<T>()[i % width] + 2 * second * x.data<T>()[i];
        gain_gradient[i % width] += first * x.data<T>()[i];
      }
    });
  }
};

// y = gain * (x + memory), after which the memory is half of itself plus x, in either phase.
struct Echo {
  std::string fault;

  static pb::LayerPlan plan(const pb::LayerRequest& request) {
    const pb::Shape shape = pb::Tensor(request.inputs[0]).shape();
    pb::LayerPlan plan{"echo", shape, {{"gain", {1}, pb::constant(2)}}};
    plan.states = {{"memory", shape, pb::constant(0)}};
    return plan;
  }
  void forward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    const pb::Tensor x(call.inputs[0]);
    const float gain = *pb::Tensor(call.parameters[0]).data<float>();
    auto* memory = pb::Tensor(call.states[0]).data<float>();
    const bool timed = x.type() == pb::float32;
    pb::dispatch<float, double>(x.type(), [&](auto zero) {
      using T = decltype(zero);
      for (int64_t i = 0; i < x.count(); ++i) {
        const T before = timed && fault == "ignores_state" ? 0 : memory[i];
        pb::Tensor(*call.output).data<T>()[i] = gain * (x.data<T>()[i] + before);
        memory[i] = static_cast<float>(before / 2 + x.data<T>()[i]);
      }
    });
    if (fault == "state_overruns") {
      memory[x.count()] = 0;
    }
  }
  void backward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    const pb::Tensor y(*call.output);
    const float gain = *pb::Tensor(call.parameters[0]).data<float>();
    double sum = 0;
    pb::dispatch<float, double>(y.type(), [&](auto zero) {
      using T = decltype(zero);
      for (int64_t i = 0; i < y.count(); ++i) {
        const T dy = pb::Tensor(*call.output_gradient).data<T>()[i];
        pb::Tensor(call.input_gradients[0]).data<T>()[i] = gain * dy;
        sum += dy * y.data<T>()[i] / gain;
      }
    });
    *pb::Tensor(call.parameter_gradients[0]).data<float>() = static_cast<float>(sum);
    if (fault == "backward_writes_state") {
      *pb::Tensor(call.states[0]).data<float>() += 1;
    }
  }
};

// A network whose layers have no kernels but the back end's products.
template <class Dense = LowRank>
pb::Node with_products(pb::Graph& g, pb::Node x, const std::string& fault = "") {
  const pb::Node q = g.reshape(g.dense(x, 12), {-1, 3, 4});
  const pb::Node k = g.reshape(g.dense(x, 8), {-1, 2, 4});
  const pb::Node scores = g.tanh(g.flatten(pb::add_layer(g, Scores(), {q, k}, "scores")));
  return pb::add_layer(g, Dense{fault}, {scores}, "low");
}

}  // namespace testing

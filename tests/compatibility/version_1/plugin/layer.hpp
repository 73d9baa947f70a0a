// Two custom layers: one with a parameter, saved values and an expansion, and one that is a loss.
#pragma once

#include <plugbench/layer.hpp>

namespace frozen {

// A dense layer with no bias, which keeps its own copy of its input.
class Product {
 public:
  explicit Product(int64_t outputs) : outputs_(outputs) {}

  pb::LayerPlan plan(const pb::LayerRequest& request) {
    const pb::Tensor x(request.inputs[0]);
    rows_ = x.length(0);
    inputs_ = x.row_count();
    return {"frozen_product",
            {rows_, outputs_},
            {{"linear.weight", {outputs_, inputs_}, pb::truncated_normal(0.3)}},
            inputs_ * outputs_,
            0,
            static_cast<uint64_t>(x.count()) * sizeof(double)};
  }

  void forward(const pb::Context& /*context*/, const pb::LayerCall& call) {
    pb::dispatch<float, double>(call.output->type, [&](auto zero) {
      using Real = decltype(zero);
      auto* x = static_cast<double*>(call.saved);
      std::copy_n(pb::Tensor(call.inputs[0]).data<Real>(), rows_ * inputs_, x);
      const float* w = pb::Tensor(call.parameters[0]).data<float>();
      Real* y = pb::Tensor(*call.output).data<Real>();
      std::fill_n(y, rows_ * outputs_, zero);
      for_terms([&](int64_t in, int64_t weight, int64_t out) {
        y[out] += static_cast<Real>(w[weight] * x[in]);
      });
    });
  }

  void backward(const pb::Context& /*context*/, const pb::LayerCall& call) {
    pb::dispatch<float, double>(call.output_gradient->type, [&](auto zero) {
      using Real = decltype(zero);
      const auto* x = static_cast<const double*>(call.saved);
      const float* w = pb::Tensor(call.parameters[0]).data<float>();
      const Real* dy = pb::Tensor(*call.output_gradient).data<Real>();
      Real* dx = pb::Tensor(call.input_gradients[0]).data<Real>();
      auto* dw = pb::Tensor(call.parameter_gradients[0]).data<float>();
      std::fill_n(dx, rows_ * inputs_, zero);
      std::fill_n(dw, outputs_ * inputs_, 0.0F);
      for_terms([&](int64_t in, int64_t weight, int64_t out) {
        dx[in] += w[weight] * dy[out];
        dw[weight] += static_cast<float>(x[in] * dy[out]);
      });
    });
  }

  pb::Node expand(pb::Graph& g, const std::vector<pb::Node>& inputs) {
    return g.dense(inputs[0], outputs_,
                   pb::Spec("linear").no_bias().weights(pb::truncated_normal(0.3)));
  }

 private:
  template <class Body>
  void for_terms(const Body& body) const {
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t weight = 0; weight < outputs_ * inputs_; ++weight) {
        body(row * inputs_ + weight % inputs_, weight, row * outputs_ + weight / inputs_);
      }
    }
  }

  int64_t outputs_;
  int64_t rows_ = 0;
  int64_t inputs_ = 0;
};

// The mean of the squared differences.
class SquaredError {
 public:
  static constexpr uint64_t flags = PB_LAYER_ENDS_IN_LOSS;

  pb::LayerPlan plan(const pb::LayerRequest& request) {
    return {"frozen_squared_error", pb::Tensor(request.inputs[0]).shape()};
  }

  void forward(const pb::Context& context, const pb::LayerCall& call) {
    pb::dispatch<float, double>(call.output->type, [&](auto zero) {
      using Real = decltype(zero);
      const pb::Tensor x(call.inputs[0]);
      pb::parallel_for(context, x.count(), [&](int64_t i, int32_t /*thread*/) {
        pb::Tensor(*call.output).data<Real>()[i] = x.data<Real>()[i];
      });
    });
  }

  void backward(const pb::Context& context, const pb::LayerCall& call) {
    pb::dispatch<float, double>(call.inputs[0].type, [&](auto zero) {
      using Real = decltype(zero);
      const pb::Tensor x(call.inputs[0]);
      const double share = call.loss_weight / static_cast<double>(x.count());
      for (int64_t i = 0; i < x.count(); ++i) {
        const double error = x.data<Real>()[i] - pb::Tensor(call.inputs[1]).data<Real>()[i];
        *call.loss += share * error * error;
        pb::Tensor(call.input_gradients[0]).data<Real>()[i] =
            static_cast<Real>(2 * share * error * context.state->loss_scale);
      }
    });
  }

  pb::Node expand(pb::Graph& g, const std::vector<pb::Node>& inputs) {
    return g.l2_loss(inputs[0], inputs[1]);
  }
};

}  // namespace frozen

// What the kernels of both devices compute. For each row x, with the trained gains g:
//
//   r = 1 / sqrt(mean(x²) + epsilon)     y  = x r g
//   dg = the sum over rows of dy x r     dx = r (dy g - x r² mean(dy g x))
#pragma once

#include <plugbench/launch.hpp>
#include <plugbench/layer.hpp>

namespace rms_norm {

// A call's addresses, by value, so that they can be a kernel's argument. T is the stored type.
template <class T>
struct Operands {
  using Real = pb::Arithmetic<T>;

  Operands(const pb::LayerCall& call, bool backward)
      : rows(pb::Tensor(call.inputs[0]).length(0)),
        width(pb::Tensor(call.inputs[0]).row_count()),
        x(pb::Tensor(call.inputs[0]).data<T>()),
        gain(pb::Tensor(call.parameters[0]).data<float>()),
        y(pb::Tensor(*call.output).data<T>()),
        r(static_cast<Real*>(call.saved)) {
    if (backward) {
      dy = pb::Tensor(*call.output_gradient).data<T>();
      gain_gradient = pb::Tensor(call.parameter_gradients[0]).data<float>();
      if (const pb::Tensor gradient(call.input_gradients[0]); gradient.present()) {
        dx = gradient.data<T>();
      }
    }
  }

  int64_t rows;
  int64_t width;
  const T* x;
  const float* gain;
  T* y;
  Real* r;  // one for each row, kept from forward to backward
  const T* dy = nullptr;
  float* gain_gradient = nullptr;
  T* dx = nullptr;  // null when the input needs no gradient
};

// One column's dg, summed in a fixed order, on either device.
template <class T>
PB_HOST_DEVICE void sum_column(const Operands<T>& at, int64_t column) {
  using Real = pb::Arithmetic<T>;
  Real total = 0;
  for (int64_t row = 0; row < at.rows; ++row) {
    const int64_t i = row * at.width + column;
    total += Real(at.dy[i]) * Real(at.x[i]) * at.r[row];
  }
  at.gain_gradient[column] = static_cast<float>(total);
}

void forward_on_cpu(const pb::Context& context, const pb::LayerCall& call, double epsilon);
void backward_on_cpu(const pb::Context& context, const pb::LayerCall& call);
void forward_on_gpu(const pb::Context& context, const pb::LayerCall& call, double epsilon);
void backward_on_gpu(const pb::Context& context, const pb::LayerCall& call);

}  // namespace rms_norm

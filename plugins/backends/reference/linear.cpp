// Convolutions, and dense layers as convolutions with no spatial axes.
#include "plugins/backends/reference/kernels.hpp"
#include "plugins/backends/reference/taps.hpp"

namespace reference {
namespace {

// Calls body(x index, w index, y index) for each product in y = w * x.
template <class Body>
void for_each_product(const engine::Window& window, const engine::Tensor& x,
                      const engine::Tensor& y, const Body& body) {
  const engine::Extent in = x.extent();
  const engine::Extent out = y.extent();
  const int64_t volume = pb::element_count(window.size);
  const std::vector<Tap> taps = list_taps(window, x.shape, y.shape);
  for (int64_t sample = 0; sample < in.batch; ++sample) {
    for (int64_t k = 0; k < out.channels; ++k) {
      for (int64_t c = 0; c < in.channels; ++c) {
        for (const Tap& tap : taps) {
          body((sample * in.channels + c) * in.positions + tap.input,
               (k * in.channels + c) * volume + tap.tap,
               (sample * out.channels + k) * out.positions + tap.output);
        }
      }
    }
  }
}

}  // namespace

void run(const Frame& frame, const engine::ConvForward& op) {
  const Values x = load(frame, op.x);
  const Values w = load(frame, op.w);
  const Values bias = load(frame, op.bias);
  const engine::Extent extent = op.y.extent();
  Values y = zeros_like(op.y);
  for (int64_t i = 0; op.bias && i < extent.count(); ++i) {
    y[i] = bias[channel_of(extent, i)];
  }
  for_each_product(op.window, op.x, op.y,
                   [&](int64_t in, int64_t tap, int64_t out) { y[out] += x[in] * w[tap]; });
  store(frame, op.y, activated(op.activation, y));
}

void run(const Frame& frame, const engine::ConvBackwardData& op) {
  const Values dy = load(frame, op.dy);
  const Values w = load(frame, op.w);
  Values dx = zeros_like(op.dx);
  for_each_product(op.window, op.dx, op.dy,
                   [&](int64_t in, int64_t tap, int64_t out) { dx[in] += dy[out] * w[tap]; });
  store(frame, op.dx, dx);
}

void run(const Frame& frame, const engine::ConvBackwardWeights& op) {
  const Values x = load(frame, op.x);
  const Values dy = load(frame, op.dy);
  Values dw = zeros_like(op.dw);
  for_each_product(op.window, op.x, op.dy,
                   [&](int64_t in, int64_t tap, int64_t out) { dw[tap] += dy[out] * x[in]; });
  store(frame, op.dw, dw);
}

void run(const Frame& frame, const engine::DenseForward& op) {
  run(frame, engine::ConvForward{{}, op.activation, op.x, op.w, op.bias, op.y});
}

void run(const Frame& frame, const engine::DenseBackwardData& op) {
  run(frame, engine::ConvBackwardData{{}, op.dy, op.w, op.dx});
}

void run(const Frame& frame, const engine::DenseBackwardWeights& op) {
  run(frame, engine::ConvBackwardWeights{{}, op.x, op.dy, op.dw});
}

}  // namespace reference

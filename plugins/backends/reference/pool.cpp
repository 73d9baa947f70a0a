#include <cmath>

#include "plugins/backends/reference/kernels.hpp"
#include "plugins/backends/reference/taps.hpp"

namespace reference {
namespace {

// Calls body(x index, y index, tap) for each element of each window.
template <class Body>
void for_each_tap(const engine::Window& window, const engine::Tensor& x, const engine::Tensor& y,
                  const Body& body) {
  const engine::Extent in = x.extent();
  const engine::Extent out = y.extent();
  const std::vector<Tap> taps = list_taps(window, x.shape, y.shape);
  for (int64_t plane = 0; plane < in.batch * in.channels; ++plane) {
    for (const Tap& tap : taps) {
      body(plane * in.positions + tap.input, plane * out.positions + tap.output, tap);
    }
  }
}

// For each output position: the taps that lie in the input or its padding.
Values divisors(engine::Window window, const engine::Tensor& x, const engine::Tensor& y) {
  pb::Shape padded = x.shape;
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    padded[axis + 2] += std::exchange(window.before[axis], 0) + window.after[axis];
  }
  Values counts(static_cast<size_t>(y.extent().positions));
  for (const Tap& tap : list_taps(window, padded, y.shape)) {
    ++counts[tap.output];
  }
  return counts;
}

}  // namespace

void run(const Frame& frame, const engine::MaxPoolForward& op) {
  const Values x = load(frame, op.x);
  Values y = zeros_like(op.y);
  Values winners(y.size(), -1);
  for_each_tap(op.window, op.x, op.y, [&](int64_t in, int64_t out, const Tap& tap) {
    if (winners[out] < 0 || x[in] > y[out] || std::isnan(x[in])) {
      y[out] = x[in];
      winners[out] = static_cast<double>(tap.tap);
    }
  });
  store(frame, op.y, y);
  store(frame, op.winners, winners);
}

void run(const Frame& frame, const engine::MaxPoolBackward& op) {
  const Values dy = load(frame, op.dy);
  const Values winners = load(frame, op.winners);
  Values dx = zeros_like(op.dx);
  for_each_tap(op.window, op.dx, op.dy, [&](int64_t in, int64_t out, const Tap& tap) {
    dx[in] += winners[out] == static_cast<double>(tap.tap) ? dy[out] : 0;
  });
  store(frame, op.dx, dx);
}

void run(const Frame& frame, const engine::AveragePoolForward& op) {
  const Values x = load(frame, op.x);
  const Values counts = divisors(op.window, op.x, op.y);
  Values y = zeros_like(op.y);
  for_each_tap(op.window, op.x, op.y, [&](int64_t in, int64_t out, const Tap& tap) {
    y[out] += x[in] / counts[tap.output];
  });
  store(frame, op.y, y);
}

void run(const Frame& frame, const engine::AveragePoolBackward& op) {
  const Values dy = load(frame, op.dy);
  const Values counts = divisors(op.window, op.dx, op.dy);
  Values dx = zeros_like(op.dx);
  for_each_tap(op.window, op.dx, op.dy, [&](int64_t in, int64_t out, const Tap& tap) {
    dx[in] += dy[out] / counts[tap.output];
  });
  store(frame, op.dx, dx);
}

}  // namespace reference

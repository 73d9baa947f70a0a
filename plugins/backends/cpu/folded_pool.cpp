// A FoldedPool as a pass of its own, beside a convolution that cannot do it on the way. A task is
// one row of the convolution's result, or of the pool's.
#include "plugins/backends/cpu/winograd/operands.hpp"

namespace cpu {
namespace {

using winograd::Pixel;
using winograd::Volume;

template <class Body>
void for_each_pixel(const Frame& frame, const Tensor& tensor, const Body& body) {
  const Volume volume = winograd::volume_of(tensor.shape);
  const int64_t rows = tensor.shape[0] * volume.planes * volume.height;
  pb::parallel_for(frame.context, rows, [&](int64_t task, int32_t /*thread*/) {
    const int64_t plane = task / volume.height;
    Pixel at{plane / volume.planes, plane % volume.planes, task % volume.height, 0};
    pb::vectorized([&] {
      for (; at.column < volume.width; ++at.column) {
        body(at, volume.offset(at));
      }
    });
  });
}

void take_larger(const float* values, int64_t count, uint8_t place, float* __restrict best,
                 uint8_t* __restrict winners) {
  for (int64_t i = 0; i < count; ++i) {
    const bool wins = place == 0 || values[i] > best[i] || std::isnan(values[i]);
    best[i] = wins ? values[i] : best[i];
    if (winners != nullptr) {
      winners[i] = wins ? place : winners[i];
    }
  }
}

}  // namespace

Kernel pool_forward(const engine::FoldedPool& pool, const Tensor& x, const Tensor& y) {
  return {
      "max pool", [=, input = winograd::volume_of(x.shape)](const Frame& frame) {
        auto* winners = frame.at<uint8_t>(pool.winners);
        for_each_pixel(frame, y, [&](const Pixel& at, int64_t offset) {
          for (int64_t place = 0; place < 4 * pool.planes; ++place) {
            const Pixel from{at.sample, at.plane * pool.planes + place / 4,
                             at.row * 2 + place / 2 % 2, at.column * 2 + place % 2};
            if (from.plane < input.planes && from.row < input.height && from.column < input.width) {
              take_larger(frame.at<float>(x) + input.offset(from), input.channels,
                          static_cast<uint8_t>(place), frame.at<float>(y) + offset,
                          winners != nullptr ? winners + offset : nullptr);
            }
          }
        });
      }};
}

Kernel pool_backward(const engine::FoldedPool& pool, const Tensor& dy, const Tensor& dx) {
  return {"max pool gradient", [=, pooled = winograd::volume_of(dy.shape)](const Frame& frame) {
            for_each_pixel(frame, dx, [&](const Pixel& at, int64_t offset) {
              float* __restrict to = frame.at<float>(dx) + offset;
              const Pixel window{at.sample, at.plane / pool.planes, at.row / 2, at.column / 2};
              if (window.plane >= pooled.planes || window.row >= pooled.height ||
                  window.column >= pooled.width) {
                std::fill_n(to, pooled.channels, 0.0F);
                return;
              }
              const auto place =
                  static_cast<uint8_t>(at.plane % pool.planes * 4 + at.row % 2 * 2 + at.column % 2);
              const float* from = frame.at<float>(dy) + pooled.offset(window);
              const uint8_t* winners = frame.at<uint8_t>(pool.winners) + pooled.offset(window);
              for (int64_t i = 0; i < pooled.channels; ++i) {
                const float value = from[i];
                to[i] = winners[i] == place ? value : 0;
              }
            });
          }};
}

}  // namespace cpu

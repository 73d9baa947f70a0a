// Kernels that move values: conversions, and the copies of concat.
#include <algorithm>
#include <cstring>

#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {
namespace {

// A change of layout transposes each sample, in bands of source columns that stay in cache.
constexpr int64_t band = 64;

template <class From, class To>
void convert(const Frame& frame, const engine::Convert& op) {
  const From* x = frame.at<From>(op.x);
  To* y = frame.at<To>(op.y);
  const auto cast = [scale = static_cast<float>(op.scale)](From value) {
    return To(static_cast<float>(value) * scale);
  };
  if (op.x.is_in(op.y.layout)) {
    pb::parallel_ranges(frame.context, op.x.count(), grain, [&](int64_t begin, int64_t end) {
      std::transform(x + begin, x + end, y + begin, cast);
    });
    return;
  }
  const engine::Extent extent = op.x.extent();
  const int64_t rows = extent.channels_last ? extent.positions : extent.channels;
  const int64_t columns = extent.channels_last ? extent.channels : extent.positions;
  const int64_t bands = (columns + band - 1) / band;
  pb::parallel_for(frame.context, extent.batch * bands, [&](int64_t task, int32_t /*thread*/) {
    const int64_t base = task / bands * rows * columns;
    const int64_t first = task % bands * band;
    const int64_t end = std::min(first + band, columns);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = first; column < end; ++column) {
        y[base + column * rows + row] = cast(x[base + row * columns + column]);
      }
    }
  });
}

}  // namespace

Kernel make_kernel(const engine::Convert& op) {
  Kernel kernel{"convert"};
  pb::dispatch<uint8_t, int32_t, int64_t, pb::Bfloat16, pb::Float16, float, double>(
      op.x.type, [&]<class From>(From) {
        with_compute_type(op.y.type, [&]<class To>(To) {
          kernel.run = [op](const Frame& frame) { convert<From, To>(frame, op); };
        });
      });
  return kernel;
}

Kernel make_kernel(const engine::CopyChannels& op) {
  const engine::Extent extent = op.x.extent();
  const bool last = op.x.layout == engine::Layout::channels_last;
  const int64_t rows = extent.batch * (last ? extent.positions : 1);
  const int64_t channel_bytes = pb::size_of(op.x.type) * (last ? 1 : extent.positions);
  return {"copy channels", [=](const Frame& frame) {
            const int64_t bytes = op.count * channel_bytes;
            pb::parallel_ranges(
                frame.context, rows, 4 * grain / bytes + 1, [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin; row < end; ++row) {
                    std::memcpy(
                        frame.at<char>(op.y) + (row * op.y.shape[1] + op.y_first) * channel_bytes,
                        frame.at<char>(op.x) + (row * op.x.shape[1] + op.x_first) * channel_bytes,
                        static_cast<size_t>(bytes));
                  }
                });
          }};
}

}  // namespace cpu

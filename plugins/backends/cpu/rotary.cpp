// Rotary positions, in one pass that follows the result's order in memory.
#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {
namespace {

// y may be x.
template <bool Interleaved, class T>
void turn_pairs(const T* x, const float* cosines, const float* sines, float sign, int64_t pairs,
                T* y) {
  const int64_t partner = Interleaved ? 1 : pairs;
#pragma omp simd
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const int64_t at = Interleaved ? 2 * pair : pair;
    const auto a = static_cast<float>(x[at]);
    const auto b = static_cast<float>(x[at + partner]);
    const float sine = sign * sines[pair];
    y[at] = T(a * cosines[pair] - b * sine);
    y[at + partner] = T(b * cosines[pair] + a * sine);
  }
}

// The rows as three loops: the batch, and then the heads and the tokens in either order.
struct RotaryRows {
  explicit RotaryRows(const engine::Rotary& op) : pairs(op.x.shape[3] / 2) {
    const pb::Shape of_x = op.x.strides();
    const pb::Shape of_y = op.y.strides();
    const pb::Shape of_table{op.cosines.shape[0] > 1 ? op.x.shape[2] * pairs : 0, 0, pairs};
    const size_t inner = of_y[1] < of_y[2] ? 1 : 2;
    const auto along = [&](size_t axis) {
      return Loop{op.x.shape[axis], of_x[axis], of_y[axis], of_table[axis]};
    };
    loops = {along(0), along(3 - inner), along(inner)};
  }

  struct Loop {
    int64_t length, x_stride, y_stride, table_stride;
  };
  int64_t pairs;
  std::array<Loop, 3> loops{};
};

template <bool Interleaved, class T>
void turn_rows(const engine::Rotary& op, const RotaryRows& rows, const Frame& frame, int64_t begin,
               int64_t end) {
  const T* x = frame.at<T>(op.x);
  T* y = frame.at<T>(op.y);
  const float* cosines = frame.at<float>(op.cosines);
  const float* sines = frame.at<float>(op.sines);
  const float sign = op.inverse ? -1 : 1;
  pb::vectorized([=] {
    const auto [batch, outer, inner] = rows.loops;
    for (int64_t row = begin; row < end;) {
      const int64_t sample = row / inner.length / outer.length;
      const int64_t i = row / inner.length % outer.length;
      for (int64_t j = row % inner.length; j < inner.length && row < end; ++j, ++row) {
        const int64_t angles =
            sample * batch.table_stride + i * outer.table_stride + j * inner.table_stride;
        turn_pairs<Interleaved>(
            x + sample * batch.x_stride + i * outer.x_stride + j * inner.x_stride, cosines + angles,
            sines + angles, sign, rows.pairs,
            y + sample * batch.y_stride + i * outer.y_stride + j * inner.y_stride);
      }
    }
  });
}

}  // namespace

Kernel make_kernel(const engine::Rotary& op) {
  Kernel kernel{"rotary"};
  with_compute_type(op.x.type, [&]<class T>(T) {
    kernel.run = [op, rows = RotaryRows(op),
                  turn = op.interleaved ? turn_rows<true, T>
                                        : turn_rows<false, T>](const Frame& frame) {
      const int64_t width = op.x.shape[3];
      pb::parallel_ranges(frame.context, op.x.count() / width, divide_up(grain, width),
                          [&](int64_t begin, int64_t end) { turn(op, rows, frame, begin, end); });
    };
  });
  return kernel;
}

}  // namespace cpu

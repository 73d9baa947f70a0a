// Resampling. A task takes whole rows of the result. A long row is summed in blocks that stay in
// the first-level cache, a tap at a time, and a short one an element at a time.
#include "plugins/backends/ops/resample.hpp"

#include <algorithm>

#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {
namespace {

template <class T>
struct RowTaps {
  static constexpr int64_t block = 256;
  static constexpr int64_t least_vector = 4;

  const T* x;
  const int64_t* indices;
  const float* weights;
  int64_t taps;
  int64_t inner;

  void write_short(T* y) const {
    for (int64_t i = 0; i < inner; ++i) {
      float sum = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const auto value = static_cast<float>(x[indices[tap] * inner + i]);
        sum += weights[tap] != 0 ? weights[tap] * value : 0;
      }
      y[i] = T(sum);
    }
  }

  // Linear interpolation needs no sums in memory.
  void write_pair(T* y) const {
    const T* first = x + indices[0] * inner;
    const T* second = x + indices[1] * inner;
    const float first_weight = weights[0];
    const float second_weight = weights[1];
    for (int64_t i = 0; i < inner; ++i) {
      y[i] = T(first_weight * static_cast<float>(first[i]) +
               second_weight * static_cast<float>(second[i]));
    }
  }

  void write_blocks(T* y) const {
    for (int64_t start = 0; start < inner; start += block) {
      const int64_t count = std::min(block, inner - start);
      float sums[block];
      std::fill_n(sums, count, 0.0F);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const T* values = x + indices[tap] * inner + start;
        const float weight = weights[tap];
        for (int64_t i = 0, end = weight != 0 ? count : 0; i < end; ++i) {
          sums[i] += weight * static_cast<float>(values[i]);
        }
      }
      std::transform(sums, sums + count, y + start, [](float sum) { return T(sum); });
    }
  }

  void write(T* y) const {
    if (inner < least_vector) {
      write_short(y);
    } else if (taps == 2 && weights[0] != 0 && weights[1] != 0) {
      write_pair(y);
    } else {
      write_blocks(y);
    }
  }
};

template <class T>
void resample_rows(const Frame& frame, const engine::Resample& op, int64_t begin, int64_t end) {
  const int64_t length = op.y.shape[1];
  const int64_t inner = op.y.shape[2];
  const int64_t taps = op.indices.shape[1];
  const int64_t slab = op.x.shape[1] * inner;
  const auto* indices = frame.at<int64_t>(op.indices);
  const auto* weights = frame.at<float>(op.weights);
  const T* x = frame.at<T>(op.x) + begin / length * slab;
  T* y = frame.at<T>(op.y);
  pb::vectorized([&] {
    for (int64_t row = begin, place = begin % length; row < end; ++row) {
      RowTaps<T>{x, indices + place * taps, weights + place * taps, taps, inner}.write(y +
                                                                                       row * inner);
      if (++place == length) {
        place = 0;
        x += slab;
      }
    }
  });
}

}  // namespace

Kernel make_kernel(const engine::Resample& op) {
  Kernel kernel{"resample"};
  with_compute_type(op.y.type, [&]<class T>(T) {
    kernel.run = [op](const Frame& frame) {
      pb::parallel_ranges(
          frame.context, op.y.shape[0] * op.y.shape[1], grain / op.y.shape[2] + 1,
          [&](int64_t begin, int64_t end) { resample_rows<T>(frame, op, begin, end); });
    };
  });
  return kernel;
}

}  // namespace cpu

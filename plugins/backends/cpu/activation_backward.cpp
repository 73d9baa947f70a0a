// An activation's gradient and its layer's bias gradient, in one pass.
//
// The tensor is a matrix whose rows are contiguous: pixels by channels in channels-last order,
// planes by positions in planar order. Tasks write partial sums for each channel, which are added
// in a fixed order. The tasks depend on the shape alone, so any thread count gives the same bits.
#include <algorithm>

#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {
namespace {

constexpr int64_t most_tasks = 256;
constexpr int64_t least_rows = 16;

struct Tiling {
  engine::Extent extent;
  int64_t rows;
  int64_t width;
  int64_t task_rows;
  int64_t partial_sums;  // for each channel
};

Tiling tiling_of(const engine::Extent& extent) {
  if (!extent.channels_last) {
    return {extent, extent.batch * extent.channels, extent.positions, grain / extent.positions + 1,
            extent.batch};
  }
  const int64_t rows = extent.batch * extent.positions;
  const int64_t task_rows = std::max({least_rows, grain / extent.channels, rows / most_tasks});
  return {extent, rows, extent.channels, task_rows, (rows + task_rows - 1) / task_rows};
}

template <class T, engine::Function Kind>
struct Gradient {
  const T* y;
  const T* dy;
  T* dx;
  float parameter;

  float operator()(int64_t i) const {
    auto value = static_cast<float>(dy[i]);
    if constexpr (Kind != engine::Function::none) {
      value *= engine::slope_at_output(Kind, parameter, static_cast<float>(y[i]));
      dx[i] = T(value);
    }
    return value;
  }
};

template <class Element>
void run_rows(Element gradient, const Tiling& tiling, int64_t begin, int64_t end, float* partials) {
  const int64_t width = tiling.width;
  if (tiling.extent.channels_last) {
    float* sums = partials + begin / tiling.task_rows * width;
    std::fill_n(sums, width, 0.0F);
    for (int64_t row = begin; row < end; ++row) {
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) {
        sums[i] += gradient(row * width + i);
      }
    }
    return;
  }
  for (int64_t row = begin; row < end; ++row) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < width; ++i) {
      sum += gradient(row * width + i);
    }
    partials[row] = sum;
  }
}

void add_partials(const Frame& frame, const Tiling& tiling, float* dbias) {
  const int64_t channels = tiling.extent.channels;
  const float* partials = frame.workspace<float>();
  pb::parallel_ranges(
      frame.context, channels, grain / tiling.partial_sums + 1, [&](int64_t begin, int64_t end) {
        std::copy(partials + begin, partials + end, dbias + begin);
        for (int64_t i = 1; i < tiling.partial_sums; ++i) {
          std::transform(dbias + begin, dbias + end, partials + i * channels + begin, dbias + begin,
                         std::plus<>());
        }
      });
}

}  // namespace

Kernel make_kernel(const engine::ActivationBackward& op) {
  const Tiling tiling = tiling_of(op.dy.extent());
  Kernel kernel{op.name()};
  kernel.workspace_bytes = tiling.partial_sums * tiling.extent.channels * sizeof(float);
  with_compute_type(op.dy.type, [&]<class T>(T) {
    engine::with_constant(op.activation.kind, [&](auto kind) {
      using Element = Gradient<T, decltype(kind)::value>;
      kernel.run = [op, tiling](const Frame& frame) {
        const Element gradient{frame.at<T>(op.y), frame.at<T>(op.dy), frame.at<T>(op.dx),
                               static_cast<float>(op.activation.parameter)};
        float* partials = frame.workspace<float>();
        pb::parallel_ranges(
            frame.context, tiling.rows, tiling.task_rows, [&](int64_t begin, int64_t end) {
              pb::vectorized([&] { run_rows(gradient, tiling, begin, end, partials); });
            });
        if (op.dbias) {
          add_partials(frame, tiling, frame.at<float>(op.dbias));
        }
      };
    });
  });
  return kernel;
}

}  // namespace cpu

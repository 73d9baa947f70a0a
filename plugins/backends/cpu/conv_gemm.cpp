// A convolution's weight gradient as matrix products, in channels-last order:
//
//   dw[output, tap, channel] = sum over pixels of dy[pixel, output] * patch[pixel, tap, channel]
//
// A task takes a share of the pixels and a share of the taps. It gathers the patches of a block of
// pixels into a matrix that stays in cache, and adds one serial GEMM to its pixel share's sum.
// The sums are added last, in a fixed order.
#include <algorithm>

#include "plugins/backends/cpu/gemm.hpp"
#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {
namespace {

// The depth of each GEMM. Any less, and reading and writing the sums would show.
constexpr int64_t block_pixels = 384;
// Beyond this many values in all the sums, threads share out the taps and not the pixels.
constexpr int64_t most_sum_values = int64_t{1} << 24;

struct Tiling {
  engine::Geometry geometry;
  int64_t channels;
  int64_t outputs;
  int64_t pixels;  // of dy, over the whole batch
  int64_t taps;
  int64_t pixel_shares;
  int64_t tap_shares;

  [[nodiscard]] int64_t weights() const { return outputs * taps * channels; }
  [[nodiscard]] int64_t patch_values() const {
    return block_pixels * ((taps + tap_shares - 1) / tap_shares) * channels;
  }
};

// Writes the taps [first_tap, end_tap) of one pixel's patch, with zeros for the padding.
void gather(const Tiling& tiling, const float* x, int64_t pixel, int64_t first_tap, int64_t end_tap,
            float* patch) {
  const auto& [depth, height, width] = tiling.geometry;
  const int64_t left = width.start(pixel % width.output);
  const int64_t line = pixel / width.output;
  const int64_t top = height.start(line % height.output);
  const int64_t front = depth.start(line / height.output % depth.output);
  const int64_t sample = line / height.output / depth.output;
  // The taps along the width are one run of memory.
  for (int64_t run = first_tap / width.size; run * width.size < end_tap; ++run) {
    const int64_t begin = left + std::max<int64_t>(first_tap - run * width.size, 0);
    const int64_t end = left + std::min(end_tap - run * width.size, width.size);
    const int64_t row = top + run % height.size;
    const int64_t slice = front + run / height.size;
    const int64_t first = std::max<int64_t>(begin, 0);
    const int64_t last = std::min(end, width.input);
    const bool inside =
        row >= 0 && row < height.input && slice >= 0 && slice < depth.input && first < last;
    if (!inside || first != begin || last != end) {
      std::fill_n(patch, (end - begin) * tiling.channels, 0.0F);
    }
    if (inside) {
      const int64_t at =
          ((sample * depth.input + slice) * height.input + row) * width.input + first;
      std::copy_n(x + at * tiling.channels, (last - first) * tiling.channels,
                  patch + (first - begin) * tiling.channels);
    }
    patch += (end - begin) * tiling.channels;
  }
}

void run(const Frame& frame, const engine::ConvBackwardWeights& op, const Tiling& tiling) {
  float* dw = frame.at<float>(op.dw);
  // The first share of pixels sums straight into dw.
  float* other_sums = frame.workspace<float>();
  float* all_patches = other_sums + (tiling.pixel_shares - 1) * tiling.weights();
  const int64_t tasks = tiling.pixel_shares * tiling.tap_shares;
  pb::parallel_for(frame.context, tasks, [&](int64_t task, int32_t thread) {
    const int64_t share = task / tiling.tap_shares;
    const int64_t first_tap = task % tiling.tap_shares * tiling.taps / tiling.tap_shares;
    const int64_t end_tap = (task % tiling.tap_shares + 1) * tiling.taps / tiling.tap_shares;
    const int64_t columns = (end_tap - first_tap) * tiling.channels;
    const int64_t begin = share * tiling.pixels / tiling.pixel_shares;
    const int64_t end = (share + 1) * tiling.pixels / tiling.pixel_shares;
    float* patches = all_patches + thread * tiling.patch_values();
    float* sum = share == 0 ? dw : other_sums + (share - 1) * tiling.weights();
    for (int64_t first = begin; first < end; first += block_pixels) {
      const int64_t count = std::min(block_pixels, end - first);
      for (int64_t i = 0; i < count; ++i) {
        gather(tiling, frame.at<float>(op.x), first + i, first_tap, end_tap, patches + i * columns);
      }
      gemm(tiling.outputs, columns, count,
           {frame.at<float>(op.dy) + first * tiling.outputs, tiling.outputs, true},
           {patches, columns}, sum + first_tap * tiling.channels, tiling.taps * tiling.channels,
           first != begin);
    }
  });
  pb::parallel_ranges(frame.context, tiling.weights(), grain, [&](int64_t begin, int64_t end) {
    for (int64_t share = 1; share < tiling.pixel_shares; ++share) {
      const float* sum = other_sums + (share - 1) * tiling.weights();
      std::transform(dw + begin, dw + end, sum + begin, dw + begin, std::plus<>());
    }
  });
}

}  // namespace

Kernel gemm_weight_gradient(const engine::ConvBackwardWeights& op, int32_t threads) {
  Tiling tiling{engine::geometry_of(op.window, op.x.shape, op.dy.shape), op.x.shape[1],
                op.dy.shape[1], op.dy.count() / op.dy.shape[1], pb::element_count(op.window.size)};
  tiling.pixel_shares = std::clamp<int64_t>(
      std::min(tiling.pixels / block_pixels, most_sum_values / tiling.weights()), 1, threads);
  tiling.tap_shares = std::min(threads / tiling.pixel_shares, tiling.taps);
  const int64_t values =
      (tiling.pixel_shares - 1) * tiling.weights() + threads * tiling.patch_values();
  return {"patches + oneDNN sgemm", [=](const Frame& frame) { run(frame, op, tiling); },
          static_cast<uint64_t>(values) * sizeof(float)};
}

}  // namespace cpu

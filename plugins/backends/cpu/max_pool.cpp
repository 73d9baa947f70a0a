// Max pooling. A task takes whole rows of the tensor that is written, a place at a time, with the
// run of values that is contiguous there: all channels, or in the planar layout one. The gradient
// asks each window that holds a place whether that place won, so no two tasks write the same value.
#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {
namespace {

constexpr int64_t most_channels = 64;
constexpr int64_t fewest_channels = 32;

// A plane is a sample in channels-last order, and else one channel of a sample.
struct Row {
  int64_t plane;
  int64_t depth;
  int64_t height;
};

// `Winner` is the type of the winners, and `Scalar` says that a run is one value.
template <class T, class Winner, bool Scalar>
struct Pooling {
  engine::Geometry geometry;
  int64_t channels;
  const T* source;
  T* target;
  Winner* winners;

  [[nodiscard]] int64_t run() const { return Scalar ? 1 : channels; }

  void forward(const Row& row) const {
    const auto [depth, height, width] = geometry;
    int64_t at = ((row.plane * depth.output + row.depth) * height.output + row.height) *
                 width.output * run();
    for (int64_t column = 0; column < width.output; ++column) {
      for (int64_t lane = 0, count = 0; lane < run(); lane += count, at += count) {
        count = std::min(most_channels, run() - lane);
        float best[most_channels];
        int32_t places[most_channels];
        bool is_first = true;
        for (int64_t d = depth.first(row.depth); d < depth.end(row.depth); ++d) {
          for (int64_t h = height.first(row.height); h < height.end(row.height); ++h) {
            const int64_t line = ((row.plane * depth.input + d) * height.input + h) * width.input;
            const int64_t tap =
                ((d - depth.start(row.depth)) * height.size + h - height.start(row.height)) *
                    width.size -
                width.start(column);
            for (int64_t w = width.first(column); w < width.end(column); ++w, is_first = false) {
              take_larger(source + (line + w) * run() + lane, count, static_cast<int32_t>(tap + w),
                          is_first, best, places);
            }
          }
        }
        std::transform(best, best + count, target + at, [](float value) { return T(value); });
        if (winners != nullptr) {
          std::copy_n(places, count, winners + at);
        }
      }
    }
  }

  // For inference, in runs of at least `Count`, whose best values then stay in registers. The last
  // part of a run overlaps the one before.
  template <int64_t Count>
  void forward_without_winners(const Row& row) const {
    const auto [depth, height, width] = geometry;
    T* to = target + ((row.plane * depth.output + row.depth) * height.output + row.height) *
                         width.output * run();
    for (int64_t column = 0; column < width.output; ++column, to += run()) {
      for (int64_t next = 0; next < run(); next += Count) {
        const int64_t lane = std::min(next, run() - Count);
        std::array<float, Count> best;
        best.fill(-std::numeric_limits<float>::infinity());
        for (int64_t d = depth.first(row.depth); d < depth.end(row.depth); ++d) {
          for (int64_t h = height.first(row.height); h < height.end(row.height); ++h) {
            const int64_t line = ((row.plane * depth.input + d) * height.input + h) * width.input;
            for (int64_t w = width.first(column); w < width.end(column); ++w) {
              const T* values = source + (line + w) * run() + lane;
#pragma omp simd
              for (int64_t i = 0; i < Count; ++i) {
                const auto value = static_cast<float>(values[i]);
                const float larger = value > best[i] ? value : best[i];
                best[i] = std::isnan(value) ? value : larger;
              }
            }
          }
        }
        std::ranges::transform(best, to + lane, [](float value) { return T(value); });
      }
    }
  }

  void backward(const Row& row) const {
    const auto [depth, height, width] = geometry;
    const int64_t first_d = depth.first_reader(row.depth);
    const int64_t end_d = depth.end_reader(row.depth);
    const int64_t first_h = height.first_reader(row.height);
    const int64_t end_h = height.end_reader(row.height);
    T* to = target + ((row.plane * depth.input + row.depth) * height.input + row.height) *
                         width.input * run();
    for (int64_t column = 0; column < width.input; ++column) {
      const int64_t first_w = width.first_reader(column);
      const int64_t end_w = width.end_reader(column);
      for (int64_t lane = 0, count = 0; lane < run(); lane += count, to += count) {
        count = std::min(most_channels, run() - lane);
        float sums[Scalar ? 1 : most_channels] = {};
        for (int64_t d = first_d; d < end_d; ++d) {
          for (int64_t h = first_h; h < end_h; ++h) {
            const int64_t line =
                ((row.plane * depth.output + d) * height.output + h) * width.output;
            const int64_t tap =
                ((row.depth - depth.start(d)) * height.size + row.height - height.start(h)) *
                    width.size +
                column;
            for (int64_t w = first_w; w < end_w; ++w) {
              const int64_t at = (line + w) * run() + lane;
              const auto place = static_cast<Winner>(tap - width.start(w));
              for (int64_t i = 0; i < count; ++i) {
                const auto value = static_cast<float>(source[at + i]);
                sums[i] += winners[at + i] == place ? value : 0;
              }
            }
          }
        }
        std::transform(sums, sums + count, to, [](float sum) { return T(sum); });
      }
    }
  }

  static void take_larger(const T* values, int64_t count, int32_t place, bool is_first, float* best,
                          int32_t* places) {
    if (is_first) {
      std::fill_n(best, count, -std::numeric_limits<float>::infinity());
      std::fill_n(places, count, place);
    }
    for (int64_t i = 0; i < count; ++i) {
      const auto value = static_cast<float>(values[i]);
      // In this form there is no branch, and the loop is vectorised.
      const int32_t wins = -(int32_t{value > best[i]} | int32_t{std::isnan(value)});
      best[i] = wins != 0 ? value : best[i];
      places[i] = (place & wins) | (places[i] & ~wins);
    }
  }
};

struct PoolOperands {
  engine::Geometry geometry;
  int64_t run;
  Tensor source, target, winners;
};

template <bool Forward, class T, class Winner, bool Scalar>
void pool_rows(const Frame& frame, const PoolOperands& operands, int64_t begin, int64_t end) {
  const Pooling<T, Winner, Scalar> pooling{
      operands.geometry, operands.run, frame.at<T>(operands.source), frame.at<T>(operands.target),
      frame.at<Winner>(operands.winners)};
  const auto length = [](const engine::Axis& axis) { return Forward ? axis.output : axis.input; };
  const int64_t depth = length(operands.geometry.depth);
  const int64_t height = length(operands.geometry.height);
  const auto all_rows = [=] {
    for (int64_t i = begin; i < end; ++i) {
      const Row row{i / height / depth, i / height % depth, i % height};
      if constexpr (!Forward) {
        pooling.backward(row);
      } else if (!Scalar && pooling.winners == nullptr && pooling.run() >= fewest_channels) {
        pooling.template forward_without_winners<fewest_channels>(row);
      } else {
        pooling.forward(row);
      }
    }
  };
  // The other forms are rare, or have no runs to vectorise.
  if constexpr (!Scalar && sizeof(Winner) == 1) {
    pb::vectorized(all_rows);
  } else {
    all_rows();
  }
}

template <bool Forward>
Kernel max_pooling(const engine::Geometry& geometry, const Tensor& source, const Tensor& target,
                   const Tensor& winners) {
  const PoolOperands operands{geometry, are_channels_last({source, target}) ? source.shape[1] : 1,
                              source, target, winners};
  const int64_t row_floats =
      operands.run * (Forward ? geometry.width.output : geometry.width.input);
  Kernel kernel{Forward ? "max pool" : "max pool gradient"};
  with_compute_type(source.type, [&]<class T>(T) {
    const auto rows = winners && winners.type == pb::int32 ? pool_rows<Forward, T, int32_t, false>
                      : operands.run == 1                  ? pool_rows<Forward, T, uint8_t, true>
                                                           : pool_rows<Forward, T, uint8_t, false>;
    kernel.run = [=](const Frame& frame) {
      pb::parallel_ranges(frame.context, target.count() / row_floats, grain / 4 / row_floats + 1,
                          [&](int64_t begin, int64_t end) { rows(frame, operands, begin, end); });
    };
  });
  return kernel;
}

}  // namespace

bool accepts(const engine::MaxPoolBackward& op, const Target& /*target*/) {
  return !op.activation && !op.dbias;
}

Kernel make_kernel(const engine::MaxPoolForward& op) {
  return max_pooling<true>(engine::geometry_of(op.window, op.x.shape, op.y.shape), op.x, op.y,
                           op.winners);
}

Kernel make_kernel(const engine::MaxPoolBackward& op) {
  return max_pooling<false>(engine::geometry_of(op.window, op.dx.shape, op.dy.shape), op.dy, op.dx,
                            op.winners);
}

}  // namespace cpu

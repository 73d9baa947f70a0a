// Pooling. A tensor is planes by depth by height by width by a contiguous run: all the channels in
// channels-last order, and one value in planar order. A thread writes one pack of one place. The
// backward passes gather from the windows that hold their place, so they need no atomics and no
// clearing. A max pool's `winners` hold the row-major index within the window.
#include "plugins/backends/cuda/kernels/lanes.cuh"

namespace gpu {
namespace {

// The lengths of one axis fit 32 bits, in which a GPU divides several times faster.
using Axis = engine::BasicAxis<int>;

struct Pooling {
  Axis depth;
  Axis height;
  Axis width;
  int run;
  int64_t written;  // elements of the result

  [[nodiscard]] __device__ int tap(int d, int h, int w, int out_d, int out_h, int out_w) const {
    return ((d - depth.start(out_d)) * height.size + h - height.start(out_h)) * width.size + w -
           width.start(out_w);
  }
  [[nodiscard]] __device__ float share(int d, int h, int w) const {
    return 1 / static_cast<float>(depth.divisor(d) * height.divisor(h) * width.divisor(w));
  }
};

struct Place {
  int64_t plane;
  int d;
  int h;
  int w;
  int lane;
};

template <class Index>
__device__ Place split(Index offset, Index run, Index depth, Index height, Index width) {
  const Index pixel = offset / run;
  const Index line = pixel / width;
  const Index slice = line / height;
  return {static_cast<int64_t>(slice / depth), static_cast<int>(slice % depth),
          static_cast<int>(line % height), static_cast<int>(pixel % width),
          static_cast<int>(offset % run)};
}

// Calls body(offset, d, h, w) for each place that the thread's own place reads.
template <bool Forward, class Body>
__device__ void for_each_source(const Pooling& pool, const Place& at, const Body& body) {
  const auto first = [](const Axis& axis, int i) {
    return Forward ? axis.first(i) : axis.first_reader(i);
  };
  const auto end = [](const Axis& axis, int i) {
    return Forward ? axis.end(i) : axis.end_reader(i);
  };
  const auto length = [](const Axis& axis) { return Forward ? axis.input : axis.output; };
  const int first_h = first(pool.height, at.h);
  const int first_w = first(pool.width, at.w);
  const int end_d = end(pool.depth, at.d);
  const int end_h = end(pool.height, at.h);
  const int end_w = end(pool.width, at.w);
  for (int d = first(pool.depth, at.d); d < end_d; ++d) {
    for (int h = first_h; h < end_h; ++h) {
      const int64_t line = (at.plane * length(pool.depth) + d) * length(pool.height) + h;
      for (int w = first_w; w < end_w; ++w) {
        body((line * length(pool.width) + w) * pool.run + at.lane, d, h, w);
      }
    }
  }
}

template <bool Forward>
__device__ Place place_of(const Pooling& pool, int64_t offset) {
  const int depth = Forward ? pool.depth.output : pool.depth.input;
  const int height = Forward ? pool.height.output : pool.height.input;
  const int width = Forward ? pool.width.output : pool.width.input;
  return offset >> 32 == 0
             ? split<uint32_t>(static_cast<uint32_t>(offset), pool.run, depth, height, width)
             : split<int64_t>(offset, pool.run, depth, height, width);
}

template <class T, int N, class Winner>
__global__ void max_forward(Pooling pool, const T* x, T* y, Winner* winners) {
  for (int64_t i = first_index() * N; i < pool.written; i += index_stride() * N) {
    const Place at = place_of<true>(pool, i);
    Floats<N> best{};
    pb::cuda::Pack<Winner, N> winner{};
    bool is_first = true;
    for_each_source<true>(pool, at, [&](int64_t offset, int d, int h, int w) {
      const Floats<N> values = load<N>(x + offset);
      const auto tap = static_cast<Winner>(pool.tap(d, h, w, at.d, at.h, at.w));
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        if (is_first || values.lanes[n] > best.lanes[n] || std::isnan(values.lanes[n])) {
          best.lanes[n] = values.lanes[n];
          winner.lanes[n] = tap;
        }
      }
      is_first = false;
    });
    store(best, y + i);
    if (winners != nullptr) {
      winner.store(winners + i);
    }
  }
}

template <class T, int N, class Winner>
__global__ void max_backward(Pooling pool, const T* dy, T* dx, const Winner* winners) {
  for (int64_t i = first_index() * N; i < pool.written; i += index_stride() * N) {
    const Place at = place_of<false>(pool, i);
    Floats<N> sum{};
    for_each_source<false>(pool, at, [&](int64_t offset, int d, int h, int w) {
      const Floats<N> gradient = load<N>(dy + offset);
      const auto winner = pb::cuda::Pack<Winner, N>::load(winners + offset);
      const auto tap = static_cast<Winner>(pool.tap(at.d, at.h, at.w, d, h, w));
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        sum.lanes[n] += winner.lanes[n] == tap ? gradient.lanes[n] : 0;
      }
    });
    store(sum, dx + i);
  }
}

template <class T, int N, bool Forward>
__global__ void average(Pooling pool, const T* source, T* target) {
  for (int64_t i = first_index() * N; i < pool.written; i += index_stride() * N) {
    const Place at = place_of<Forward>(pool, i);
    Floats<N> sum{};
    for_each_source<Forward>(pool, at, [&](int64_t offset, int d, int h, int w) {
      const Floats<N> values = load<N>(source + offset);
      const float share = Forward ? pool.share(at.d, at.h, at.w) : pool.share(d, h, w);
      PB_UNROLL
      for (int n = 0; n < N; ++n) {
        sum.lanes[n] += share * values.lanes[n];
      }
    });
    store(sum, target + i);
  }
}

Axis narrowed(const engine::Axis& axis) {
  if (axis.input + axis.size + axis.stride > INT32_MAX / 2) {
    throw pb::Unsupported("the GPU's pools take axes of up to 2^30 elements");
  }
  const auto narrow = [](int64_t value) { return static_cast<int>(value); };
  return {narrow(axis.input),  narrow(axis.output), narrow(axis.size),
          narrow(axis.stride), narrow(axis.before), narrow(axis.after)};
}

template <bool Forward, bool Max>
Kernel pooling(const engine::Window& window, const Tensor& source, const Tensor& target,
               const Tensor& winners = {}) {
  const engine::Geometry geometry = engine::geometry_of(window, (Forward ? source : target).shape,
                                                        (Forward ? target : source).shape);
  const bool last = source.layout == engine::Layout::channels_last;
  const Pooling pool{narrowed(geometry.depth), narrowed(geometry.height), narrowed(geometry.width),
                     last ? static_cast<int>(source.shape[1]) : 1, target.count()};
  const auto run = [=](const Frame& frame) {
    // Windows too large for one-byte winners are rare, and go without wide kernels of their own.
    const bool wide_winners = winners && winners.type == pb::int32;
    with_lanes(source.type, wide_winners ? 1 : pool.run, [&](auto lanes) {
      using T = typename decltype(lanes)::Type;
      constexpr int n = decltype(lanes)::count;
      const auto start = [&](auto kernel, auto... more) {
        launch(frame.context, kernel, grid_for(pool.written / n), pool, frame.at<T>(source),
               frame.at<T>(target), more...);
      };
      if constexpr (!Max) {
        start(average<T, n, Forward>);
      } else if constexpr (Forward) {
        wide_winners ? start(max_forward<T, 1, int32_t>, frame.at<int32_t>(winners))
                     : start(max_forward<T, n, uint8_t>, frame.at<uint8_t>(winners));
      } else {
        wide_winners ? start(max_backward<T, 1, int32_t>, frame.at<int32_t>(winners))
                     : start(max_backward<T, n, uint8_t>, frame.at<uint8_t>(winners));
      }
    });
  };
  return {std::string(Max ? "max pool" : "average pool") + (Forward ? "" : " gradient"), run};
}

}  // namespace

Kernel make_kernel(const engine::MaxPoolForward& op) {
  return pooling<true, true>(op.window, op.x, op.y, op.winners);
}

Kernel make_kernel(const engine::MaxPoolBackward& op) {
  return pooling<false, true>(op.window, op.dy, op.dx, op.winners);
}

Kernel make_kernel(const engine::AveragePoolForward& op) {
  return pooling<true, false>(op.window, op.x, op.y);
}

Kernel make_kernel(const engine::AveragePoolBackward& op) {
  return pooling<false, false>(op.window, op.dy, op.dx);
}

}  // namespace gpu

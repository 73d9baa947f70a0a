// Pooling. A tensor is planes by depth by height by width by a contiguous run: all the channels in
// channels-last order, and one value in planar order. A thread writes one pack of one place. The
// backward passes gather from the windows that hold their place, so they need no atomics and no
// clearing. A max pool's `winners` hold the row-major index within the window. No loop divides.
//
// A backward pass that also does an activation's gradient scatters instead: a thread takes one pack
// of results, and writes all the inputs from its window up to the next.
#include "plugins/backends/cuda/kernels/activation_backward.cuh"

namespace gpu {
namespace {

// The offsets within a plane fit 32 bits.
struct Axis : engine::BasicAxis<int> {
  Divisor by_stride;
  // One over an average's divisor. Only the last window can hang over the end.
  float usual_share;
  float last_share;

  [[nodiscard]] __device__ float share(int at) const {
    return at == output - 1 ? last_share : usual_share;
  }
  // As first_reader and end_reader, with no division.
  [[nodiscard]] __device__ int first_window(int at) const {
    return at + before < size ? 0 : by_stride.quotient(at + before - size) + 1;
  }
  [[nodiscard]] __device__ int end_window(int at) const {
    const int past = by_stride.quotient(at + before) + 1;
    return past < output ? past : output;
  }
  [[nodiscard]] __device__ int next_start(int at) const {
    return at == output - 1 ? input : start(at + 1);
  }
};

struct Place {
  int64_t plane;
  int d;
  int h;
  int w;
  int lane;
};

struct Pooling {
  Axis depth;
  Axis height;
  Axis width;
  int run;
  int64_t planes;
  // The lengths of the tensor that the threads are spread over.
  Divisor by_plane;
  Divisor by_height;
  Divisor by_width;
  Divisor by_run;

  [[nodiscard]] __device__ Place place(int64_t plane, int pixel, int lane) const {
    const int line = by_width.quotient(pixel);
    return {plane, by_height.quotient(line), by_height.remainder(line), by_width.remainder(pixel),
            lane};
  }
  [[nodiscard]] __device__ int tap(int d, int h, int w, int out_d, int out_h, int out_w) const {
    return ((d - depth.start(out_d)) * height.size + h - height.start(out_h)) * width.size + w -
           width.start(out_w);
  }
  [[nodiscard]] __device__ float share(int d, int h, int w) const {
    return depth.share(d) * height.share(h) * width.share(w);
  }
  // In the pool's input, or else in its output.
  template <bool Input>
  [[nodiscard]] __device__ int64_t offset(const Place& at, int d, int h, int w) const {
    const int lines = Input ? height.input : height.output;
    const int line = (Input ? width.input : width.output) * run;
    const int plane = (Input ? depth.input : depth.output) * lines * line;
    return at.plane * plane + ((d * lines + h) * line + w * run + at.lane);
  }
};

// Calls body(offset, place) for each pack that the thread writes.
template <int N, class Body>
__device__ void for_each_target(const Pooling& pool, const Body& body) {
  for (Cursor at(pool.by_plane, first_index() * N, index_stride() * N); at.row < pool.planes;
       at.advance()) {
    const auto within = static_cast<int>(at.column);
    body(at.row * pool.by_plane.value() + within,
         pool.place(at.row, pool.by_run.quotient(within), pool.by_run.remainder(within)));
  }
}

// Calls body(offset, d, h, w) for each place that the thread's own place reads.
template <bool Forward, class Body>
__device__ void for_each_source(const Pooling& pool, const Place& at, const Body& body) {
  const auto first = [](const Axis& axis, int i) {
    return Forward ? axis.first(i) : axis.first_window(i);
  };
  const auto end = [](const Axis& axis, int i) {
    return Forward ? axis.end(i) : axis.end_window(i);
  };
  const int first_h = first(pool.height, at.h);
  const int first_w = first(pool.width, at.w);
  const int end_d = end(pool.depth, at.d);
  const int end_h = end(pool.height, at.h);
  const int end_w = end(pool.width, at.w);
  for (int d = first(pool.depth, at.d); d < end_d; ++d) {
    for (int h = first_h; h < end_h; ++h) {
      for (int w = first_w; w < end_w; ++w) {
        body(pool.offset<Forward>(at, d, h, w), d, h, w);
      }
    }
  }
}

template <class T, int N, class Winner>
__global__ void max_forward(Pooling pool, const T* x, T* y, Winner* winners) {
  await_previous_kernel();
  for_each_target<N>(pool, [&](int64_t i, const Place& at) {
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
  });
}

template <class T, int N, class Winner>
__global__ void max_backward(Pooling pool, const T* dy, T* dx, const Winner* winners) {
  await_previous_kernel();
  for_each_target<N>(pool, [&](int64_t i, const Place& at) {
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
  });
}

template <class T, int N, bool Forward>
__global__ void average(Pooling pool, const T* source, T* target) {
  await_previous_kernel();
  for_each_target<N>(pool, [&](int64_t i, const Place& at) {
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
  });
}

// The sink of activation_backward.cuh, for windows that do not overlap.
template <class T, int N>
struct Scatter {
  Pooling pool;
  int64_t channels;
  const uint8_t* winners;
  T* dx;

  __device__ void operator()(const Site& site, const Floats<N>& gradient) const {
    const auto winner = pb::cuda::Pack<uint8_t, N>::load(winners + site.offset);
    const bool planar = pool.run == 1;
    const Place at =
        pool.place(planar ? site.sample * channels + site.channel : site.sample,
                   static_cast<int>(site.position), planar ? 0 : static_cast<int>(site.channel));
    const int end_h = pool.height.next_start(at.h);
    const int end_w = pool.width.next_start(at.w);
    for (int d = pool.depth.first(at.d); d < pool.depth.next_start(at.d); ++d) {
      for (int h = pool.height.first(at.h); h < end_h; ++h) {
        for (int w = pool.width.first(at.w); w < end_w; ++w) {
          const bool in_window =
              d < pool.depth.end(at.d) && h < pool.height.end(at.h) && w < pool.width.end(at.w);
          const int tap = in_window ? pool.tap(d, h, w, at.d, at.h, at.w) : -1;
          Floats<N> values;
          PB_UNROLL
          for (int n = 0; n < N; ++n) {
            values.lanes[n] = winner.lanes[n] == tap ? gradient.lanes[n] : 0;
          }
          store(values, dx + pool.offset<true>(at, d, h, w));
        }
      }
    }
  }
};

Axis narrowed(const engine::Axis& axis) {
  if (axis.input + axis.size + axis.stride > INT32_MAX / 2) {
    throw pb::Unsupported("the GPU's pools take axes of up to 2^30 elements");
  }
  const auto narrow = [](int64_t value) { return static_cast<int>(value); };
  return {{narrow(axis.input), narrow(axis.output), narrow(axis.size), narrow(axis.stride),
           narrow(axis.before), narrow(axis.after)},
          Divisor(axis.stride),
          1 / static_cast<float>(axis.size),
          1 / static_cast<float>(axis.divisor(axis.output - 1))};
}

// Spreads the threads over the pool's output, or else over its input.
Pooling pooling_of(const engine::Window& window, const Tensor& input, const Tensor& output,
                   bool over_output) {
  const auto [depth, height, width] = engine::geometry_of(window, input.shape, output.shape);
  const bool channels_last =
      input.is_in(engine::Layout::channels_last) && output.is_in(engine::Layout::channels_last);
  const int64_t run = channels_last ? input.shape[1] : 1;
  const int64_t planes = input.shape[0] * input.shape[1] / run;
  if (std::max(input.count(), output.count()) / planes >= INT32_MAX) {
    throw pb::Unsupported("the GPU's pools take samples of fewer than 2^31 elements");
  }
  return {narrowed(depth),
          narrowed(height),
          narrowed(width),
          static_cast<int>(run),
          planes,
          Divisor((over_output ? output : input).count() / planes),
          Divisor(over_output ? height.output : height.input),
          Divisor(over_output ? width.output : width.input),
          Divisor(run)};
}

template <class T, int N>
Kernel scattering(const engine::MaxPoolBackward& op, const Pooling& pool, Lanes<T, N> /*lanes*/) {
  engine::Extent extent = op.dy.extent();
  extent.channels_last = pool.run > 1;
  Kernel kernel = activation_backward<T, N>(
      {op.activation, op.y, op.dy, {}, op.dbias}, extent, [op, pool](const Frame& frame) {
        return Scatter<T, N>{pool, op.dy.shape[1], frame.at<uint8_t>(op.winners),
                             frame.at<T>(op.dx)};
      });
  kernel.implementation.insert(0, "max pool + ");
  return kernel;
}

template <bool Forward, bool Max>
Kernel pooling(const engine::Window& window, const Tensor& source, const Tensor& target,
               const Tensor& winners = {}) {
  const Pooling pool =
      pooling_of(window, Forward ? source : target, Forward ? target : source, Forward);
  const auto run = [=](const Frame& frame) {
    // Windows too large for one-byte winners are rare, and go without wide kernels of their own.
    const bool wide_winners = winners && winners.type == pb::int32;
    with_lanes(source.type, wide_winners ? 1 : pool.run, [&](auto lanes) {
      using T = typename decltype(lanes)::Type;
      constexpr int n = decltype(lanes)::count;
      const auto start = [&](auto kernel, auto... more) {
        queue_kernel(frame.context, kernel, grid_for(target.count() / n), pool, frame.at<T>(source),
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
  if (!op.activation && !op.dbias) {
    return pooling<false, true>(op.window, op.dy, op.dx, op.winners);
  }
  const Pooling pool = pooling_of(op.window, op.dx, op.dy, true);
  Kernel kernel;
  with_lanes(op.dy.type, pool.run, [&](auto lanes) { kernel = scattering(op, pool, lanes); });
  return kernel;
}

Kernel make_kernel(const engine::AveragePoolForward& op) {
  return pooling<true, false>(op.window, op.x, op.y);
}

Kernel make_kernel(const engine::AveragePoolBackward& op) {
  return pooling<false, false>(op.window, op.dy, op.dx);
}

}  // namespace gpu

// Vectors run along the channels. A register tile is a cache line of them, or two vectors if that
// is less, by 4 pixels or, for the weight gradient, by 3 taps.
#include "plugins/backends/cpu/simd/depthwise.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {
namespace {

constexpr int tile_pixels = 4;
constexpr int tile_taps = 3;
constexpr int group_vectors = lanes < line_floats ? 2 : 1;
constexpr int64_t group = group_vectors * lanes;
// The weight gradient meets so many pixels once for each tile, so they must stay in cache.
constexpr int64_t cached_pixels = 16;

// A group of channels, or with `Whole` unset one vector of those that are left.
template <bool Whole>
struct Channels {
  static constexpr int vectors = Whole ? group_vectors : 1;
  int64_t first;
  int64_t left;

  HWY_INLINE Vector load(const float* pixel, int i) const {
    return Whole ? hn::LoadU(Tag(), pixel + first + i * lanes)
                 : load_up_to(Tag(), pixel + first, left);
  }
  HWY_INLINE void store(Vector values, float* pixel, int i) const {
    store_up_to(values, Tag(), pixel + first + i * lanes, Whole ? lanes : left);
  }
};

struct Filtering {
  const float* filters;
  const float* bias;
  const SplitActivation& activation;
  float* target;
};

template <int Pixels, bool Whole>
HWY_INLINE void convolve_tile(const PixelRun& run, const Filtering& with, int64_t pixel,
                              Channels<Whole> channels) {
  const Tag tag;
  constexpr int vectors = Channels<Whole>::vectors;
  Vector sums[Pixels][vectors];
  HWY_UNROLL(8)
  for (int i = 0; i < Pixels * vectors; ++i) {
    sums[i / vectors][i % vectors] =
        with.bias != nullptr ? channels.load(with.bias, i % vectors) : hn::Zero(tag);
  }
  for (const PixelRun::Tap& tap : run.taps) {
    const float* source = tap.source + pixel * run.source_step;
    HWY_UNROLL(2)
    for (int i = 0; i < vectors; ++i) {
      const Vector filter = channels.load(with.filters + tap.filter, i);
      HWY_UNROLL(4)
      for (int k = 0; k < Pixels; ++k) {
        sums[k][i] = hn::MulAdd(filter, channels.load(source + k * run.source_step, i), sums[k][i]);
      }
    }
  }
  const bool bounded = with.activation.has_bounds();
  const Vector most = hn::Set(tag, with.activation.most);
  HWY_UNROLL(8)
  for (int i = 0; i < Pixels * vectors; ++i) {
    const Vector sum = sums[i / vectors][i % vectors];
    channels.store(bounded ? clamped(sum, hn::Zero(tag), most) : sum,
                   with.target + (pixel + i / vectors) * run.target_step, i % vectors);
  }
}

template <int Pixels>
HWY_INLINE void convolve_pixels(const PixelRun& run, const Filtering& with, int64_t pixel) {
  int64_t channel = 0;
  for (; channel + group <= run.channels; channel += group) {
    run.source_ahead->fetch(Pixels);
    run.target_ahead->fetch(Pixels);
    convolve_tile<Pixels, true>(run, with, pixel, {channel, group});
  }
  for (; channel < run.channels; channel += lanes) {
    convolve_tile<Pixels, false>(run, with, pixel, {channel, run.channels - channel});
  }
}

template <int Count, bool Whole>
HWY_INLINE void correlate_tile(const PixelRun& run, const PixelRun::Tap* taps, int64_t begin,
                               int64_t end, const float* target, float* totals,
                               Channels<Whole> channels) {
  constexpr int vectors = Channels<Whole>::vectors;
  Vector sums[Count][vectors];
  HWY_UNROLL(6)
  for (int i = 0; i < Count * vectors; ++i) {
    sums[i / vectors][i % vectors] = hn::Zero(Tag());
  }
  for (int64_t pixel = begin; pixel < end; ++pixel) {
    HWY_UNROLL(2)
    for (int i = 0; i < vectors; ++i) {
      const Vector factor = channels.load(target + pixel * run.target_step, i);
      HWY_UNROLL(3)
      for (int k = 0; k < Count; ++k) {
        sums[k][i] = hn::MulAdd(factor, channels.load(taps[k].source + pixel * run.source_step, i),
                                sums[k][i]);
      }
    }
  }
  HWY_UNROLL(6)
  for (int i = 0; i < Count * vectors; ++i) {
    float* total = totals + taps[i / vectors].filter;
    channels.store(hn::Add(channels.load(total, i % vectors), sums[i / vectors][i % vectors]),
                   total, i % vectors);
  }
}

template <bool Whole>
HWY_INLINE void correlate_taps(const PixelRun& run, int64_t begin, int64_t end, const float* target,
                               float* sums, Channels<Whole> channels) {
  size_t tap = 0;
  for (; tap + tile_taps <= run.taps.size(); tap += tile_taps) {
    correlate_tile<tile_taps>(run, &run.taps[tap], begin, end, target, sums, channels);
  }
  for (; tap < run.taps.size(); ++tap) {
    correlate_tile<1>(run, &run.taps[tap], begin, end, target, sums, channels);
  }
}

}  // namespace

void convolve_channels(const PixelRun& given, const float* filters, const float* bias,
                       const SplitActivation& bounds, float* target) {
  // Copies, which no store can change, so that they stay in registers.
  const PixelRun run = given;
  const SplitActivation activation = bounds;
  const Filtering with{filters, bias, activation, target};
  if (run.pixels < tile_pixels) {
    for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
      convolve_pixels<1>(run, with, pixel);
    }
    return;
  }
  // The last tile may overlap the one before.
  for (int64_t pixel = 0; pixel < run.pixels; pixel += tile_pixels) {
    convolve_pixels<tile_pixels>(run, with, std::min(pixel, run.pixels - tile_pixels));
  }
}

void correlate_channels(const PixelRun& given, const float* target, float* sums) {
  const PixelRun run = given;
  for (int64_t begin = 0; begin < run.pixels; begin += cached_pixels) {
    const int64_t end = std::min(begin + cached_pixels, run.pixels);
    int64_t channel = 0;
    for (; channel + group <= run.channels; channel += group) {
      run.source_ahead->fetch(end - begin);
      run.target_ahead->fetch(end - begin);
      correlate_taps<true>(run, begin, end, target, sums, {channel, group});
    }
    for (; channel < run.channels; channel += lanes) {
      correlate_taps<false>(run, begin, end, target, sums, {channel, run.channels - channel});
    }
  }
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(convolve_channels);
HWY_EXPORT(correlate_channels);

void convolve_channels(const PixelRun& run, const float* filters, const float* bias,
                       const SplitActivation& activation, float* target) {
  HWY_DYNAMIC_DISPATCH(convolve_channels)(run, filters, bias, activation, target);
}

void correlate_channels(const PixelRun& run, const float* target, float* sums) {
  HWY_DYNAMIC_DISPATCH(correlate_channels)(run, target, sums);
}

}  // namespace cpu
#endif

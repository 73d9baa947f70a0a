// A register tile is one vector of channels by 7 pixels: the most that fit 16 registers beside a
// line of 7 taps and a pixel of the source. The last tile along either axis overlaps the one
// before.
#include "plugins/backends/cpu/simd/depthwise_row.hpp"

#include <algorithm>

#include "plugins/backends/cpu/simd/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/depthwise_row.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {
namespace {

constexpr int tile_pixels = 7;

// The columns of the source that a tile reads.
template <int Taps, int Stride>
constexpr int reach = (tile_pixels - 1) * Stride + Taps;

// `at` is the tile's place in each line. Bit i of `inside` says that its column i is no padding.
template <int Taps, int Stride>
HWY_INLINE void add_lines(const RowShape& shape, std::span<const PixelRun::Tap> lines,
                          const float* filters, int64_t at, uint32_t inside,
                          Vector (&sums)[tile_pixels]) {
  const Tag tag;
  for (const PixelRun::Tap& line : lines) {
    Vector taps[Taps];
    HWY_UNROLL(7)
    for (int tap = 0; tap < Taps; ++tap) {
      taps[tap] = hn::LoadU(tag, filters + line.filter + tap * shape.filter_step);
    }
    int64_t from = at;
    HWY_UNROLL(19)
    for (int column = 0; column < reach<Taps, Stride>; ++column, from += shape.channels) {
      // Or GCC keeps the address of each column, and runs out of registers.
      asm("" : "+r"(from));
      if (HWY_UNLIKELY((inside & (1U << column)) == 0)) {
        continue;
      }
      const Vector value = hn::LoadU(tag, line.source + from);
      HWY_UNROLL(7)
      for (int pixel = 0; pixel < tile_pixels; ++pixel) {
        if (const int tap = column - pixel * Stride; tap >= 0 && tap < Taps) {
          sums[pixel] = hn::MulAdd(taps[tap], value, sums[pixel]);
        }
      }
    }
  }
}

template <int Taps, int Stride>
void convolve_row(const RowShape& given_shape, const DepthwiseRow& given_row) {
  const Tag tag;
  // Copies, which no store can change, so that they stay in registers.
  const RowShape shape = given_shape;
  const DepthwiseRow row = given_row;
  const int64_t channels = shape.channels;
  constexpr int64_t area = int64_t{Stride} * Stride;
  for (int64_t next = 0; next < shape.target_pixels; next += tile_pixels) {
    const int64_t pixel = std::min(next, shape.target_pixels - tile_pixels);
    const int64_t left = pixel * Stride + shape.shift;
    const auto below = [left](int64_t column) {
      return (1U << std::clamp<int64_t>(column - left, 0, reach<Taps, Stride>)) - 1;
    };
    const uint32_t inside = below(shape.source_pixels) & ~below(0);
    for (int64_t i = 0; i < channels; i += lanes) {
      const int64_t channel = std::min(i, channels - lanes);
      const int64_t done = pixel * channels + channel * tile_pixels;
      HWY_UNROLL(7)
      for (int64_t k = 0; k < tile_pixels * lanes; k += line_floats) {
        prefetch_to_write(row.target + tile_pixels * channels + done + k);
        HWY_UNROLL(4)
        for (int64_t line = 0; line < area; ++line) {
          prefetch_to_second_cache(row.source_ahead + (done + k) * area + line * line_floats);
        }
      }
      Vector sums[tile_pixels];
      HWY_UNROLL(7)
      for (Vector& sum : sums) {
        sum = row.bias != nullptr ? hn::LoadU(tag, row.bias + channel) : hn::Zero(tag);
      }
      add_lines<Taps, Stride>(shape, row.lines, row.filters + shape.first_filter + channel,
                              left * channels + channel, inside, sums);
      const Vector least = hn::Set(tag, row.activation.least);
      const Vector most = hn::Set(tag, row.activation.most);
      HWY_UNROLL(7)
      for (int k = 0; k < tile_pixels; ++k) {
        hn::StoreU(clamped(sums[k], least, most), tag,
                   row.target + (pixel + k) * channels + channel);
      }
    }
  }
}

template <int Taps>
RowKernel with_stride(int64_t stride) {
  return stride == 1 ? convolve_row<Taps, 1> : convolve_row<Taps, 2>;
}

}  // namespace

RowKernel row_kernel_for(const RowShape& shape) {
  if (shape.stride > 2 || shape.channels < lanes || shape.target_pixels < tile_pixels) {
    return nullptr;
  }
  switch (shape.taps) {
    case 3: return with_stride<3>(shape.stride);
    case 5: return with_stride<5>(shape.stride);
    case 7: return with_stride<7>(shape.stride);
    default: return nullptr;
  }
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(row_kernel_for);

RowKernel row_kernel_for(const RowShape& shape) {
  return HWY_DYNAMIC_DISPATCH(row_kernel_for)(shape);
}

}  // namespace cpu
#endif

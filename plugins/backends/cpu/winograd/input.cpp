// The transforms of a layer's input and of its gradient. A square of pixels is first gathered, with
// zeros for the padding, and a gradient goes back through the pool and the activation on the way.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/winograd/input.cpp"
#include "plugins/backends/cpu/winograd/transforms.hpp"
// The rest must come after this.
#include <hwy/foreach_target.h>

#include "plugins/backends/cpu/simd/activations-inl.hpp"
#include "plugins/backends/cpu/simd/rows-inl.hpp"
#include "plugins/backends/cpu/winograd/matrices-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::winograd::HWY_NAMESPACE {

// Fills `patch` with `count` channels, from `channel`, of each pixel of the square.
template <Function Kind, bool Pooled>
void gather(const Source& described, const Pixel& corner, int side, int64_t channel, int64_t count,
            float* patch) {
  const Tag tag;
  const hn::RebindToSigned<Tag> integers;
  const hn::Rebind<uint8_t, Tag> bytes;
  const Source source = described;
  const Vector parameter = hn::Set(tag, static_cast<float>(source.activation.parameter));
  constexpr int shift = Pooled ? 1 : 0;
  const int plane_shift = source.pool.planes == 2 ? 1 : 0;
  const Volume& stored = Pooled ? source.pool.result : source.volume;
  // A pool that rounds down never read the last pixel of an odd length.
  const int64_t height = (corner.plane >> plane_shift) < stored.planes
                             ? std::min(source.volume.height, stored.height << shift)
                             : 0;
  const int64_t width = std::min(source.volume.width, stored.width << shift);
  const int64_t origin =
      stored.offset({corner.sample, corner.plane >> plane_shift, 0, 0}) + channel;
  for (int64_t row = corner.row; row < corner.row + side; ++row) {
    for (int64_t column = corner.column; column < corner.column + side; ++column, patch += group) {
      if (row < 0 || row >= height || column < 0 || column >= width) {
        for (int64_t i = 0; i < group; i += lanes) {
          hn::Store(hn::Zero(tag), tag, patch + i);
        }
        continue;
      }
      const int64_t at =
          origin + ((row >> shift) * stored.width + (column >> shift)) * stored.channels;
      const auto place = hn::Set(integers, static_cast<int32_t>((corner.plane & plane_shift) * 4 +
                                                                (row & 1) * 2 + (column & 1)));
      for (int64_t i = 0; i < count; i += lanes) {
        Vector value = load_row(source.values, source.narrow, at + i, at + count);
        if constexpr (Kind != Function::none) {
          value = times_slope<Kind>(
              parameter, load_row(source.results, source.narrow, at + i, at + count), value);
        }
        if constexpr (Pooled) {
          const auto winner =
              hn::PromoteTo(integers, load_up_to(bytes, source.pool.winners + at + i, count - i));
          value = hn::IfThenElseZero(hn::RebindMask(tag, hn::Eq(winner, place)), value);
        }
        hn::Store(value, tag, patch + i);
      }
    }
  }
}

auto gather_for(const Source& source) {
  auto chosen = gather<Function::none, false>;
  engine::with_constant(source.activation.kind, [&](auto kind) {
    constexpr Function fixed = decltype(kind)::value;
    chosen = source.pool.planes > 0 ? gather<fixed, true> : gather<fixed, false>;
  });
  return chosen;
}

void transform_inputs(const Problem& problem, const Source& source, const Block& block, Range rows,
                      Range channels, const Slab& slab) {
  const Volume& volume = source.volume;
  const auto fill = gather_for(source);
  const int64_t columns = channels.end - channels.begin;
  const bool is_plain =
      !source.narrow && !source.activation && source.pool.planes == 0 && columns % lanes == 0;
  const int tile = problem.tile_side;
  const int side = patch_side(tile);
  HWY_ALIGN float patch[position_count(large_tile) * group];
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    Pixel corner =
        problem.corner(block.first_tile + row % block.tiles, block.first_plane + row / block.tiles);
    corner.row -= problem.top;
    corner.column -= problem.left;
    if (is_plain && corner.row >= 0 && corner.row + side <= volume.height && corner.column >= 0 &&
        corner.column + side <= volume.width) {
      transform_channels<FromInputs>(
          tile, columns,
          {reinterpret_cast<const float*>(source.values) + volume.offset(corner) + channels.begin,
           volume.width * volume.channels, volume.channels},
          packed(slab.at(0, row), side, slab.position_stride));
      continue;
    }
    for (int64_t column = 0; column < columns; column += group) {
      const int64_t count = std::min(group, columns - column);
      fill(source, corner, side, channels.begin + column, count, patch);
      transform_channels<FromInputs>(tile, count, packed<const float>(patch, side, group),
                                     packed(slab.at(0, row) + column, side, slab.position_stride));
    }
  }
}

void transform_gradients(const Problem& problem, const Source& source, const Block& block,
                         Range rows, const Slab& slab, float* sums) {
  const Tag tag;
  const auto fill = gather_for(source);
  const int tile = problem.tile_side;
  const int side = patch_side(tile);
  const int64_t pixels = int64_t{tile} * tile;
  // A product reads whole lines, of which narrow vectors may fill only a part.
  HWY_ALIGN float patch[group * large_tile * large_tile] = {};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Pixel corner =
        problem.corner(block.first_tile + row % block.tiles, block.first_plane + row / block.tiles);
    for (int64_t channel = 0; channel < source.volume.channels; channel += group) {
      const int64_t count = std::min(group, source.volume.channels - channel);
      fill(source, corner, tile, channel, count, patch);
      transform_channels<FromGradients>(
          tile, round_up(count, line_floats), packed<const float>(patch, tile, group),
          packed(slab.at(0, row) + channel, side, slab.position_stride));
      for (int64_t i = 0; i < count; i += lanes) {
        Vector sum = hn::Load(tag, patch + i);
        for (int64_t pixel = 1; pixel < pixels; ++pixel) {
          sum = hn::Add(sum, hn::Load(tag, patch + pixel * group + i));
        }
        hn::Store(hn::Add(sum, hn::Load(tag, sums + channel + i)), tag, sums + channel + i);
      }
    }
  }
}

}  // namespace cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu::winograd {

HWY_EXPORT(transform_inputs);
HWY_EXPORT(transform_gradients);

void transform_inputs(const Problem& problem, const Source& source, const Block& block, Range rows,
                      Range channels, const Slab& slab) {
  HWY_DYNAMIC_DISPATCH(transform_inputs)(problem, source, block, rows, channels, slab);
}

void transform_gradients(const Problem& problem, const Source& source, const Block& block,
                         Range rows, const Slab& slab, float* sums) {
  HWY_DYNAMIC_DISPATCH(transform_gradients)(problem, source, block, rows, slab, sums);
}

}  // namespace cpu::winograd
#endif

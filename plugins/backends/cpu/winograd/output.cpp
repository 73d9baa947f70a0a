// The transform of products to results, with the layer's epilogue. In fp32 the pool comes first:
// the bias and the activation never change which value is largest, and so have a quarter as many to
// do.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/winograd/output.cpp"
#include "plugins/backends/cpu/winograd/transforms.hpp"
// The rest must come after this.
#include <hwy/foreach_target.h>

#include "plugins/backends/cpu/simd/activations-inl.hpp"
#include "plugins/backends/cpu/simd/rows-inl.hpp"
#include "plugins/backends/cpu/winograd/matrices-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::winograd::HWY_NAMESPACE {

constexpr int64_t patch_row = large_tile * group;
constexpr int64_t patch_plane = large_tile * patch_row;

// Some channels of a tile, and the part of it that is inside the convolution's result.
struct Patch {
  float* values;
  Pixel corner;
  int64_t planes;
  int64_t height;
  int64_t width;
  int64_t channel;
  int64_t count;
};

// Leaves the pooled values in the patch's top left, and returns the patch of them.
Patch pool_patch(const Patch& patch, const Pool& pool, int64_t side) {
  const Tag tag;
  const hn::RebindToSigned<Tag> integers;
  const hn::Rebind<uint8_t, Tag> bytes;
  Patch pooled = patch;
  pooled.corner = {patch.corner.sample, patch.corner.plane / pool.planes, patch.corner.row / 2,
                   patch.corner.column / 2};
  const auto [sample, plane, top, left] = pooled.corner;
  pooled.height = plane < pool.result.planes ? std::min(side, pool.result.height - top) : 0;
  pooled.width = std::min(side, pool.result.width - left);
  for (int64_t row = 0; row < pooled.height; ++row) {
    for (int64_t column = 0; column < pooled.width; ++column) {
      const float* window = patch.values + 2 * (row * patch_row + column * group);
      // Where the window hangs over the edge it meets its first row or column again, to no effect.
      const int64_t down = 2 * row + 1 < patch.height ? patch_row : 0;
      const int64_t across = 2 * column + 1 < patch.width ? group : 0;
      const int64_t at = pool.result.offset({sample, plane, top + row, left + column});
      for (int64_t i = 0; i < patch.count; i += lanes) {
        Vector best = hn::Load(tag, window + i);
        auto winner = hn::Zero(integers);
        HWY_UNROLL(8)
        for (int place = 1; place < 8 && place < 4 * patch.planes; ++place) {
          const Vector value = hn::Load(tag, window + place / 4 * patch_plane +
                                                 place / 2 % 2 * down + place % 2 * across + i);
          const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
          best = hn::IfThenElse(wins, value, best);
          winner = hn::IfThenElse(hn::RebindMask(integers, wins), hn::Set(integers, place), winner);
        }
        hn::Store(best, tag, patch.values + row * patch_row + column * group + i);
        if (pool.winners != nullptr) {
          store_up_to(hn::DemoteTo(bytes, winner), bytes, pool.winners + at + patch.channel + i,
                      patch.count - i);
        }
      }
    }
  }
  return pooled;
}

// In bf16 the pool must choose among the values as they would have been stored, where more are
// equal.
template <Function Kind>
void round_patch(const Patch& patch, const Sink& sink) {
  const Tag tag;
  const hn::Rebind<hwy::bfloat16_t, Tag> halves;
  const Vector parameter = hn::Set(tag, static_cast<float>(sink.activation.parameter));
  for (int64_t i = 0; i < patch.count; i += lanes) {
    const Vector bias = sink.bias != nullptr
                            ? load_up_to(tag, sink.bias + patch.channel + i, patch.count - i)
                            : hn::Zero(tag);
    for (int64_t row = 0; row < patch.planes * patch.height; ++row) {
      float* at =
          patch.values + row / patch.height * patch_plane + row % patch.height * patch_row + i;
      for (int64_t column = 0; column < patch.width; ++column, at += group) {
        const Vector value = activate<Kind>(parameter, hn::Add(hn::Load(tag, at), bias));
        hn::Store(hn::PromoteTo(tag, hn::DemoteTo(halves, value)), tag, at);
      }
    }
  }
}

template <Function Kind>
void deliver(const Patch& described, const Sink& sink, const Volume& volume) {
  const Tag tag;
  const Patch patch = described;
  const Vector parameter = hn::Set(tag, static_cast<float>(sink.activation.parameter));
  HWY_ALIGN float bias[group] = {};
  for (int64_t i = 0; sink.bias != nullptr && i < patch.count; i += lanes) {
    hn::Store(load_up_to(tag, sink.bias + patch.channel + i, patch.count - i), tag, bias + i);
  }
  std::byte* const values = sink.values;
  const std::byte* const addend = sink.addend;
  const bool narrow = sink.narrow;
  const int64_t first = volume.offset(patch.corner) + patch.channel;
  const int64_t row_floats = volume.width * volume.channels;
  const int64_t pixel_floats = volume.channels;
  for (int64_t row = 0; row < patch.height; ++row) {
    for (int64_t column = 0; column < patch.width; ++column) {
      const float* from = patch.values + row * patch_row + column * group;
      const int64_t at = first + row * row_floats + column * pixel_floats;
      for (int64_t i = 0; i < patch.count; i += lanes) {
        Vector value = hn::Add(hn::Load(tag, from + i), hn::Load(tag, bias + i));
        if (addend != nullptr) {
          value = hn::Add(value, load_row(addend, narrow, at + i, at + patch.count));
        }
        store_row(activate<Kind>(parameter, value), values, narrow, at + i, at + patch.count);
      }
    }
  }
}

void transform_products(const Problem& problem, const Slab& slab, const Block& block, Range rows,
                        Range channels, const Sink& sink) {
  const Volume& volume = problem.output;
  auto finish = deliver<Function::none>;
  auto round = round_patch<Function::none>;
  engine::with_constant(sink.activation.kind, [&](auto kind) {
    finish = deliver<decltype(kind)::value>;
    round = round_patch<decltype(kind)::value>;
  });
  HWY_ALIGN float values[2 * patch_plane];
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t tile = row % block.tiles;
    const int64_t plane = block.first_plane + row / block.tiles * sink.planes_at_once();
    Patch patch{values, problem.corner(block.first_tile + tile, plane),
                std::min(sink.planes_at_once(), volume.planes - plane)};
    patch.height = std::min<int64_t>(problem.tile_side, volume.height - patch.corner.row);
    patch.width = std::min<int64_t>(problem.tile_side, volume.width - patch.corner.column);
    for (patch.channel = channels.begin; patch.channel < channels.end; patch.channel += group) {
      patch.count = std::min(group, channels.end - patch.channel);
      for (int64_t i = 0; i < patch.planes; ++i) {
        const float* products =
            slab.at(0, block.row_of(plane + i) + tile) + patch.channel - channels.begin;
        transform_channels<ToResults>(
            problem.tile_side, patch.count,
            packed(products, patch_side(problem.tile_side), slab.position_stride),
            {values + i * patch_plane, patch_row, group});
      }
      if (sink.pool.planes > 0 && sink.narrow) {
        round(patch, sink);
        deliver<Function::none>(pool_patch(patch, sink.pool, problem.tile_side / 2),
                                {sink.values, sink.narrow}, sink.pool.result);
      } else if (sink.pool.planes > 0) {
        finish(pool_patch(patch, sink.pool, problem.tile_side / 2), sink, sink.pool.result);
      } else {
        finish(patch, sink, volume);
      }
    }
  }
}

}  // namespace cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu::winograd {

HWY_EXPORT(transform_products);

void transform_products(const Problem& problem, const Slab& slab, const Block& block, Range rows,
                        Range channels, const Sink& sink) {
  HWY_DYNAMIC_DISPATCH(transform_products)(problem, slab, block, rows, channels, sink);
}

}  // namespace cpu::winograd
#endif

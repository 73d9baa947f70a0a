// A tile is a few rows by a few panels, and stays in registers for all of the depth. Its panels lie
// far apart, each in a stream that runs through a share of the weights, since several streams keep
// more cache misses in flight than one.
//
// With integer weights, a line of a panel meets four codes of a row, and each lane sums their four
// products. After each run of the row's codes the sums become floats, and are multiplied by both
// scales.
#include "plugins/backends/cpu/simd/stored_block.hpp"

#include <algorithm>
#include <cstring>

#include "plugins/backends/cpu/simd/prefetch.hpp"
#include "plugins/backends/ops/stored.hpp"

#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS CPU_UNUSED_TARGETS
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/stored_block.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {
namespace {

using engine::RoundRows;
using engine::StoredMatrix;
using engine::WeightFormat;
using IntegerTag = hn::RebindToSigned<Tag>;
using ByteTag = hn::Repartition<uint8_t, Tag>;
using CodeTag = hn::Repartition<int8_t, Tag>;
using PairTag = hn::Repartition<int16_t, Tag>;
using Integers = hn::Vec<IntegerTag>;
using Bytes = hn::Vec<ByteTag>;
using Codes = hn::Vec<CodeTag>;

constexpr int64_t block_depth = StoredMatrix::block_depth;
constexpr int64_t line_bytes = StoredMatrix::line_bytes;
constexpr int panel_vectors = StoredMatrix::panel_columns / lanes;
// Without VNNI, x86 sums only pairs of products, into 16 bits that saturate.
constexpr bool sums_quads = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3_DL;

// Integer weights need two registers for each sum.
template <WeightFormat Format>
constexpr int wide_panels =
    HWY_MAX(1, (Format == WeightFormat::bf16 ? tile_vectors : 2) / panel_vectors);
template <WeightFormat Format>
constexpr int tallest =
    HWY_MIN(tile_rows, (HWY_REGISTERS * 3 / 4) / panel_vectors / wide_panels<Format> /
                           (Format == WeightFormat::bf16 ? 1 : 2));

constexpr int64_t ahead_bytes = 2048;

struct Tile {
  int64_t row;
  int64_t panel;
  int64_t panel_step;  // from one stream to the next
  // In each block it fetches this many bytes of each stream, from this far into its own panel on.
  int64_t fetch_pace;
  int64_t fetch_start;
};

template <int Panels>
struct Streams {
  HWY_INLINE Streams(const StoredBlock& block, const Tile& tile)
      : pace(tile.fetch_pace), fetched(tile.fetch_start) {
    for (int i = 0; i < Panels; ++i) {
      const int64_t panel = tile.panel + i * tile.panel_step;
      const bool exists = panel < block.first_panel + block.panels;
      starts[i] = block.weights + (exists ? panel : tile.panel) * block.matrix.panel_bytes();
    }
  }

  // Where a vector's columns start, for a part of the panels with so many bytes for each column.
  [[nodiscard]] HWY_INLINE const uint8_t* at(int vector, int64_t offset, int64_t bytes) const {
    return starts[vector / panel_vectors] + offset + vector % panel_vectors * lanes * bytes;
  }
  [[nodiscard]] HWY_INLINE Bytes line(int vector, int64_t offset) const {
    return hn::Load(ByteTag(), at(vector, offset, StoredMatrix::column_bytes));
  }
  HWY_INLINE void fetch() {
    for (int64_t at = 0; at < pace; at += line_bytes) {
      for (const uint8_t* start : starts) {
        prefetch_to_second_cache(start + fetched + at);
      }
    }
    fetched += pace;
  }

  const uint8_t* starts[Panels];
  int64_t pace;
  int64_t fetched;
};

HWY_INLINE Codes quad_at(const int8_t* codes) {
  int32_t quad = 0;
  std::memcpy(&quad, codes, sizeof(quad));
  return hn::BitCast(CodeTag(), hn::Set(IntegerTag(), quad));
}

HWY_INLINE Integers widened_pairs(hn::Vec<PairTag> pairs) {
  return hn::WidenMulPairwiseAdd(IntegerTag(), pairs, hn::Set(PairTag(), 1));
}

// Adds the products of unsigned weights with codes. The int4 ones of a whole block fit 16 bits,
// and may be left in pairs of those.
template <WeightFormat Format>
HWY_INLINE Integers add_products(Bytes weights, Codes codes, Integers sums) {
  if constexpr (sums_quads) {
    return hn::SumOfMulQuadAccumulate(IntegerTag(), weights, codes, sums);
  } else if constexpr (Format == WeightFormat::int4) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(PairTag(), weights, codes);
    return hn::BitCast(IntegerTag(), hn::Add(hn::BitCast(PairTag(), sums), pairs));
  } else {
    // As signed numbers whose signs move to the codes, two products fit too.
    const Codes signs = hn::BitCast(CodeTag(), hn::Xor(weights, hn::Set(ByteTag(), 128)));
    const auto pairs = hn::SatWidenMulPairwiseAdd(PairTag(), hn::BitCast(ByteTag(), hn::Abs(signs)),
                                                  hn::IfNegativeThenNegOrUndefIfZero(signs, codes));
    return hn::Add(sums, widened_pairs(pairs));
  }
}

template <WeightFormat Format, int Panels>
HWY_INLINE Bytes weights_at(const Streams<Panels>& streams, int vector, int64_t offset,
                            int64_t quad) {
  if constexpr (Format == WeightFormat::int8) {
    return streams.line(vector, offset + quad * line_bytes);
  } else {
    const auto both = hn::BitCast(PairTag(), streams.line(vector, offset + quad % 4 * line_bytes));
    return hn::And(hn::BitCast(ByteTag(), quad < 4 ? both : hn::ShiftRight<4>(both)),
                   hn::Set(ByteTag(), 15));
  }
}

template <WeightFormat Format, int Rows, int Vectors, int Panels>
HWY_INLINE void sum_integers(const StoredBlock& block, int64_t first_row, Streams<Panels>& streams,
                             Vector (&sums)[Rows][Vectors]) {
  constexpr bool is_int4 = Format == WeightFormat::int4;
  constexpr int64_t run = RoundRows::run_for(Format);
  constexpr int64_t block_runs = block_depth / run;
  constexpr int64_t run_bytes = StoredMatrix{Format}.block_bytes() / block_runs;
  const int64_t runs = block.matrix.blocks() * block_runs;
  const int8_t* codes = static_cast<const int8_t*>(block.left) + first_row * runs * run;
  const float* scales = block.scales + first_row * runs;
  const int32_t* offsets = block.offsets + first_row * runs;
  int64_t offset = block.matrix.scale_bytes();
  for (int64_t index = 0; index < runs; ++index, offset += run_bytes, codes += run) {
    if (index % block_runs == 0) {
      streams.fetch();
    }
    const auto correction = [&](int row) HWY_ATTR {
      return hn::ShiftRight<(is_int4 ? 4 : 0)>(hn::Set(IntegerTag(), offsets[row * runs + index]));
    };
    Integers exact[Rows][Vectors];
    HWY_UNROLL(24)
    for (int i = 0; i < Rows * Vectors; ++i) {
      exact[i / Vectors][i % Vectors] =
          sums_quads ? correction(i / Vectors) : hn::Zero(IntegerTag());
    }
    HWY_UNROLL(8)
    for (int64_t quad = 0; quad < run / 4; ++quad) {
      Bytes weights[Vectors];
      HWY_UNROLL(4)
      for (int i = 0; i < Vectors; ++i) {
        weights[i] = weights_at<Format>(streams, i, offset, quad);
      }
      HWY_UNROLL(6)
      for (int row = 0; row < Rows; ++row) {
        const Codes four = quad_at(codes + row * runs * run + 4 * quad);
        HWY_UNROLL(4)
        for (int i = 0; i < Vectors; ++i) {
          exact[row][i] = add_products<Format>(weights[i], four, exact[row][i]);
        }
      }
    }
    HWY_UNROLL(4)
    for (int i = 0; i < Vectors; ++i) {
      const uint8_t* stored = streams.at(i, index / block_runs * line_bytes / 2, sizeof(uint16_t));
      const Vector of_weights = load_bf16_up_to(reinterpret_cast<const uint16_t*>(stored), lanes);
      HWY_UNROLL(6)
      for (int row = 0; row < Rows; ++row) {
        Integers total = exact[row][i];
        if constexpr (is_int4 && !sums_quads) {
          total = hn::Add(widened_pairs(hn::BitCast(PairTag(), total)), correction(row));
        }
        const Vector scale = hn::Mul(of_weights, hn::Set(Tag(), scales[row * runs + index]));
        sums[row][i] = hn::MulAdd(hn::ConvertTo(Tag(), total), scale, sums[row][i]);
      }
    }
  }
}

// A line's even steps are in the low halves of its words, and the odd ones in the high halves.
template <bool Odd, int Rows, int Vectors, int Panels>
HWY_INLINE void add_bf16_step(const float* left, int64_t depth, const Streams<Panels>& streams,
                              int64_t offset, Vector (&sums)[Rows][Vectors]) {
  Vector weights[Vectors];
  HWY_UNROLL(4)
  for (int i = 0; i < Vectors; ++i) {
    const Integers pairs = hn::BitCast(IntegerTag(), streams.line(i, offset));
    weights[i] = hn::BitCast(
        Tag(), Odd ? hn::And(pairs, hn::Set(IntegerTag(), -0x10000)) : hn::ShiftLeft<16>(pairs));
  }
  for_each_sum(sums, [&](Vector& sum, int row, int64_t column) HWY_ATTR {
    sum = hn::MulAdd(hn::Set(Tag(), left[row * depth]), weights[column / lanes], sum);
  });
}

template <int Rows, int Vectors, int Panels>
HWY_INLINE void sum_bf16(const StoredBlock& block, int64_t first_row, Streams<Panels>& streams,
                         Vector (&sums)[Rows][Vectors]) {
  const int64_t depth = block.matrix.depth;
  const float* left = static_cast<const float*>(block.left) + first_row * depth;
  int64_t step = 0;
  while (step + 1 < depth) {
    streams.fetch();
    for (const int64_t end = std::min(step + block_depth, depth - 1); step < end; step += 2) {
      add_bf16_step<false>(left + step, depth, streams, step * line_bytes / 2, sums);
      add_bf16_step<true>(left + step + 1, depth, streams, step * line_bytes / 2, sums);
    }
  }
  if (step < depth) {
    add_bf16_step<false>(left + step, depth, streams, step * line_bytes / 2, sums);
  }
}

template <WeightFormat Format, int Rows, int Panels>
HWY_NOINLINE void multiply_stored_tile(const StoredBlock& block, const Tile& tile) {
  const Tag tag;
  Streams<Panels> streams(block, tile);
  Vector sums[Rows][Panels * panel_vectors];
  for_each_sum(sums,
               [](Vector& sum, int /*row*/, int64_t /*i*/) HWY_ATTR { sum = hn::Zero(Tag()); });
  if constexpr (Format == WeightFormat::bf16) {
    sum_bf16(block, tile.row, streams, sums);
  } else {
    sum_integers<Format>(block, tile.row, streams, sums);
  }
  constexpr int64_t width = StoredMatrix::panel_columns;
  const int64_t stride = block.matrix.columns;
  const int64_t end = std::min((block.first_panel + block.panels) * width, stride);
  const float* bias = block.bias;
  const float* addend = block.addend;
  float* result = block.result;
  for_each_sum(sums, [&](Vector sum, int row, int64_t i) HWY_ATTR {
    const int64_t column = (tile.panel + i / width * tile.panel_step) * width + i % width;
    const int64_t at = (tile.row + row) * stride + column;
    if (const int64_t count = end - column; count > 0) {
      sum = bias != nullptr ? hn::Add(sum, load_up_to(tag, bias + column, count)) : sum;
      sum = addend != nullptr ? hn::Add(sum, load_up_to(tag, addend + at, count)) : sum;
      store_up_to(sum, tag, result + at, count);
    }
  });
}

template <WeightFormat Format, int Panels, int Rows>
auto tile_of(int64_t rows) {
  if constexpr (Rows > 1) {
    if (rows < Rows) {
      return tile_of<Format, Panels, Rows - 1>(rows);
    }
  }
  return multiply_stored_tile<Format, Rows, Panels>;
}

// One tile of rows fetches a little ahead of itself. Several each fetch a share of the next panels.
template <WeightFormat Format, int Panels = wide_panels<Format>, int Rows = tallest<Format>>
void multiply_in_tiles(const StoredBlock& block) {
  const int64_t down = divide_up(block.rows, Rows);
  const int64_t across = divide_up(block.panels, Panels);
  const int64_t panel_bytes = block.matrix.panel_bytes();
  const int64_t pace = divide_up(panel_bytes, down * block.matrix.blocks());
  for (int64_t panel = block.first_panel; panel < block.first_panel + across; ++panel) {
    for (int64_t i = 0, row = 0; i < down; ++i) {
      const int64_t height = block.rows / down + (i < block.rows % down ? 1 : 0);
      const int64_t start = down == 1 ? ahead_bytes : panel_bytes + i * panel_bytes / down;
      tile_of<Format, Panels, Rows>(height)(block, {row, panel, across, pace, start});
      row += height;
    }
  }
}

}  // namespace

void multiply_stored(const StoredBlock& block) {
  switch (block.matrix.format) {
    case WeightFormat::int4: multiply_in_tiles<WeightFormat::int4>(block); break;
    case WeightFormat::int8: multiply_in_tiles<WeightFormat::int8>(block); break;
    default: multiply_in_tiles<WeightFormat::bf16>(block);
  }
}

template <int64_t Run>
void round_runs(const float* x, int64_t depth, int8_t* codes, float* scales, int32_t* offsets) {
  constexpr int vectors = Run / lanes;
  const hn::Rebind<int8_t, Tag> narrow;
  for (int64_t first = 0; first < round_up(depth, block_depth); first += Run) {
    Vector values[vectors];
    // As integers, magnitudes keep their order, and a NaN is the largest.
    Integers bits = hn::Zero(IntegerTag());
    for (int i = 0; i < vectors; ++i) {
      const int64_t at = std::min(first + i * lanes, depth);
      values[i] = load_up_to(Tag(), x + at, depth - at);
      bits = hn::Max(bits, hn::BitCast(IntegerTag(), hn::Abs(values[i])));
    }
    const auto largest = pb::bit_cast<float>(hn::ReduceMax(IntegerTag(), bits));
    const Vector factor =
        hn::Set(Tag(), largest > RoundRows::negligible ? RoundRows::largest_code / largest : 0);
    Integers sum = hn::Zero(IntegerTag());
    for (int i = 0; i < vectors; ++i) {
      const Integers rounded = hn::NearestInt(hn::Mul(values[i], factor));
      sum = hn::Add(sum, rounded);
      hn::StoreU(hn::DemoteTo(narrow, rounded), narrow, codes + first + i * lanes);
    }
    *scales++ = largest * (1 / RoundRows::largest_code);
    *offsets++ = hn::GetLane(hn::Mul(hn::SumOfLanes(IntegerTag(), sum),
                                     hn::Set(IntegerTag(), RoundRows::offset_factor)));
  }
}

void round_row(const float* x, int64_t depth, int64_t run, int8_t* codes, float* scales,
               int32_t* offsets) {
  (run == block_depth ? round_runs<block_depth> : round_runs<block_depth / 2>)(x, depth, codes,
                                                                               scales, offsets);
}

std::string stored_target() {
  return hwy::TargetName(HWY_TARGET);
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(multiply_stored);
HWY_EXPORT(round_row);
HWY_EXPORT(stored_target);

void multiply_stored(const StoredBlock& block) {
  HWY_DYNAMIC_DISPATCH(multiply_stored)(block);
}

void round_row(const float* x, int64_t depth, int64_t run, int8_t* codes, float* scales,
               int32_t* offsets) {
  HWY_DYNAMIC_DISPATCH(round_row)(x, depth, run, codes, scales, offsets);
}

std::string stored_target() {
  return HWY_DYNAMIC_DISPATCH(stored_target)();
}

}  // namespace cpu
#endif

// A tile of up to 6 pixels by 4 vectors (2 where there are only 16 registers) stays in registers
// through all runs of its windows. Meanwhile it prefetches the windows and results of the tiles
// after it, and a share of the filters that come next.
#include "plugins/backends/cpu/simd/indirect.hpp"

#include <algorithm>

#include "plugins/backends/cpu/simd/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/backends/cpu/simd/indirect.cpp"
#include <hwy/foreach_target.h>

// This must come after foreach_target.h.
#include "plugins/backends/cpu/simd/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cpu::HWY_NAMESPACE {
namespace {

// Fewer rows than this would wait on their own sums.
constexpr int least_busy_rows = 4;

// `Whole` says that the last vector has no columns to spare.
template <bool Whole, int Rows, int Vectors>
HWY_INLINE void finish(const Windows& windows, Vector (&sums)[Rows][Vectors], int64_t pixel,
                       int64_t column) {
  const Tag tag;
  constexpr int64_t whole = (Whole ? Vectors : Vectors - 1) * lanes;
  const auto rest = static_cast<size_t>(windows.columns - column - whole);
  const int64_t stride = windows.result_stride;
  const auto add_rows = [&](const float* from, int64_t step) HWY_ATTR {
    for_each_sum(sums, [&](Vector& sum, int row, int64_t i) HWY_ATTR {
      const float* at = from + row * step + i;
      sum = hn::Add(sum, i < whole ? hn::LoadU(tag, at) : hn::LoadN(tag, at, rest));
    });
  };
  if (windows.bias != nullptr) {
    add_rows(windows.bias + column, 0);
  }
  if (windows.addend != nullptr) {
    add_rows(windows.addend + pixel * stride + column, stride);
  }
  if (windows.activation.has_bounds()) {
    const Vector least = hn::Zero(tag);
    const Vector most = hn::Set(tag, windows.activation.most);
    for_each_sum(sums,
                 [&](Vector& sum, auto... /*place*/) HWY_ATTR { sum = clamped(sum, least, most); });
  }
  float* const to = windows.result + pixel * stride + column;
  for_each_sum(sums, [&](Vector& sum, int row, int64_t i) HWY_ATTR {
    if (i < whole) {
      hn::StoreU(sum, tag, to + row * stride + i);
    } else {
      hn::StoreN(sum, tag, to + row * stride + i, rest);
    }
  });
}

// For the tile after the next, since a line from another core can take longer than a shallow tile.
template <int Vectors>
HWY_INLINE void prefetch_results(const Windows& windows, int64_t pixel, int64_t column) {
  const int64_t offset = (pixel + 2 * tile_rows) * windows.result_stride + column;
  HWY_UNROLL(4)
  for (int64_t i = 0; i < Vectors * lanes; i += line_floats) {
    prefetch_to_write(windows.result + offset + i);
    if (windows.addend != nullptr && windows.addend != windows.result) {
      __builtin_prefetch(windows.addend + offset + i);
    }
  }
}

template <int Rows, int Vectors>
void convolve_tile(const Windows& windows, int64_t pixel, int64_t column, const float* filters,
                   FiltersAhead& ahead) {
  constexpr int64_t width = Vectors * lanes;
  Vector sums[Rows][Vectors];
  for_each_sum(sums, [](Vector& sum, auto... /*place*/) HWY_ATTR { sum = hn::Zero(Tag()); });
  const int64_t end = windows.first + windows.count;
  const int64_t rounds_end = end - windows.count % steps_in_round;
  const int64_t pace = ahead.bytes_for_each_round;
  const char* upcoming = ahead.address;
  int64_t cold_rows = Rows;
  const float* const* table = windows.table + pixel;
  for (int64_t run = 0; run < windows.runs; ++run, table += windows.table_stride) {
    const float* sources[Rows];
    bool is_padding = true;
    HWY_UNROLL(6)
    for (int row = 0; row < Rows; ++row) {
      sources[row] = table[row];
      is_padding = is_padding && table[row] == windows.padding;
    }
    if (is_padding) {
      filters += windows.count * width;
      continue;
    }
    int64_t at = windows.first;
    for (; at < rounds_end; at += steps_in_round, filters += steps_in_round * width) {
      if (HWY_UNLIKELY(cold_rows > 0)) {
        prefetch_results<Vectors>(windows, pixel + --cold_rows, column);
      }
      // Each line of a window lasts four rounds, in which all of the next tile's get their turn.
      const float* const* next =
          table + Rows + static_cast<uint64_t>(at) / steps_in_round * 2 % pixels_ahead;
      prefetch_to_second_cache(next[0] + at);
      prefetch_to_second_cache(next[1] + at);
      HWY_UNROLL(4)
      for (int step = 0; step < steps_in_round; ++step) {
        if (step < Vectors) {
          prefetch_to_second_cache(upcoming);
          upcoming += pace;
        }
        add_step(sums, sources, at + step, filters + step * width);
      }
      // Or GCC gives each row an address of its own, and runs out of registers.
      asm("" : "+r"(at));
    }
    HWY_UNROLL(1)
    for (; at < end; ++at, filters += width) {
      add_step(sums, sources, at, filters);
    }
  }
  ahead.address = upcoming;
  while (cold_rows > 0) {
    prefetch_results<Vectors>(windows, pixel + --cold_rows, column);
  }
  if (column + width <= windows.columns) {
    finish<true>(windows, sums, pixel, column);
  } else {
    finish<false>(windows, sums, pixel, column);
  }
}

template <int Rows, int Vectors = tile_vectors>
HWY_INLINE auto tile_of_width(int64_t columns) {
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * lanes) {
      return tile_of_width<Rows, Vectors - 1>(columns);
    }
  }
  return convolve_tile<Rows, Vectors>;
}

template <int Rows>
HWY_INLINE int64_t convolve_rows(const Windows& windows, int64_t pixel, FiltersAhead& ahead) {
  const float* filters = windows.filters;
  for (int64_t column = 0; column < windows.columns; column += windows.panel) {
    tile_of_width<Rows>(std::min(windows.panel, windows.columns - column))(windows, pixel, column,
                                                                           filters, ahead);
    filters += windows.panel_stride;
  }
  return Rows;
}

}  // namespace

void convolve_windows(const Windows& windows, FiltersAhead& ahead) {
  for (int64_t pixel = 0; pixel < windows.pixels;) {
    // The tiles are nearly equal, so that none is left with too few rows.
    const int64_t rest = windows.pixels - pixel;
    const int64_t rows =
        rest > 5 * tile_rows ? tile_rows : divide_up(rest, divide_up(rest, tile_rows));
    if (rows == tile_rows) {
      pixel += convolve_rows<tile_rows>(windows, pixel, ahead);
    } else if (rows > least_busy_rows) {
      pixel += convolve_rows<tile_rows - 1>(windows, pixel, ahead);
    } else if (rows == least_busy_rows) {
      pixel += convolve_rows<least_busy_rows>(windows, pixel, ahead);
    } else {
      pixel += convolve_rows<1>(windows, pixel, ahead);
    }
  }
}

int64_t tile_floats() {
  return tile_columns;
}

}  // namespace cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cpu {

HWY_EXPORT(convolve_windows);
HWY_EXPORT(tile_floats);

void convolve_windows(const Windows& windows, FiltersAhead& ahead) {
  HWY_DYNAMIC_DISPATCH(convolve_windows)(windows, ahead);
}

int64_t tile_floats() {
  return HWY_DYNAMIC_DISPATCH(tile_floats)();
}

}  // namespace cpu
#endif

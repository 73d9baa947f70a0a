// One thread's product of a few pixels' windows with packed filters. The windows are read where
// they lie, through a table of addresses.
#pragma once

#include "plugins/backends/cpu/simd/functions.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {

// Past its last pixel, each row of the table has this many more addresses, which are prefetched.
constexpr int64_t pixels_ahead = 8;
// The kernel prefetches once in this many steps of the depth.
constexpr int64_t steps_in_round = 4;

// Filters that are needed next, to be fetched at an even pace.
struct FiltersAhead {
  const char* address;
  int64_t bytes_for_each_round;  // of each vector of each tile
};

// result = bounds(windows filters + bias + addend). A window is so many runs of memory.
struct Windows {
  int64_t pixels;
  int64_t runs;
  const float* const* table;  // [run][pixel]
  int64_t table_stride;
  const float* padding;  // what the table holds for a run of zeros
  int64_t first;         // the floats of each run that are read
  int64_t count;

  // [panel][run][float][column]. The last panel has only as many vectors as it needs.
  const float* filters;
  int64_t panel;  // columns, in whole vectors and at most tile_floats()
  int64_t panel_stride;
  int64_t columns;

  float* result;
  int64_t result_stride;
  const float* addend;         // may be null, or the result itself
  const float* bias;           // may be null
  SplitActivation activation;  // only its bounds are applied
};

void convolve_windows(const Windows& windows, FiltersAhead& ahead);

// The columns of a register tile.
int64_t tile_floats();

}  // namespace cpu

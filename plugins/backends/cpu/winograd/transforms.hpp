// The transforms to and from the positions. Each call is one thread's work.
#pragma once

#include "plugins/backends/cpu/winograd/problem.hpp"
#include "plugins/backends/graph/functions.hpp"

namespace cpu::winograd {

// A tile goes through a transform in buffers of this many channels, which stay in the first cache.
constexpr int64_t group = 64;

// A matrix for each position, with a block's rows and a column for each channel.
struct Slab {
  float* values;
  int64_t row_stride;
  int64_t position_stride;

  [[nodiscard]] float* at(int64_t position, int64_t row = 0) const {
    return values + position * position_stride + row * row_stride;
  }
  [[nodiscard]] Slab starting_at(float* first) const {
    return {first, row_stride, position_stride};
  }
};

// A FoldedPool. A winner is a place in its window, counted in row-major order.
struct Pool {
  int64_t planes = 0;
  Volume result;
  uint8_t* winners = nullptr;
};

// A tensor to be transformed. For a gradient, `values` and `results` are those after the epilogue.
struct Source {
  Volume volume;
  const std::byte* values;
  bool narrow;  // both are bf16, and not fp32
  engine::Activation activation;
  const std::byte* results = nullptr;
  Pool pool;
};

// Where results go, by way of the bias, the pool or the addend, and the activation.
struct Sink {
  std::byte* values;
  bool narrow;  // these and the addend are bf16, and not fp32
  const float* bias = nullptr;
  engine::Activation activation;
  Pool pool;
  const std::byte* addend = nullptr;

  // The planes of products that make one plane of results.
  [[nodiscard]] int64_t planes_at_once() const { return std::max<int64_t>(pool.planes, 1); }
};

struct Range {
  int64_t begin;
  int64_t end;
};

// For these rows of a block of input planes. The slab's columns are these channels.
void transform_inputs(const Problem& problem, const Source& source, const Block& block, Range rows,
                      Range channels, const Slab& slab);
// The adjoint of transform_products. It also adds each channel's values to `sums`, a padded row.
void transform_gradients(const Problem& problem, const Source& source, const Block& block,
                         Range rows, const Slab& slab, float* sums);
// Here a row stands for a tile in all of the sink's planes_at_once.
void transform_products(const Problem& problem, const Slab& slab, const Block& block, Range rows,
                        Range channels, const Sink& sink);

// Transformed filters, or their gradients, in the order that the products read them:
// [position][panel of outputs][tap][input][output within the panel].
struct FilterLayout {
  int64_t inputs;
  int64_t outputs;
  int64_t taps;
  int64_t panel;
  int tile_side;

  [[nodiscard]] int64_t columns() const { return round_up(outputs, line_floats); }
  [[nodiscard]] int64_t panels() const { return divide_up(outputs, panel); }
  [[nodiscard]] int64_t width(int64_t index) const {
    return std::min(panel, columns() - index * panel);
  }
  [[nodiscard]] int64_t position_stride() const { return odd_lines(taps * inputs * columns()); }
  [[nodiscard]] int64_t floats() const { return position_count(tile_side) * position_stride(); }
  [[nodiscard]] int64_t offset(int64_t position, int64_t index, int64_t tap) const {
    return position * position_stride() + (index * taps * panel + tap * width(index)) * inputs;
  }
  // The filters are transformed in pieces of one panel, one tap and a line of inputs.
  [[nodiscard]] int64_t pieces() const { return panels() * taps * divide_up(inputs, line_floats); }
};

inline FilterLayout filter_layout_of(const Problem& problem) {
  return {problem.input.channels, problem.output.channels, problem.products(), panel_floats(),
          problem.tile_side};
}

// `weights` are as the layer stores them. With `flipped`, the layout is its data gradient's.
void transform_filters(const FilterLayout& layout, int64_t piece, const float* weights,
                       bool flipped, float* filters);
// The adjoint, of the sum of `shares` gradients that lie one after another.
void transform_filter_gradients(const FilterLayout& layout, int64_t piece, const float* gradients,
                                int64_t shares, float* weights);

}  // namespace cpu::winograd

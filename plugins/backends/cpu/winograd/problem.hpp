// Winograd's F(4x4, 3x3): a 4x4 tile of results takes 36 products for each pair of channels, where
// the direct way takes 144. Inputs and filters are transformed to 36 positions; each position is
// then one matrix product over the channels; and the products are transformed back. F(6x6, 3x3)
// takes 64 for 324, but has larger filters, wastes more at the edges, and rounds more.
//
// Tensors are channels-last, and all between the transforms is fp32. A 3-D filter is a sum of 2-D
// ones, its `taps`, which are added up before the transform back. The data gradient is the same
// problem with flipped filters, and the weight gradient is its adjoint.
#pragma once

#include <algorithm>

#include "plugins/backends/cpu/simd/multiply.hpp"
#include "plugins/backends/graph/window.hpp"

namespace cpu::winograd {

constexpr int usual_tile = 4;
constexpr int large_tile = 6;
constexpr int filter_side = 3;

// Of the inputs that a tile reads, and of its positions.
constexpr int patch_side(int tile) {
  return tile + filter_side - 1;
}
constexpr int64_t position_count(int tile) {
  return int64_t{patch_side(tile)} * patch_side(tile);
}

struct Pixel {
  int64_t sample;
  int64_t plane;
  int64_t row;
  int64_t column;
};

// One sample of a tensor. A picture has one plane.
struct Volume {
  int64_t planes = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;

  [[nodiscard]] int64_t offset(const Pixel& at) const {
    return (((at.sample * planes + at.plane) * height + at.row) * width + at.column) * channels;
  }
};

inline Volume volume_of(const pb::Shape& shape) {
  const size_t rank = shape.size();
  return {rank == 5 ? shape[2] : 1, shape[rank - 2], shape[rank - 1], shape[1]};
}

// A run of tiles, counted through the batch, in a run of planes. Its matrices have one row for each
// tile of each plane, plane after plane.
struct Block {
  int64_t first_tile;
  int64_t tiles;
  int64_t first_plane;
  int64_t planes;

  [[nodiscard]] int64_t rows() const { return tiles * planes; }
  [[nodiscard]] int64_t row_of(int64_t plane) const { return (plane - first_plane) * tiles; }
};

// The rows of a block's results that a tap adds to, and the input rows that it reads for them.
struct Overlap {
  int64_t input_row;
  int64_t output_row;
  int64_t rows;
};

struct Problem {
  int64_t batch;
  Volume input;
  Volume output;
  int64_t taps;
  // Padding, which the data gradient's may make negative.
  int64_t front;
  int64_t top;
  int64_t left;
  int tile_side = usual_tile;
  bool along_depth = false;  // three taps take F(4, 3) too; see depth.hpp

  [[nodiscard]] int64_t positions() const { return position_count(tile_side); }
  // The matrix products of one position.
  [[nodiscard]] int64_t products() const { return along_depth ? patch_side(usual_tile) : taps; }
  [[nodiscard]] int64_t tiles_across() const { return divide_up(output.width, tile_side); }
  [[nodiscard]] int64_t tiles_down() const { return divide_up(output.height, tile_side); }
  [[nodiscard]] int64_t tiles() const { return batch * tiles_down() * tiles_across(); }
  [[nodiscard]] Pixel corner(int64_t tile, int64_t plane) const {
    const int64_t strip = tile / tiles_across();
    return {strip / tiles_down(), plane, strip % tiles_down() * tile_side,
            tile % tiles_across() * tile_side};
  }

  // Planes of padding are left out, and so are the products with them.
  [[nodiscard]] Block inputs_of(const Block& block) const {
    const int64_t start = block.first_plane - front;
    const int64_t first = std::clamp<int64_t>(start, 0, input.planes);
    const int64_t end = std::clamp(start + block.planes + taps - 1, first, input.planes);
    return {block.first_tile, block.tiles, first, end - first};
  }
  [[nodiscard]] Overlap overlap(const Block& block, int64_t tap) const {
    const int64_t first = std::max(block.first_plane, front - tap);
    const int64_t end = std::min(block.first_plane + block.planes, input.planes + front - tap);
    if (end <= first) {
      return {};
    }
    return {inputs_of(block).row_of(first - front + tap), block.row_of(first),
            (end - first) * block.tiles};
  }

  // Of the products, without the transforms.
  [[nodiscard]] double flops() const {
    int64_t rows = 0;
    for (int64_t tap = 0; tap < products(); ++tap) {
      rows += along_depth ? tiles() * divide_up(output.planes, usual_tile)
                          : overlap({0, tiles(), 0, output.planes}, tap).rows;
    }
    return 2 * static_cast<double>(rows) *
           static_cast<double>(positions() * input.channels * output.channels);
  }
};

// For a convolution from the shape `x` to the shape `y`.
inline Problem problem_of(const engine::Window& window, const pb::Shape& x, const pb::Shape& y) {
  const auto [depth, height, width] = engine::geometry_of(window, x, y);
  return {x[0], volume_of(x), volume_of(y), depth.size, depth.before, height.before, width.before};
}

inline Problem backwards(const Problem& forward) {
  return {forward.batch,
          forward.output,
          forward.input,
          forward.taps,
          forward.taps - 1 - forward.front,
          filter_side - 1 - forward.top,
          filter_side - 1 - forward.left};
}

}  // namespace cpu::winograd

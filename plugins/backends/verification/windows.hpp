// Which positions meet in a sliding window. Positions and taps count in row-major order.
#pragma once

#include "plugins/backends/engine/window.hpp"

namespace verification {

struct Spot {
  int64_t plane;
  int64_t row;
  int64_t column;
};

inline Spot spot_of(int64_t position, int64_t height, int64_t width) {
  return {position / width / height, position / width % height, position % width};
}

// Calls body(input, tap) for each tap of one result that is not in the padding.
template <class Body>
void for_each_input(const engine::Geometry& geometry, int64_t output, const Body& body) {
  const auto& [depth, height, width] = geometry;
  const Spot at = spot_of(output, height.output, width.output);
  for (int64_t plane = depth.first(at.plane); plane < depth.end(at.plane); ++plane) {
    for (int64_t row = height.first(at.row); row < height.end(at.row); ++row) {
      const int64_t line =
          (plane - depth.start(at.plane)) * height.size + row - height.start(at.row);
      for (int64_t column = width.first(at.column); column < width.end(at.column); ++column) {
        body((plane * height.input + row) * width.input + column,
             line * width.size + column - width.start(at.column));
      }
    }
  }
}

// Calls body(output, tap) for each result that reads one input.
template <class Body>
void for_each_reader(const engine::Geometry& geometry, int64_t input, const Body& body) {
  const auto& [depth, height, width] = geometry;
  const Spot at = spot_of(input, height.input, width.input);
  for (int64_t plane = depth.first_reader(at.plane); plane < depth.end_reader(at.plane); ++plane) {
    for (int64_t row = height.first_reader(at.row); row < height.end_reader(at.row); ++row) {
      const int64_t line =
          (at.plane - depth.start(plane)) * height.size + at.row - height.start(row);
      for (int64_t column = width.first_reader(at.column); column < width.end_reader(at.column);
           ++column) {
        body((plane * height.output + row) * width.output + column,
             line * width.size + at.column - width.start(column));
      }
    }
  }
}

}  // namespace verification

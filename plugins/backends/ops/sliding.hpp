// What convolutions and pools share: their shape rule, and which positions meet in a window.
#pragma once

#include <array>

#include "plugins/backends/graph/definition.hpp"
#include "plugins/backends/graph/window.hpp"

namespace engine {

// The number of spatial axes of the first input, which must be 1, 2 or 3.
size_t spatial_rank(const Definition& definition);
// The shape of what a window gives as it slides over `input`, with the same channels.
Shape slide(const Shape& input, const Window& window, bool round_up = false);

Attributes attributes_of(const Window& window);
Window window_of(const Attributes& attributes);

// Positions, and the taps of a window, count in row-major order.
class Sliding {
 public:
  struct Line : Axis {
    int64_t dilation = 1;
  };

  Sliding(const Window& window, const Shape& input, const Shape& output);

  // Calls body(input, tap) for each tap of one result that is not in the padding.
  template <class Body>
  void for_each_input(int64_t output, const Body& body) const {
    visit<0>(place_of(output, &Axis::output), 0, 0, &Axis::input, body,
             [](const Line& line, int64_t at, const auto& next) {
               for (int64_t tap = 0; tap < line.size; ++tap) {
                 const int64_t input = line.start(at) + tap * line.dilation;
                 if (input >= 0 && input < line.input) {
                   next(input, tap);
                 }
               }
             });
  }

  // Calls body(output, tap) for each result that reads one input.
  template <class Body>
  void for_each_reader(int64_t input, const Body& body) const {
    visit<0>(place_of(input, &Axis::input), 0, 0, &Axis::output, body,
             [](const Line& line, int64_t at, const auto& next) {
               for (int64_t output = line.end_reader(at); output-- > 0;) {
                 const int64_t distance = at - line.start(output);
                 if (distance >= line.size * line.dilation) {
                   break;
                 }
                 if (distance % line.dilation == 0) {
                   next(output, distance / line.dilation);
                 }
               }
             });
  }

  // Calls body(output, input) for each result whose window has this tap outside the padding.
  template <class Body>
  void for_each_use(int64_t tap, const Body& body) const {
    const Place at = place_of(tap, &Axis::size);
    const auto input_of = [&](size_t axis, int64_t output) {
      const int64_t input = lines.at(axis).start(output) + at.at(axis) * lines.at(axis).dilation;
      return input < lines.at(axis).input ? input : -1;
    };
    const auto& [depth, height, width] = lines;
    for (int64_t row = 0; row < depth.output * height.output; ++row) {
      const int64_t z = input_of(0, row / height.output);
      const int64_t y = input_of(1, row % height.output);
      for (int64_t column = 0; z >= 0 && y >= 0 && column < width.output; ++column) {
        if (const int64_t x = input_of(2, column); x >= 0) {
          body(row * width.output + column, (z * height.input + y) * width.input + x);
        }
      }
    }
  }

  // What an average divides by.
  [[nodiscard]] double divisor(int64_t output) const;

  std::array<Line, 3> lines;  // the leading ones may have length 1

 private:
  using Place = std::array<int64_t, 3>;
  [[nodiscard]] Place place_of(int64_t position, int64_t Axis::* length) const;

  // `along` calls its last argument with each place and tap on one axis.
  template <size_t Level, class Body, class Along>
  void visit(const Place& at, int64_t position, int64_t tap, int64_t Axis::* length,
             const Body& body, const Along& along) const {
    if constexpr (Level == 3) {
      body(position, tap);
    } else {
      const Line& line = std::get<Level>(lines);
      along(line, std::get<Level>(at), [&](int64_t place, int64_t line_tap) {
        visit<Level + 1>(at, position * (line.*length) + place, tap * line.size + line_tap, length,
                         body, along);
      });
    }
  }
};

}  // namespace engine

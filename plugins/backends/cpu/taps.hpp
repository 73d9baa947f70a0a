// Which places a convolution reads along one axis, in a form that suits the forward pass and the
// data gradient alike. The data gradient of a stride of s is s convolutions of stride 1, its
// phases, each of which writes every s-th place with some of the taps.
#pragma once

#include <array>

#include "plugins/backends/cpu/simd/multiply.hpp"
#include "plugins/backends/graph/window.hpp"

namespace cpu {

// Target i of the phase is the place `first + i * spacing`. For each tap it reads the source at
// `i * step + shift`, unless that is padding.
struct Phase {
  struct Tap {
    int64_t index;  // in the window
    int64_t shift;
  };

  int64_t first = 0;
  int64_t spacing = 1;
  int64_t count = 1;
  int64_t step = 1;
  std::vector<Tap> taps{{0, 0}};  // by rising shifts
};

struct AxisTaps {
  int64_t sources = 1;
  int64_t targets = 1;
  int64_t size = 1;
  std::vector<Phase> phases{Phase()};

  [[nodiscard]] bool holds(int64_t source) const { return source >= 0 && source < sources; }
};

// Depth, height and width, of which the leading ones may have length 1.
using Taps = std::array<AxisTaps, 3>;

inline Taps forward_taps(const engine::Window& window, const pb::Shape& x, const pb::Shape& y) {
  Taps taps;
  const size_t rank = window.size.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    Phase phase{0, 1, y[axis + 2], window.stride[axis], {}};
    for (int64_t tap = 0; tap < window.size[axis]; ++tap) {
      phase.taps.push_back({tap, tap * window.dilation_of(axis) - window.before[axis]});
    }
    taps[3 - rank + axis] = {x[axis + 2], y[axis + 2], window.size[axis], {phase}};
  }
  return taps;
}

inline Taps backward_taps(const engine::Window& window, const pb::Shape& x, const pb::Shape& y) {
  Taps taps;
  const size_t rank = window.size.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    AxisTaps& along = taps[3 - rank + axis] = {y[axis + 2], x[axis + 2], window.size[axis], {}};
    const int64_t stride = window.stride[axis];
    for (int64_t first = 0; first < std::min(stride, along.targets); ++first) {
      Phase phase{first, stride, divide_up(along.targets - first, stride), 1, {}};
      for (int64_t tap = along.size; tap-- > 0;) {
        const int64_t start = first + window.before[axis] - tap * window.dilation_of(axis);
        if (start % stride == 0) {
          phase.taps.push_back({tap, start / stride});
        }
      }
      along.phases.push_back(phase);
    }
  }
  return taps;
}

}  // namespace cpu

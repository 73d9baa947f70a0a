// Lists which input each tap of each window reads.
#pragma once

#include "plugins/backends/engine/window.hpp"

namespace reference {

// Row-major positions within one channel.
struct Tap {
  int64_t output;
  int64_t input;
  int64_t tap;
};

// In the order of outputs, then of taps. Taps in the padding are left out.
inline std::vector<Tap> list_taps(const engine::Window& window, const pb::Shape& input,
                                  const pb::Shape& output) {
  const int64_t outputs = pb::element_count({output.begin() + 2, output.end()});
  const int64_t volume = pb::element_count(window.size);
  std::vector<Tap> taps;
  for (int64_t pair = 0; pair < outputs * volume; ++pair) {
    Tap tap{pair / volume, 0, pair % volume};
    int64_t output_rest = tap.output;
    int64_t tap_rest = tap.tap;
    int64_t input_stride = 1;
    bool inside = true;
    for (size_t axis = window.size.size(); axis-- > 0;) {
      const int64_t place = output_rest % output[axis + 2] * window.stride[axis] -
                            window.before[axis] + tap_rest % window.size[axis];
      inside = inside && place >= 0 && place < input[axis + 2];
      tap.input += place * input_stride;
      input_stride *= input[axis + 2];
      output_rest /= output[axis + 2];
      tap_rest /= window.size[axis];
    }
    if (inside) {
      taps.push_back(tap);
    }
  }
  return taps;
}

}  // namespace reference

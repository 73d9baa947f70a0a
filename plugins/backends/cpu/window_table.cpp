#include "plugins/backends/cpu/window_table.hpp"

#include <algorithm>

namespace cpu {

WindowTable::WindowTable(const engine::Window& window, const pb::Shape& x, const pb::Shape& y)
    : axes_(forward_taps(window, x, y)), pixel_floats_(x[1]), groups_(window.groups) {
  const auto is_itself = [](const AxisTaps& axis) {
    const Phase& only = axis.phases[0];
    return axis.size == 1 && only.taps[0].shift == 0 && only.step == 1 &&
           only.count == axis.sources;
  };
  if (std::ranges::all_of(axes_, is_itself)) {
    const int64_t pixels = pb::element_count(x) / pixel_floats_;
    axes_ = {AxisTaps(), AxisTaps(), AxisTaps{pixels, pixels, 1, {Phase{.count = pixels}}}};
  }
  const AxisTaps& width = axes_[2];
  const Phase& across = width.phases[0];
  const int64_t left = across.taps.front().shift;
  const int64_t right = across.taps.back().shift;
  const bool padded = left < 0 || (across.count - 1) * across.step + right >= width.sources;
  if (groups_ == 1 && right - left + 1 == width.size && (!padded || pixel_floats_ < line_floats)) {
    run_taps_ = width.size;
    copies_ = padded && run_taps_ > 1;
  }
  for (const Phase::Tap& front : axes_[0].phases[0].taps) {
    for (const Phase::Tap& top : axes_[1].phases[0].taps) {
      for (int64_t tap = 0; tap < width.size; tap += run_taps_) {
        shifts_.push_back({front.shift, top.shift, across.taps[tap].shift});
      }
    }
  }
  zeros_.resize(run_taps_ * pixel_floats_);
}

void WindowTable::fill(const float* x, const Part& part, const float** table, int64_t stride,
                       float* spare) const {
  const auto& [depth, height, width] = axes_;
  const int64_t step = width.phases[0].step;
  const int64_t floats = run_taps_ * pixel_floats_;
  // For a run that does not lie wholly within its line.
  const auto at_edge = [&](const float* line, int64_t column) -> const float* {
    const int64_t first = std::max<int64_t>(column, 0) * pixel_floats_;
    const int64_t end = std::min(column + run_taps_, axes_[2].sources) * pixel_floats_;
    if (end <= first) {
      return zeros();
    }
    std::fill_n(spare, floats, 0.0F);
    std::copy(line + first, line + end, spare + (first - column * pixel_floats_));
    return std::exchange(spare, spare + floats);
  };
  int64_t column = part.first_pixel % width.targets;
  int64_t row = part.first_pixel / width.targets % height.targets;
  int64_t plane = part.first_pixel / width.targets / height.targets;  // through the batch
  for (int64_t done = 0, count = 0; done < part.pixels; done += count, column = 0) {
    count = std::min(part.pixels - done, width.targets - column);
    const int64_t sample = plane / depth.targets;
    for (int64_t run = 0; run < part.runs; ++run) {
      const auto& shifts = shifts_[part.first_run + run];
      const int64_t front = (plane - sample * depth.targets) * depth.phases[0].step + shifts[0];
      const int64_t top = row * height.phases[0].step + shifts[1];
      const float** to = table + run * stride + done;
      if (!depth.holds(front) || !height.holds(top)) {
        std::fill_n(to, count, zeros());
        continue;
      }
      const float* line = x + ((sample * depth.sources + front) * height.sources + top) *
                                  width.sources * pixel_floats_;
      const int64_t left = column * step + shifts[2];
      int64_t begin = 0;
      int64_t end = count;
      for (; begin < end && left + begin * step < 0; ++begin) {
        to[begin] = at_edge(line, left + begin * step);
      }
      for (; end > begin && left + (end - 1) * step + run_taps_ > width.sources; --end) {
        to[end - 1] = at_edge(line, left + (end - 1) * step);
      }
      for (int64_t at = (left + begin * step) * pixel_floats_; begin < end;
           ++begin, at += step * pixel_floats_) {
        to[begin] = line + at;
      }
    }
    if (++row == height.targets) {
      row = 0;
      ++plane;
    }
  }
}

}  // namespace cpu

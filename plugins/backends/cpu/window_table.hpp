// Where the windows of a convolution lie in its channels-last input, as runs of memory. A run is
// the channels of one tap or, where those are few or nothing is padded, a whole row of taps.
#pragma once

#include "plugins/backends/cpu/taps.hpp"

namespace cpu {

class WindowTable {
 public:
  WindowTable(const engine::Window& window, const pb::Shape& x, const pb::Shape& y);

  [[nodiscard]] int64_t runs() const { return std::ssize(shifts_); }
  // Of one group, whose floats follow those of the group before.
  [[nodiscard]] int64_t run_floats() const { return run_taps_ * pixel_floats_ / groups_; }
  // Whether `fill` ever copies a run.
  [[nodiscard]] bool copies() const { return copies_; }
  // At least as long as a run of all groups.
  [[nodiscard]] const float* zeros() const { return zeros_.data(); }

  struct Part {
    int64_t first_pixel;  // of the result
    int64_t pixels;
    int64_t first_run;
    int64_t runs;
  };
  // Writes the addresses as [run][pixel]. A run that is partly padding is first copied to `spare`,
  // which has room for all of the part's.
  void fill(const float* x, const Part& part, const float** table, int64_t stride,
            float* spare) const;

 private:
  Taps axes_;
  int64_t pixel_floats_;
  int64_t groups_;
  int64_t run_taps_ = 1;
  bool copies_ = false;
  std::vector<std::array<int64_t, 3>> shifts_;  // of each run's first tap
  std::vector<float> zeros_;
};

}  // namespace cpu

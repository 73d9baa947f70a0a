// Times kernels on memory of their own, so that no weight is touched.
#pragma once

#include <limits>

#include "plugins/backends/device/allocation.hpp"

namespace engine {

class Scratch {
 public:
  static constexpr double never = std::numeric_limits<double>::infinity();

  // They hold random values, because zeros run faster than real data on some hardware.
  Scratch(Device& device, const Tensors& operands);

  // Sets an operand of one int64. Other integers are 0.
  void set(const Tensor& operand, int64_t value);

  [[nodiscard]] std::byte* address_of(const Tensor& whole) const {
    return static_cast<std::byte*>(addresses_[whole.buffer]);
  }

  // The fastest of a few runs. `never` for a kernel whose workspace does not fit.
  double seconds_of(const Kernel& kernel, double to_beat = never);

 private:
  double fastest_run(const std::function<void()>& run, std::span<const std::span<std::byte>> cold,
                     double to_beat);
  template <class T>
  void fill(std::byte* target, int64_t count);

  Device& device_;
  Allocation block_;
  std::vector<Allocation> held_;
  std::vector<void*> addresses_;
  std::vector<std::span<std::byte>> constants_;
};

}  // namespace engine

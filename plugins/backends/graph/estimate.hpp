// How far a correct kernel may be from fp64. Rounding errors add up like a random walk, so the
// bounds grow with the root of a sum's length, and not with the length, as the worst case does:
// that would excuse any result of a long sum.
#pragma once

#include <plugbench/abi/context.h>

#include <algorithm>
#include <cmath>

#include "plugins/backends/graph/tensor.hpp"

namespace engine {

// The largest relative error of one rounding, in the type that every kernel sums in.
constexpr double fp32_unit = 0x1p-24;
// For a handful of operations on one value.
constexpr double few_units = 16 * fp32_unit;

inline double unit_of(PbType type) {
  return type == pb::bfloat16 ? 0x1p-8 : (type == pb::float16 ? 0x1p-11 : fp32_unit);
}

// A value in fp64, and how far from it a kernel's may be.
struct Estimate {
  double value = 0;
  double tolerance = 0;
  double before = 0;  // for a result that the kernel only adds to
};

struct Sum {
  double value = 0;
  double squares = 0;
  int64_t terms = 0;
  double inherited = 0;  // how far the terms themselves may be off, together

  void add(double term) {
    value += term;
    squares += term * term;
    ++terms;
  }
  void add(Estimate term) {
    add(term.value);
    inherited += term.tolerance;
  }
  void add_product(Estimate a, Estimate b) {
    add(a.value * b.value);
    inherited += std::abs(a.value) * b.tolerance + (std::abs(b.value) + b.tolerance) * a.tolerance;
  }
  // About the size of the partial sums, whether the terms cancel or not.
  [[nodiscard]] double size() const { return std::sqrt(squares) + std::abs(value); }
  [[nodiscard]] Estimate in_fp32() const {
    return {value, few_units * std::sqrt(static_cast<double>(terms)) * size() + inherited};
  }
};

class Precision {
 public:
  Precision(int32_t precision, bool fast_algorithms)
      : fast_algorithms_(fast_algorithms), half_(precision == PB_PRECISION_FP16) {
    // TF32 may cut its operands off, which costs twice as much as rounding them.
    unit_ = precision == PB_PRECISION_TF32   ? 0x1p-10
            : precision == PB_PRECISION_BF16 ? unit_of(pb::bfloat16)
                                             : unit_of(half_ ? pb::float16 : pb::float32);
  }

  [[nodiscard]] double unit() const { return unit_; }
  [[nodiscard]] bool may_overflow() const { return half_; }
  // Values below this may be lost, and those above the other may overflow.
  [[nodiscard]] double smallest() const { return half_ ? 0x1p-23 : 1e-30; }
  [[nodiscard]] double largest() const { return half_ ? 0x1p14 : 1e37; }

  // A library may round its operands, or hold a partial result, in the narrow type.
  [[nodiscard]] Estimate of(const Sum& sum) const {
    return {sum.value, sum.in_fp32().tolerance + 8 * unit_ * sum.size() + smallest()};
  }
  // What Winograd's and Fourier's transforms add, as a share of the size of the sums around a
  // result, whose errors they spread over it. It is 0 where only direct algorithms may run.
  [[nodiscard]] double of_transforms() const {
    return fast_algorithms_ ? std::clamp(32 * unit_, 2048 * fp32_unit, 1.0 / 32) : 0;
  }

 private:
  bool fast_algorithms_;
  bool half_;
  double unit_;
};

}  // namespace engine

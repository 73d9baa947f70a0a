// Index arithmetic with no division, for which a GPU has no instruction: it takes about 20 others
// in 32 bits, and several times as many in 64.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <plugbench/portable.hpp>

namespace gpu {

PB_HOST_DEVICE inline int64_t ceil_divide(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

// Divides numbers from 0 to 2^31 - 2, by Granlund and Montgomery's multiplication and shift.
class Divisor {
 public:
  Divisor() : Divisor(1) {}
  // At least 1.
  explicit Divisor(int64_t value) : value_(value) {
    // Any larger divisor gives the same quotient, which is 0.
    const auto limited = static_cast<uint64_t>(std::min<int64_t>(value, INT32_MAX));
    shift_ = std::bit_width(limited - 1);
    multiplier_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - limited) << 32U) / limited + 1);
  }

  [[nodiscard]] PB_HOST_DEVICE int64_t value() const { return value_; }
  [[nodiscard]] PB_HOST_DEVICE int quotient(int number) const {
    const auto bits = static_cast<uint32_t>(number);
    return static_cast<int>((static_cast<uint32_t>(uint64_t{bits} * multiplier_ >> 32U) + bits) >>
                            shift_);
  }
  // For any number from 0, and as quick as the other within its range.
  [[nodiscard]] PB_HOST_DEVICE int64_t wide_quotient(int64_t number) const {
    return number < INT32_MAX ? quotient(static_cast<int>(number)) : number / value_;
  }
  [[nodiscard]] PB_HOST_DEVICE int remainder(int number) const {
    return number - quotient(number) * static_cast<int>(value_);
  }

 private:
  int64_t value_;
  uint32_t multiplier_;
  uint32_t shift_;
};

// An index into rows of one length, as a row and a column. It starts below 2^31 and moves in equal
// steps, as far as need be.
class Cursor {
 public:
  PB_HOST_DEVICE Cursor(const Divisor& length, int64_t first, int64_t step)
      : row(length.quotient(static_cast<int>(first))),
        column(length.remainder(static_cast<int>(first))),
        length_(length.value()),
        step_rows_(length.quotient(static_cast<int>(step))),
        step_columns_(length.remainder(static_cast<int>(step))) {}

  PB_HOST_DEVICE void advance() {
    column += step_columns_;
    const bool wraps = column >= length_;
    column -= wraps ? length_ : 0;
    row += step_rows_ + (wraps ? 1 : 0);
  }

  int64_t row;
  int64_t column;

 private:
  int64_t length_;
  int step_rows_;
  int step_columns_;
};

}  // namespace gpu

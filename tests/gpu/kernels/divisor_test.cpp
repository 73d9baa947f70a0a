#include "plugins/backends/cuda/kernels/divisor.hpp"

#include <doctest/doctest.h>

#include <vector>

namespace {

constexpr int64_t largest = INT32_MAX - 1;

std::vector<int64_t> divisors() {
  std::vector<int64_t> all{INT32_MAX, int64_t{5} << 32U};
  for (int64_t small = 1; small < 300; ++small) {
    all.push_back(small);
  }
  for (int64_t power = 512; power <= int64_t{1} << 32U; power *= 2) {
    all.insert(all.end(), {power - 1, power, power + 1, power / 3 * 2});
  }
  return all;
}

}  // namespace

TEST_CASE("a divisor is exact on both sides of its multiples, up to the largest number") {
  int wrong = 0;
  for (const int64_t value : divisors()) {
    const gpu::Divisor divisor(value);
    for (const int64_t near : {int64_t{0}, value, 7 * value, largest / value * value, largest}) {
      for (int64_t n = std::max<int64_t>(near - 2, 0); n <= std::min(near + 2, largest); ++n) {
        wrong += divisor.quotient(static_cast<int>(n)) != n / value ? 1 : 0;
        wrong += divisor.remainder(static_cast<int>(n)) != n % value ? 1 : 0;
      }
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("a cursor follows its index far past 32 bits") {
  constexpr int64_t step = 1'999'999'973;
  int wrong = 0;
  for (const int64_t length : divisors()) {
    gpu::Cursor at(gpu::Divisor(length), 12'345, step);
    for (int64_t index = 12'345; index < 30 * step; index += step, at.advance()) {
      wrong += at.row != index / length || at.column != index % length ? 1 : 0;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("a divisor's wide quotient is exact on both sides of 2^31") {
  int wrong = 0;
  for (const int64_t value : divisors()) {
    for (const int64_t n : {largest, largest + 1, largest + 2, (int64_t{5} << 32U) + 3}) {
      wrong += gpu::Divisor(value).wide_quotient(n) != n / value ? 1 : 0;
    }
  }
  CHECK(wrong == 0);
}

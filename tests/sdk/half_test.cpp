#include <doctest/doctest.h>

#include <cmath>
#include <plugbench/half.hpp>

namespace {

// Every finite value, and each point half-way to the next, against the format's definition.
template <class T>
void check_every_value(int fraction_bits, int bias) {
  const auto exact = [=](int bits) {
    const int exponent = bits >> fraction_bits;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    return std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
  };
  const int infinity = (2 * bias + 1) << fraction_bits;
  int wrong = 0;
  for (int bits = 0; bits < infinity; ++bits) {
    const auto value = static_cast<float>(exact(bits));
    const auto middle = static_cast<float>((exact(bits) + exact(bits + 1)) / 2);
    const bool right = T(value).bits == bits && T(-value).bits == (bits | 0x8000) &&
                       static_cast<float>(T(-value)) == -value &&
                       T(middle).bits == bits + bits % 2 &&
                       T(std::nextafter(middle, 0.0F)).bits == bits &&
                       T(std::nextafter(middle, INFINITY)).bits == bits + 1;
    wrong += right ? 0 : 1;
  }
  CHECK(wrong == 0);
  CHECK(static_cast<float>(T(-INFINITY)) == -INFINITY);
  CHECK(std::isnan(static_cast<float>(T(pb::bit_cast<float>(0x7f800001U)))));
}

}  // namespace

TEST_CASE("fp16 rounds to nearest with ties to even") {
  check_every_value<pb::Float16>(10, 15);
}

TEST_CASE("bf16 rounds to nearest with ties to even") {
  check_every_value<pb::Bfloat16>(7, 127);
}

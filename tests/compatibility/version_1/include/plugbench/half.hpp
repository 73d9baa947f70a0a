// The 16-bit floating-point types, as storage. Conversions round to nearest, ties to even.
#pragma once

#include <cstdint>
#include <cstring>
#include <plugbench/portable.hpp>

namespace pb {

template <class To, class From>
PB_HOST_DEVICE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

struct Bfloat16 {
  uint16_t bits;

  Bfloat16() = default;
  PB_HOST_DEVICE explicit Bfloat16(float value) : bits(narrow(value)) {}
  PB_HOST_DEVICE explicit operator float() const { return bit_cast<float>(uint32_t{bits} << 16U); }

 private:
  PB_HOST_DEVICE static uint16_t narrow(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    uint16_t result;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result) : "f"(value));
    return result;
#else
    const auto wide = bit_cast<uint32_t>(value);
    const uint32_t rounded = wide + 0x7fffU + ((wide >> 16U) & 1U);
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    return static_cast<uint16_t>((is_nan ? wide | 0x400000U : rounded) >> 16U);
#endif
  }
};

struct Float16 {
  uint16_t bits;

  Float16() = default;
  PB_HOST_DEVICE explicit Float16(float value) : bits(narrow(value)) {}
  PB_HOST_DEVICE explicit operator float() const {
#ifdef __CUDA_ARCH__
    float result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(bits));
    return result;
#else
    const uint32_t sign = (bits & 0x8000U) << 16U;
    const uint32_t magnitude = bits & 0x7fffU;
    if (magnitude < 0x400U) {
      return bit_cast<float>(sign | bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
    }
    const uint32_t rebias = magnitude >= 0x7c00U ? 2 * exponent_gap : exponent_gap;
    return bit_cast<float>(sign | ((magnitude << 13U) + rebias));
#endif
  }

 private:
  static constexpr uint32_t exponent_gap = (127U - 15U) << 23U;

  PB_HOST_DEVICE static uint16_t narrow(float value) {
#ifdef __CUDA_ARCH__
    uint16_t result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(value));
    return result;
#else
    const uint32_t magnitude = bit_cast<uint32_t>(value) & 0x7fffffffU;
    const auto size = bit_cast<float>(magnitude);
    uint32_t result = 0;
    if (magnitude > 0x7f800000U) {
      result = 0x7e00U;
    } else if (size >= 65520.0F) {
      result = 0x7c00U;
    } else if (size < 0x1p-14F) {
      // One unit in the last place of 0.5 is the subnormal step, so the addition does the rounding.
      result = bit_cast<uint32_t>(size + 0.5F) - bit_cast<uint32_t>(0.5F);
    } else {
      result = (magnitude - exponent_gap + 0xfffU + ((magnitude >> 13U) & 1U)) >> 13U;
    }
    return static_cast<uint16_t>(((bit_cast<uint32_t>(value) >> 16U) & 0x8000U) | result);
#endif
  }
};

}  // namespace pb

// Which point of the picture each sample is, on the host and on a GPU alike.
#pragma once

#include <cmath>
#include <cstdint>
#include <numeric>
#include <plugbench/portable.hpp>
#include <plugbench/random.hpp>

namespace image {

struct Point {
  float x;
  float y;
  uint32_t pixel;  // the one that holds it, counted along the rows
};

// Uniform, in steps of 2^-24.
struct RandomPoints {
  pb::Random random;
  int64_t length;
  uint32_t width;
  uint32_t height;

  PB_HOST_DEVICE Point operator()(int64_t sample) const {
    const uint64_t bits = random.bits(sample < length ? sample : sample % length);
    const auto x = static_cast<uint32_t>(bits >> 40U);
    const auto y = static_cast<uint32_t>(bits >> 16U) & 0xffffffU;
    const auto column = static_cast<uint32_t>(uint64_t{x} * width >> 24U);
    const auto row = static_cast<uint32_t>(uint64_t{y} * height >> 24U);
    return {static_cast<float>(x) * 0x1p-24F, static_cast<float>(y) * 0x1p-24F,
            row * width + column};
  }
};

// Sample i is the centre of pixel i * stride, modulo the count of pixels. The stride is coprime to
// the count, so each pixel comes once, and near its golden section, so neighbours come far apart.
class ScatteredCentres {
 public:
  // For at most 2^28 pixels.
  ScatteredCentres(uint32_t width, uint32_t height)
      : width_(width), height_(height), count_(width * height) {
    stride_ = static_cast<uint32_t>(count_ * (std::sqrt(5.0) - 1) / 2);
    while (std::gcd(stride_, count_) != 1) {
      ++stride_;
    }
    ratio_ = static_cast<uint32_t>((uint64_t{stride_} << 32U) / count_);
  }

  // For any sample below 2^32.
  PB_HOST_DEVICE Point operator()(int64_t sample) const {
    // The quotient is exact or one short, so the remainder is below twice the count, and the bits
    // that the two products lose cancel.
    const auto index = static_cast<uint32_t>(sample);
    const auto quotient = static_cast<uint32_t>(uint64_t{index} * ratio_ >> 32U);
    const uint32_t remainder = index * stride_ - quotient * count_;
    const uint32_t pixel = remainder < count_ ? remainder : remainder - count_;
    const uint32_t row = pixel / width_;
    const uint32_t column = pixel - row * width_;
    return {(static_cast<float>(column) + 0.5F) / static_cast<float>(width_),
            (static_cast<float>(row) + 0.5F) / static_cast<float>(height_), pixel};
  }

 private:
  uint32_t width_;
  uint32_t height_;
  uint32_t count_;
  uint32_t stride_ = 0;
  uint32_t ratio_ = 0;  // stride / count, in units of 2^-32
};

}  // namespace image

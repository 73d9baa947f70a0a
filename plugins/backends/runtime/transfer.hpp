// Moves tensors between a device, in any layout, and logical order on the host. It goes a piece at
// a time, so that the largest weight never counts twice in the peak memory.
#pragma once

#include "plugins/backends/device/program.hpp"

namespace engine {

constexpr int64_t transfer_piece = int64_t{1} << 18;

// Calls take(logical index, value) for each element of an fp32 tensor.
template <class Take>
void download(Device& device, const Frame& frame, const Tensor& tensor, const Take& take) {
  const Extent extent = tensor.extent();
  std::vector<float> piece;
  for (int64_t first = 0; first < extent.count(); first += transfer_piece) {
    piece.resize(static_cast<size_t>(std::min(transfer_piece, extent.count() - first)));
    device.copy_out(piece.data(), frame.at<float>(tensor) + first, piece.size() * sizeof(float));
    for (int64_t i = 0; i < std::ssize(piece); ++i) {
      take(extent.positions == 1 ? first + i : extent.logical(first + i), piece[i]);
    }
  }
}

inline WeightSource source_of(const float* values) {
  return [values](int64_t first, int64_t count, float* piece) {
    std::copy_n(values + first, count, piece);
  };
}

// A hash of the bytes of a tensor with no gaps.
size_t digest_of(const Tensor& tensor, Device& device, const Frame& frame);

// Sets a weight, and its copy.
void upload(Device& device, const Frame& frame, const WeightTensors& weight,
            const WeightSource& source);

}  // namespace engine

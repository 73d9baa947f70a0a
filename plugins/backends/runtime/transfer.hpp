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

// Sets a weight, and its copy, to give(logical index), which several threads may call at once.
template <class Give>
void upload(Device& device, const Frame& frame, const WeightTensors& weight, const Give& give) {
  constexpr int64_t grain = 8192;
  const Extent extent = weight.master.extent();
  std::vector<float> piece;
  for (int64_t first = 0; first < extent.count(); first += transfer_piece) {
    piece.resize(static_cast<size_t>(std::min(transfer_piece, extent.count() - first)));
    pb::parallel_ranges(frame.context, std::ssize(piece), grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        piece[i] = give(extent.positions == 1 ? first + i : extent.logical(first + i));
      }
    });
    device.copy_in(frame.at<float>(weight.master) + first, piece.data(),
                   piece.size() * sizeof(float));
    if (weight.copy) {
      pb::dispatch<pb::Bfloat16, pb::Float16>(weight.copy.type, [&]<class T>(T) {
        const std::vector<T> narrow(piece.begin(), piece.end());
        device.copy_in(frame.at<T>(weight.copy) + first, narrow.data(), narrow.size() * sizeof(T));
      });
    }
  }
}

}  // namespace engine

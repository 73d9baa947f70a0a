#include "plugins/backends/runtime/transfer.hpp"

namespace engine {
namespace {

// Of whole samples, from the planar layout.
void move_channels_last(const Extent& extent, int64_t count, const float* from, float* to) {
  const int64_t sample = extent.channels * extent.positions;
  for (int64_t first = 0; first < count; first += sample) {
    for (int64_t channel = 0; channel < extent.channels; ++channel) {
      for (int64_t position = 0; position < extent.positions; ++position) {
        to[first + position * extent.channels + channel] =
            from[first + channel * extent.positions + position];
      }
    }
  }
}

template <class T>
void round_piece(int64_t count, const float* from, T* to) {
  pb::vectorized([=] {
    for (int64_t i = 0; i < count; ++i) {
      to[i] = T(from[i]);
    }
  });
}

}  // namespace

size_t digest_of(const Tensor& tensor, Device& device, const Frame& frame) {
  constexpr uint64_t piece_bytes = transfer_piece * sizeof(float);
  size_t digest = 0;
  std::string piece;
  for (uint64_t first = 0; first < tensor.bytes(); first += piece_bytes) {
    piece.resize(std::min(piece_bytes, tensor.bytes() - first));
    device.copy_out(piece.data(), frame.at<std::byte>(tensor) + first, piece.size());
    digest = digest * 31 + std::hash<std::string>()(piece);
  }
  return digest;
}

void upload(Device& device, const Frame& frame, const WeightTensors& weight,
            const WeightSource& source) {
  const Extent extent = weight.master.extent();
  // A whole sample, such as one filter, covers the same range in both layouts.
  const bool moves = extent.channels_last && extent.positions > 1;
  const int64_t unit = moves ? extent.channels * extent.positions : 1;
  const int64_t piece =
      std::min(std::max<int64_t>(transfer_piece / unit, 1) * unit, extent.count());
  std::vector<float> given(piece);
  std::vector<float> moved(moves ? piece : 0);
  std::vector<uint16_t> narrow(weight.copy ? piece : 0);
  const float* values = moves ? moved.data() : given.data();
  for (int64_t first = 0; first < extent.count(); first += piece) {
    const int64_t count = std::min(piece, extent.count() - first);
    source(first, count, given.data());
    if (moves) {
      move_channels_last(extent, count, given.data(), moved.data());
    }
    device.copy_in(frame.at<float>(weight.master) + first, values, count * sizeof(float));
    if (weight.copy) {
      pb::dispatch<pb::Bfloat16, pb::Float16>(weight.copy.type, [&]<class T>(T) {
        round_piece(count, values, reinterpret_cast<T*>(narrow.data()));
        device.copy_in(frame.at<T>(weight.copy) + first, narrow.data(), count * sizeof(T));
      });
    }
  }
}

}  // namespace engine

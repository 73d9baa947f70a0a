// How a network is laid out for the tensor cores, and how many samples a block takes at once.
//
// Every matrix is padded with zeros to whole patches. Shared memory holds, for a tile of samples,
// the encoding, the prediction, and `slots` hidden layers, each as [sample][feature] in 16 bits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <plugbench/error.hpp>
#include <string>

#include "../architecture.hpp"

namespace mlp::gpu {

constexpr int fragment_side = 16;
constexpr int fragment_size = fragment_side * fragment_side;
// What one warp computes at a time, in registers.
constexpr int patch_samples = 64;
constexpr int patch_features = 32;
// Added to each row in shared memory, so that eight rows in turn fall in different banks.
constexpr int row_padding = 8;

struct PaddedNetwork {
  int inputs;
  int width;
  int outputs;
  int hidden_layers;

  [[nodiscard]] PB_HOST_DEVICE int rows(int matrix) const {
    return matrix == hidden_layers ? outputs : width;
  }
  [[nodiscard]] PB_HOST_DEVICE int columns(int matrix) const {
    return matrix == 0 ? inputs : width;
  }
  // How many fragments the matrices before this one fill.
  [[nodiscard]] PB_HOST_DEVICE int64_t first_fragment(int matrix) const {
    return matrix == 0 ? 0 : width * (inputs + int64_t{matrix - 1} * width) / fragment_size;
  }
  [[nodiscard]] PB_HOST_DEVICE int64_t fragments() const {
    return first_fragment(hidden_layers) + outputs * width / fragment_size;
  }
};

inline PaddedNetwork pad(const Architecture& architecture) {
  const auto whole_patches = [](int count) {
    return (count + patch_features - 1) / patch_features * patch_features;
  };
  return {whole_patches(architecture.encoding.count()), whole_patches(architecture.width),
          whole_patches(architecture.outputs), architecture.hidden_layers};
}

struct Tiling {
  int samples;
  // Hidden layer h lives in slot h % slots. With fewer slots than layers, training parks the
  // earliest layers in the workspace until the backward pass returns to them.
  int slots;
  int blocks;
  size_t shared_bytes;
};

// In shared memory, for one sample.
inline size_t row_bytes(int features) {
  return (static_cast<size_t>(features) + row_padding) * sizeof(uint16_t);
}

// Each tile reads all the weights and adds to all the gradients, so the best is the largest that
// fits and still gives every multiprocessor work.
inline Tiling choose_tiling(const PaddedNetwork& network, int64_t batch, bool training,
                            size_t shared_limit_bytes, int multiprocessors) {
  constexpr int most_samples = 512;
  const auto bytes = [&](int samples, int slots) {
    return samples * (row_bytes(network.inputs) + row_bytes(network.outputs) +
                      slots * row_bytes(network.width));
  };
  const int fewest_slots = std::min(network.hidden_layers, 2);
  int slots = training ? network.hidden_layers : fewest_slots;
  int samples = most_samples;
  while (samples > patch_samples && (bytes(samples, slots) > shared_limit_bytes ||
                                     int64_t{samples / 2} * multiprocessors >= batch)) {
    samples /= 2;
  }
  while (slots > fewest_slots && bytes(samples, slots) > shared_limit_bytes) {
    --slots;
  }
  if (bytes(samples, slots) > shared_limit_bytes) {
    throw pb::Unsupported("the tensor-core kernel needs " + std::to_string(bytes(samples, slots)) +
                          " bytes of shared memory for this network, and this GPU has " +
                          std::to_string(shared_limit_bytes) + "; encode to fewer features");
  }
  const int64_t tiles = (batch + samples - 1) / samples;
  return {samples, slots, static_cast<int>(std::clamp<int64_t>(tiles, 1, multiprocessors)),
          bytes(samples, slots)};
}

}  // namespace mlp::gpu

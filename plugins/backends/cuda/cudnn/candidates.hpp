// The ways to compute one pass of a convolution: each form of it, fused or not, by each engine.
#pragma once

#include <cudnn_graph.h>

#include "plugins/backends/cuda/cudnn/problem.hpp"
#include "plugins/backends/device/device.hpp"

namespace gpu::cudnn {

// Most of cuDNN's fast engines index with 32 bits.
constexpr int64_t most_indexed = (int64_t{1} << 31) - 1;

// A batch whose activations pass `most_elements` is computed in slices. The last candidate is
// cuDNN's fallback, which builds only if no other does.
engine::Candidates candidates_for(cudnnHandle_t handle, const Problem& problem,
                                  const engine::Settings& settings,
                                  int64_t most_elements = most_indexed);

}  // namespace gpu::cudnn

// The ops that a GPU has kernels for, and the fusions that each of them takes.
#pragma once

#include "plugins/backends/cuda/cublas/matrix_products.hpp"
#include "plugins/backends/cuda/cudnn/convolutions.hpp"
#include "plugins/backends/cuda/cudnn/fused_attention.hpp"

namespace gpu {

struct Libraries {
  Convolutions convolutions;
  FusedAttention attention;
  MatrixProducts products;
};

// As in engine::Device.
bool has_kernel(const engine::Call& call, const engine::Settings& settings, Libraries& libraries);
engine::Candidates candidates_of(const engine::Call& call, const engine::Settings& settings,
                                 Libraries& libraries);

}  // namespace gpu

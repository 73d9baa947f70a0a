// The small kernels around the fused one. They carry weights into, and gradients out of, the order
// in which a warp holds them, so that each access of the fused kernel is one contiguous run. A
// block is one warp, and takes fragment blockIdx.x of matrix blockIdx.y of a group.
#pragma once

#include "fragments.hpp"

namespace mlp::gpu {

// Blocks that add to the same addresses queue up in L2, so they share out a few copies of the sums.
// A copy for each block would not stay in L2.
constexpr int gradient_copies = 4;

// The parts of the workspace that hold a value for each weight.
struct Staged {
  Word* forward;
  Word* backward;  // the transposes
  float* gradients;
};

// As many matrices as one launch takes.
struct MatrixGroup {
  static constexpr int capacity = 16;
  struct Matrix {
    float* values;
    int rows;
    int columns;
  };

  int first;
  Matrix matrices[capacity];
};

// The weights of a product lie in the order of use: by patch of outputs, then by fragment of
// inputs.
__device__ inline int staged_index(int output, int input, int input_fragments) {
  return (output / 2 * input_fragments + input) * 2 + output % 2;
}

class FragmentOfMatrix {
 public:
  __device__ FragmentOfMatrix(const PaddedNetwork& network, const MatrixGroup& group)
      : matrix_(group.matrices[blockIdx.y]) {
    const int matrix = group.first + static_cast<int>(blockIdx.y);
    first = network.first_fragment(matrix);
    down = network.rows(matrix) / fragment_side;
    across = network.columns(matrix) / fragment_side;
    row = static_cast<int>(blockIdx.x) / across;
    column = static_cast<int>(blockIdx.x) % across;
  }

  [[nodiscard]] __device__ bool exists() const { return row < down; }

  // Null in the padding.
  [[nodiscard]] __device__ float* element(int index) const {
    const int y = row * fragment_side + index / fragment_side;
    const int x = column * fragment_side + index % fragment_side;
    return y < matrix_.rows && x < matrix_.columns ? matrix_.values + (y * matrix_.columns + x)
                                                   : nullptr;
  }

  [[nodiscard]] __device__ float* sums(const PaddedNetwork& network, float* gradients,
                                       int copy) const {
    return gradients + (copy * network.fragments() + first + blockIdx.x) * fragment_size;
  }

  // In fragments.
  int64_t first;
  int down;
  int across;
  int row;
  int column;

 private:
  MatrixGroup::Matrix matrix_;
};

// Holds a fragment as fp32, or it and its transpose in 16 bits.
constexpr size_t fragment_shared_bytes = fragment_size * sizeof(float);

// For training it also stages the transposes, and clears the gradients' sums.
template <class T>
__global__ void stage_weights(PaddedNetwork network, const __grid_constant__ MatrixGroup group,
                              Staged staged, bool training) {
  const FragmentOfMatrix mine(network, group);
  if (!mine.exists()) {
    return;
  }
  T* plain = shared_memory<T>();
  T* transposed = plain + fragment_size;
  for (int i = lane_index(); i < fragment_size; i += lanes) {
    const float* weight = mine.element(i);
    plain[i] = T(weight != nullptr ? *weight : 0.0F);
    transposed[i % fragment_side * fragment_side + i / fragment_side] = plain[i];
    for (int copy = 0; training && copy < gradient_copies; ++copy) {
      mine.sums(network, staged.gradients, copy)[i] = 0;
    }
  }
  __syncthreads();
  if constexpr (target_multiplies<T>) {
    const auto stage = [&](const T* values, Word* words, int index) {
      Weights<T> fragment;
      wmma::load_matrix_sync(fragment, reinterpret_cast<const Native<T>*>(values), fragment_side);
      HeldWeights<T>(fragment).store(words + (mine.first + index) * words_per_fragment);
    };
    stage(plain, staged.forward, staged_index(mine.row, mine.column, mine.across));
    if (training) {
      stage(transposed, staged.backward, staged_index(mine.column, mine.row, mine.down));
    }
  }
}

static __global__ void collect_gradients(PaddedNetwork network,
                                         const __grid_constant__ MatrixGroup group,
                                         float* gradients) {
  const FragmentOfMatrix mine(network, group);
  if (!mine.exists()) {
    return;
  }
  Sums total;
  wmma::fill_fragment(total, 0.0F);
  for (int copy = 0; copy < gradient_copies; ++copy) {
    const float* sums = mine.sums(network, gradients, copy);
    PB_UNROLL
    for (int i = 0; i < sums_per_lane; ++i) {
      total.x[i] += sums[i * lanes + lane_index()];
    }
  }
  auto* plain = shared_memory<float>();
  wmma::store_matrix_sync(plain, total, fragment_side, wmma::mem_row_major);
  __syncthreads();
  for (int i = lane_index(); i < fragment_size; i += lanes) {
    if (float* gradient = mine.element(i)) {
      *gradient = plain[i];
    }
  }
}

}  // namespace mlp::gpu

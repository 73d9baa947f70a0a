// Where the CPU kernel keeps things in its workspace. All offsets count floats.
//
// One part is shared: each matrix as the right-hand factor of its products, [inputs][outputs] for
// the forward pass and [outputs][inputs] for the backward. Then each task has its sums of the
// gradients, in the first of those two forms, and one tile's activations as [sample][feature].
#pragma once

#include <vector>

#include "../architecture.hpp"

namespace mlp::cpu {

// A tile's activations in all layers of the usual network, 330 kB, stay in the second-level cache.
// It is a multiple of the GEMM's 6 rows, and of any vector.
constexpr int tile_samples = 96;
// The widest vector, and a cache line.
constexpr int line_floats = 16;
// Of OneBlob's bins, these many around a point hold all but 1e-7 of its mass.
constexpr int tanh_window = 12;
constexpr int quartic_window = 3;

struct Layout {
  explicit Layout(const Architecture& architecture);

  Architecture network;
  // Rows are a line longer than they need be, or a column of them would fall in a few cache sets.
  int64_t stride;
  int64_t feature_stride;
  int window = 0;  // the bins of one coordinate that are used, with OneBlob

  // The output matrix has only its backward form, which also holds its gradient.
  std::vector<int64_t> forward;
  std::vector<int64_t> backward;
  int64_t shared_floats = 0;

  std::vector<int64_t> gradient;
  int64_t table_gradient = 0;
  int64_t sum_floats = 0;  // the gradients, which come first
  std::vector<int64_t> activations;
  int64_t deltas[2] = {};
  int64_t output_deltas = 0;
  int64_t features = 0;  // dense rows; with OneBlob, masses as [coordinate][bin][sample]
  int64_t places = 0;    // with OneBlob the row of each mass; with the hash grid its Corners
  int64_t task_floats = 0;
};

}  // namespace mlp::cpu

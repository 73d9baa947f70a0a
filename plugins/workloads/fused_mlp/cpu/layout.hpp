// Where the CPU kernel keeps things in its workspace. All offsets count floats.
//
// One part is shared: each matrix as the right-hand factor of its products, [inputs][outputs] for
// the forward pass and [outputs][inputs] for the backward, and a round's features from the hash
// grid as [level][sample][feature]. Then each task has its sums of the matrices' gradients, in the
// first of those two forms, and one tile's activations as [sample][feature].
#pragma once

#include <vector>

#include "../architecture.hpp"

namespace mlp::cpu {

// The rows of a product that are summed in registers at once.
constexpr int block_rows = 6;
// The widest vector, and a cache line.
constexpr int line_floats = 16;
// Whole blocks and whole vectors. A tile's activations in all layers of the usual network, 280 kB,
// stay in the second-level cache.
constexpr int tile_samples = block_rows * line_floats;
// The hash grid's table outgrows that cache, but one level does not. So a level serves a round of
// samples at a time, enough to use each line of its entries many times.
constexpr int64_t most_round_samples = 32768;
// Of OneBlob's bins, these many around a point hold all but 1e-7 of its mass.
constexpr int tanh_window = 12;
constexpr int quartic_window = 3;

struct Layout {
  Layout(const Architecture& architecture, int64_t batch);

  Architecture network;
  // Rows are a line longer than they need be, or a column of them would fall in a few cache sets.
  int64_t stride;
  int64_t feature_stride;
  // OneBlob's masses come in runs of consecutive bins: one for each coordinate, or, since the
  // quartic blob wraps around, one for each of its masses.
  int64_t runs = 0;
  int run_length = 0;
  int run_blocks = 0;  // the most blocks of bins that a run meets; 0 if it is shorter than one
  int run_gap = 0;     // the zeros before and after each run, which fill those blocks

  // The output matrix has only its backward form, which also holds its gradient.
  std::vector<int64_t> forward;
  std::vector<int64_t> backward;
  int64_t round_samples;  // the whole batch, with no hash grid
  int64_t planes = 0;
  int64_t plane_stride = 0;
  int64_t shared_floats = 0;

  std::vector<int64_t> gradient;
  int64_t sum_floats = 0;  // the gradients, which come first
  std::vector<int64_t> activations;
  int64_t deltas[2] = {};  // with ReLU they replace the activations instead
  int64_t output_deltas = 0;
  int64_t features = 0;  // dense rows; with OneBlob, masses as [run][bin][sample]
  int64_t places = 0;    // with OneBlob, the first feature of each run, as [run][sample]
  int64_t task_floats = 0;
};

}  // namespace mlp::cpu

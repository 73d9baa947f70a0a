// One task's share of a round, a tile at a time, in the best instruction set of this CPU.
#pragma once

#include "layout.hpp"

namespace mlp::cpu {

struct Share {
  const Layout& layout;
  const float* shared;
  float* own;
  float* planes;  // the hash grid's features from this share's first sample on
  int64_t samples;
  const float* points;
};

void infer_share(const Share& share, float* prediction);
// Adds the gradients of `factor` times the sum of the loss's terms to the task's sums, and returns
// the plain sum of those terms. The hash grid's features are replaced by their gradients.
double train_share(const Share& share, const float* target, float factor);
const char* instruction_set();

}  // namespace mlp::cpu

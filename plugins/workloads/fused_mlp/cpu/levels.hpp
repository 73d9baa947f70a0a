// One level of the hash grid for many samples, in the best instruction set of this CPU.
#pragma once

#include "../encoding.hpp"

namespace mlp::cpu {

struct LevelPass {
  Level level;
  int64_t features;
  int64_t samples;
  const float* points;
  float* values;  // [sample][feature]
};

// Writes the values. `entries` is the level's part of the table.
void look_up(const LevelPass& pass, const float* entries);
// Takes the values as gradients, and adds them, sample after sample, to those of the entries.
void spread(const LevelPass& pass, float* sums);

}  // namespace mlp::cpu

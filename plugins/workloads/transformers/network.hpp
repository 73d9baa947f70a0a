// Puts a body and a head together for a phase, and says what the result reads.
#pragma once

#include <plugbench/dataset.hpp>

#include "plugins/workloads/transformers/checkpoint.hpp"

namespace transformers {

// Of the pixels, for each channel.
struct Normalization {
  std::vector<double> means;
  std::vector<double> deviations;
};

struct Model {
  Architecture architecture;
  std::optional<Checkpoint> checkpoint;
  std::optional<Normalization> normalization;
};

// The options are `sequence_length`, `new_tokens` and `storage`, and the phase is a PB_PHASE_*.
// Both functions refuse a phase or a length that the model cannot take.
std::vector<pb::Field> usual_fields(const Architecture& model, const pb::Options& options,
                                    int32_t phase);
void describe(pb::Graph& g, const Model& model, const pb::Options& options, int32_t phase);

}  // namespace transformers

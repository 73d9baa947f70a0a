// The check of each kind of step. Each runs the kernel.
#pragma once

#include "plugins/backends/oracle/inspection.hpp"

namespace oracle {

// Holds a few elements of each result to the op's meaning.
void check(const engine::Call& call, Inspection& inspection);
// For the ops of step_state.hpp.
void check_step_state(const engine::Call& call, Inspection& inspection);
void check(const engine::UpdateCall& op, Inspection& inspection);

// What an update is checked against.
enum class UpdateOracle {
  formula,     // the published rule of a bundled optimizer, in fp64
  its_own,     // the plugin's code on the host, an element at a time
  unavailable  // it needs the whole tensor, or has no code for the host
};
UpdateOracle update_oracle_of(const PbModelRequest& request);

// Expects the weight, its state and its copy at each index, given the gradient there.
void expect_update(const engine::WeightUpdate& update, const std::map<int64_t, Estimate>& gradients,
                   Inspection& inspection);

}  // namespace oracle

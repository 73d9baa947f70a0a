// Runs kernels again on random operands, after the step. It overwrites the model's weights.
#pragma once

#include "plugins/backends/oracle/inspection.hpp"

namespace oracle {

struct CheckedCall : KernelCall {
  ResultNames unproven;  // no operands so far could have shown an error in these
};

// Checks each call that has unproven results again, and leaves those that are still unproven.
// `calls` are in the step's order, and `fields` are the addresses of the dataset's batch.
void check_on_random_operands(std::vector<CheckedCall>& calls, const std::set<void*>& fields,
                              Audit& audit);

// One key among thousands moves attention's result by less than 16-bit rounding does. So each
// kernel of attention is checked again on operands in which one key too few, or too many, would
// show.
void check_last_keys(const std::vector<CheckedCall>& calls, const std::set<void*>& fields,
                     Audit& audit);

// For a layer that counts the steps that it finds wrong: whether it objects to random inputs.
bool objects_to_random_inputs(const KernelCall& call, const std::set<void*>& fields, Audit& audit);

}  // namespace oracle

// The experiment that a model's file, folder or name stands for, as in `plugbench run FOLDER`.
#pragma once

#include "core/host/experiment/experiment.hpp"
#include "core/host/plugin/registry.hpp"

namespace plugbench {

// As opposed to a file that a model knows for one of its kind, but cannot use.
struct NoModelTakesIt : Refusal {
  using Refusal::Refusal;
};

// Whether the models are to be asked about it. That is so for a folder, for a name under which
// nothing exists, and for a file that is plainly no experiment. Starts no process.
bool may_be_a_model(const std::filesystem::path& operand);

// The top-level map of the experiment. Adds a note to the registry for each other model that failed
// to answer. Throws Refusal unless exactly one model takes the operand, and Interrupted.
NodePointer implied_experiment(const std::filesystem::path& operand, Registry& registry,
                               const Search& search);

}  // namespace plugbench

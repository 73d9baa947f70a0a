// The experiment that a model's file, folder or name stands for, as in `plugbench run FOLDER`.
#pragma once

#include "core/host/experiment/experiment.hpp"
#include "core/host/plugin/registry.hpp"

namespace plugbench {

// Whether the models are to be asked about it. That is so for a folder, for a name under which
// nothing exists, and for a file that is plainly no experiment. Starts no process.
bool may_be_a_model(const std::filesystem::path& operand);

// The top-level map of the experiment. Adds a note to the registry for each other model that failed
// to answer. Throws Refusal unless exactly one model takes the operand, and Interrupted.
NodePointer implied_experiment(const std::filesystem::path& operand, Registry& registry,
                               const Search& search);

// Each model is asked in a child, `PROGRAM internal-open PARENT_ID PLUGIN_FILE MODEL PATH`, whose
// whole life is open_main.
inline constexpr const char* open_command = "internal-open";
[[noreturn]] void open_main(const std::filesystem::path& plugin_file, const std::string& model,
                            const std::string& path);

}  // namespace plugbench

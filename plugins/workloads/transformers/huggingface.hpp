// The model that a Hugging Face folder holds.
#pragma once

#include "plugins/workloads/transformers/network.hpp"

namespace transformers {

Model open_huggingface(const pb::Options& options);

// The keys of the experiment that `plugbench run PATH` stands for, if the path is such a model.
std::optional<std::string> obvious_experiment(const std::string& path);

}  // namespace transformers

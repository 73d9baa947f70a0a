// Where a graph meets the dataset, the weights and the runner.
#pragma once

#include "plugins/backends/graph/definition.hpp"

namespace engine {

// Makes inference compute the value or, for a loss, its prediction.
void add_output(Definition& definition, const std::string& name, Value value);

}  // namespace engine

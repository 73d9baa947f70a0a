// The meanings of a convolution and its gradients, with no pool or epilogue folded in.
#pragma once

#include "plugins/backends/graph/meaning.hpp"

namespace engine {

Meaning conv_meaning(const Operands& operands);
Meaning conv_data_gradient_meaning(const Operands& operands);
Meaning conv_weight_gradient_meaning(const Operands& operands);

}  // namespace engine

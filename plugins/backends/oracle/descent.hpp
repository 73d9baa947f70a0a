// What can be checked of an optimizer whose rule is unknown.
#pragma once

#include "plugins/backends/oracle/inspection.hpp"

namespace oracle {

// Gives each weight a few updates from a fresh state, on the device and under a constant gradient.
// Throws PB_WRONG if a weight climbs that gradient, or if a learning rate above 0 changes nothing
// at all. It overwrites the weights.
void require_descent(const std::vector<KernelCall>& updates, Audit& audit);

}  // namespace oracle

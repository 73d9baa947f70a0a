#pragma once

#include "core/worker/components.hpp"

namespace plugbench {

// Asks a back end for its devices and libraries, and opens none of them.
Survey survey(const Component& backend);

}  // namespace plugbench

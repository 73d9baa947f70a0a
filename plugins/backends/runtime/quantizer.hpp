// Rounds weights into a StoredMatrix.
#pragma once

#include "plugins/backends/graph/stored_matrix.hpp"

namespace engine {

// Fills the one panel of a matrix of up to 16 columns. `columns` has each with all of its depth.
// Throws for a weight that is not finite, and PB_WRONG if one does not read back within rounding.
void quantize_panel(const StoredMatrix& panel, const float* columns, uint8_t* data);

}  // namespace engine

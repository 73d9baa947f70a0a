// Which elements of a result are checked.
#pragma once

#include <vector>

#include "plugins/backends/graph/tensor.hpp"

namespace oracle {

// A few dozen logical indices: the corners and the faces, where padding and partial tiles are, and
// some from anywhere. The axes in `sparse_axes` take only four values each, the first and the last
// among them, for results where each new value costs a pass over the batch.
std::vector<int64_t> samples_of(const pb::Shape& shape, uint64_t seed,
                                const std::vector<size_t>& sparse_axes = {});

}  // namespace oracle

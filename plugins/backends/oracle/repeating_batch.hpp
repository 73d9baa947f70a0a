// What a custom layer must give on a batch that repeats a few rows. Its oracle needs only those
// rows, however large the batch, and the kernel that is checked is still the one that was timed.
#pragma once

#include "plugins/backends/oracle/layer_oracle.hpp"

namespace oracle {

struct NoOracle : pb::Error {
  using pb::Error::Error;
};

// The rows that are repeated: as many as the oracle can do quickly, and no multiple of a tile. A
// layer with states, or with an input that is not cut into samples, gets the whole batch; this
// throws NoOracle if that is too much for fp64.
int64_t period_of(int64_t batch, const engine::CustomLayer& layer);

// Rows of results are given for one period. Gradients and the loss are those of the whole batch.
// Throws pb::Error where there is no oracle.
LayerResults results_on_repeats(const Origin& origin, const engine::LayerCall& call, int32_t phase,
                                const LayerInputs& period);

// The period itself if each row's results are the same whatever its place and the other rows are,
// and otherwise the whole batch that repeats it. Throws NoOracle if that is too much for fp64.
LayerInputs rows_for_oracle(const Origin& origin, const engine::LayerCall& call, int32_t phase,
                            LayerInputs period);

}  // namespace oracle

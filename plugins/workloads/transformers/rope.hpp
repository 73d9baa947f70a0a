// The angles of rotary positions, with the scalings that stretch them to a longer context.
#pragma once

#include <vector>

#include "plugins/workloads/transformers/architecture.hpp"
#include "plugins/workloads/transformers/settings.hpp"

namespace transformers {

// From `rope_parameters`, or the older `rope_scaling` and `rope_theta`.
Rope read_rope(const Settings& config, int64_t positions);

// Each is [tokens, head_width / 2].
struct RopeTables {
  std::vector<double> cosines;
  std::vector<double> sines;
};

RopeTables rope_tables(const Rope& rope, int64_t head_width, int64_t tokens);

}  // namespace transformers

// Finds the layers behind a change. The pairing must have a baseline, and every side be ok.
#pragma once

#include "core/compare/pairing.hpp"

namespace plugbench {

// Both hold the candidate against the last baseline; times also come from any other that ran the
// same kernels.
Blame blame_layers(const Pairing& pairing);
std::vector<LayerChange> implementations_changed(const Pairing& pairing);

}  // namespace plugbench

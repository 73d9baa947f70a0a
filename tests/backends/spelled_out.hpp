// For tests of what the engine recognises in a graph of primitives.
#pragma once

#include <doctest/doctest.h>

#include "tests/backends/agreement.hpp"
#include "tests/backends/op_table/rows.hpp"

namespace testing {

// The CPU's kernels, each as "LAYER: IMPLEMENTATION" on a line.
inline std::string kernels_of(const Network& network, int32_t phase) {
  Backend cpu("cpu");
  const Session session(cpu, network, {.phase = phase, .prepare = false});
  std::string text;
  for (const pb::KernelInfo& kernel : session.info().kernels) {
    text += kernel.layer + ": " + kernel.implementation + "\n";
  }
  return text;
}

enum class In { both_phases, inference, training, neither_phase };

// Checks in which phases some kernel's line holds `wanted`, and that the CPU's values and gradients
// are those of the reference with no fusion.
inline void check_kernel(const std::string& wanted, In phases, const Network& network) {
  Backend cpu("cpu");
  for (const int32_t phase : {PB_PHASE_INFER, PB_PHASE_TRAIN}) {
    const In alone = phase == PB_PHASE_INFER ? In::inference : In::training;
    const std::string kernels = kernels_of(network, phase);
    INFO("looking for '", wanted, "' in\n", kernels);
    CHECK((kernels.find(wanted) != std::string::npos) ==
          (phases == In::both_phases || phases == alone));
    CHECK(compare_step(cpu, network, {.phase = phase}, Scale::shared) == "");
  }
}

}  // namespace testing

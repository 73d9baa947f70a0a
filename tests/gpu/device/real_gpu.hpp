// The CUDA back end on a real GPU, for the tests that skip where there is none.
#pragma once

#include <iostream>

#include "tests/backends/session.hpp"

namespace testing {

// Skips, with the reason, where there is no GPU or it lacks this precision.
inline void on_gpu(int32_t precision, const std::function<void(Backend&)>& body) {
  std::optional<Backend> gpu;
  try {
    gpu.emplace("cuda");
    const Network weightless{{{"input", pb::float32, {1}}},
                             [](pb::Graph& g) { g.output("y", g.input("input")); }};
    const Session probe(*gpu, weightless, {.precision = precision, .phase = PB_PHASE_INFER});
  } catch (const pb::Error& error) {
    if (error.status() != PB_UNSUPPORTED) {
      throw;
    }
    std::cout << "SKIPPED: " << error.what() << '\n';
    return;
  }
  body(*gpu);
}

}  // namespace testing

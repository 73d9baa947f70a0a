// Which of cuDNN's engines may compute a problem, and which of those are worth timing.
#pragma once

#include "plugins/backends/cuda/cudnn/descriptor.hpp"
#include "plugins/backends/cuda/cudnn/problem.hpp"
#include "plugins/backends/device/device.hpp"

namespace gpu::cudnn {

// An engine with its knobs set.
struct Engine {
  std::string name;  // as in "eng62_k2=4_k13=0", which is how cuDNN's own tools write it
  Descriptor configuration;
  // If this is set it is no engine, but stands for those that cuDNN failed to name or describe.
  std::string failure;
};

// The heuristics' best few, the likeliest first. There may be none.
std::vector<Engine> likely_engines(cudnnHandle_t handle, const Problem& problem,
                                   const engine::Settings& settings);

// The first `count` for any graph, of those that need at most so much workspace.
std::vector<Engine> leading_engines(const std::function<Descriptor()>& graph,
                                    const engine::Settings& settings, uint64_t most_bytes,
                                    size_t count);

// Slow ones that take nearly any problem.
std::vector<Engine> fallback_engines(cudnnHandle_t handle, const Problem& problem,
                                     const engine::Settings& settings);

}  // namespace gpu::cudnn

// A problem as one of cuDNN's operation graphs, and an executable plan for it.
#pragma once

#include <map>

#include "plugins/backends/cuda/cudnn/descriptor.hpp"
#include "plugins/backends/cuda/cudnn/problem.hpp"

namespace gpu::cudnn {

bool can_fuse(engine::Activation activation);

// With the problem's bias and activation, if it has them.
Descriptor graph_of(cudnnHandle_t handle, const Problem& problem);

struct Addresses {
  void* x;
  void* w;
  void* y;
  void* bias;  // null unless the graph has one
  void* workspace;
};

class Plan {
 public:
  // Takes an engine configuration. Throws pb::Unsupported if cuDNN cannot make a plan of it.
  Plan(cudnnHandle_t handle, const Descriptor& configuration);

  [[nodiscard]] uint64_t workspace_bytes() const;
  // On the handle's stream.
  void queue(const Addresses& addresses) const;
  // For any graph, by the unique ids of its tensors.
  void queue(const std::map<int64_t, void*>& operands, void* workspace) const;

 private:
  cudnnHandle_t handle_;
  Descriptor plan_;
};

}  // namespace gpu::cudnn

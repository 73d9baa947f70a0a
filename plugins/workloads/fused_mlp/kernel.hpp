// The fused kernels of one device, for one architecture and batch.
#pragma once

#include <memory>
#include <plugbench/layer.hpp>

#include "architecture.hpp"

namespace mlp {

// In both calls, input 0 is the coordinates and input 1 the target, each as fp32 rows.
class Kernel {
 public:
  virtual ~Kernel() = default;

  [[nodiscard]] virtual std::string implementation() const = 0;
  // For either call.
  [[nodiscard]] virtual uint64_t workspace_bytes() const = 0;

  // Writes the prediction, in the request's type.
  virtual void infer(const pb::Context& context, const pb::LayerCall& call) const = 0;
  // Adds the loss and writes every parameter's gradient, as PB_LAYER_ENDS_IN_LOSS says.
  virtual void train(const pb::Context& context, const pb::LayerCall& call) const = 0;
};

// The width is 16, 32, 64 or 128. Each throws pb::Unsupported, with the reason, for a request that
// it cannot serve; the expansion then runs, and the results say so.
std::unique_ptr<Kernel> make_cpu_kernel(const Architecture& architecture,
                                        const pb::LayerRequest& request);
std::unique_ptr<Kernel> make_cuda_kernel(const Architecture& architecture,
                                         const pb::LayerRequest& request);

}  // namespace mlp

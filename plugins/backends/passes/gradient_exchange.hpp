// Averages gradients over the replicas in buckets, each begun as soon as the backward pass has
// filled it. The gradients lie side by side in the order of their weights, so a bucket is one span.
#pragma once

#include <plugbench/abi/replicas.h>

#include "plugins/backends/device/program.hpp"
#include "plugins/backends/graph/graph.hpp"

namespace engine {

class Bucket {
 public:
  explicit Bucket(const PbReplicas& replicas) : replicas_(&replicas) {}

  // Whether the gradient lies beside those that it holds.
  [[nodiscard]] bool adjoins(const Tensor& gradient) const;
  void add(WeightId id, const Tensor& gradient);
  // Large enough that latency no longer counts.
  [[nodiscard]] bool full() const;
  [[nodiscard]] const std::vector<WeightId>& weights() const { return weights_; }

  [[nodiscard]] Step begin_average(const std::string& layer) const;
  [[nodiscard]] Step end_average(const std::string& layer) const;

 private:
  const PbReplicas* replicas_;
  std::vector<WeightId> weights_;
  Tensor first_;
  Tensor last_;
  uint64_t bytes_ = 0;  // with the padding between them, which stays zero
};

}  // namespace engine

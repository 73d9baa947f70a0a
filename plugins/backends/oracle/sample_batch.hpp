// The part of a batch on which a model with stored weights is compared with its original: enough
// for 128 rows of logits. Generation is compared as inference, on each of its prompts' tokens.
#pragma once

#include <plugbench/abi/model.h>

#include "plugins/backends/device/allocation.hpp"
#include "plugins/backends/graph/graph.hpp"

namespace oracle {

class SampleBatch {
 public:
  // Gives the tokens that generation adds to the batch, as [batch, new tokens].
  using Generate = std::function<std::vector<float>()>;

  // Prompts that are too short go on with what is generated from them.
  SampleBatch(const engine::Graph& graph, int64_t batch, const PbTensor* given,
              engine::Device& device, const Generate& generate);

  [[nodiscard]] int64_t samples() const { return samples_; }
  [[nodiscard]] const pb::DatasetInfo& info() const { return info_; }
  [[nodiscard]] const PbTensor* fields() const { return fields_.data(); }
  // Whether a row of the logits is that of a token which `attention_mask` hides.
  [[nodiscard]] bool is_padding(int64_t row) const {
    return row < std::ssize(kept_) && !kept_[row];
  }

 private:
  void choose_tokens(const engine::Graph& graph, int64_t batch, const PbTensor* given,
                     engine::Device& device);

  int64_t samples_ = 0;
  int64_t read_ = 0;
  int64_t added_ = 0;
  std::vector<int64_t> starts_;
  pb::DatasetInfo info_;
  std::vector<engine::Allocation> memory_;
  std::vector<PbTensor> fields_;  // a compiled model reads their addresses alone
  std::vector<bool> kept_;
};

}  // namespace oracle

// A custom layer in fp64 on a few rows: its expansion into other ops or, if it has none, its own
// fp64 form. It is a network of that one layer, on the reference's kernels.
#pragma once

#include <plugbench/abi/model.h>
#include <plugbench/abi/network.h>

#include "plugins/backends/ops/custom.hpp"
#include "plugins/backends/oracle/finite_differences.hpp"
#include "plugins/backends/oracle/made_up_values.hpp"

namespace oracle {

// What is needed to describe the model's network again.
struct Origin {
  const PbNetworkInterface& network;
  const PbModelRequest& request;
  const engine::Formats& formats;
};

struct LayerInputs {
  int64_t rows = 0;
  std::vector<Floats> inputs;
  std::vector<Floats> output_gradients;  // none for a loss, or for a layer with no backward pass
  std::vector<Floats> parameters;
  std::vector<Floats> states;  // before the step
  PbStepState step_state{};    // a layer may depend on the step
};

// Those that the layer's calls do not make are empty. A loss is the mean over the rows.
struct LayerResults {
  double loss = 0;
  std::vector<Floats> outputs;
  std::vector<Floats> states;  // after the step
  std::vector<Floats> input_gradients;
  std::vector<Floats> parameter_gradients;
};

// `call` is the layer's last in a step. Throws pb::Error where there is no such oracle.
LayerResults evaluate_layer(const Origin& origin, const engine::LayerCall& call, int32_t phase,
                            const LayerInputs& given);

// How far the oracle itself can be trusted.
struct OracleReview {
  bool expanded = false;
  int64_t macs = 0;         // for each sample
  GradientCheck gradients;  // the worst of the layers in it that run their own code
};
OracleReview review_oracle(const Origin& origin, const engine::LayerCall& call, int32_t phase,
                           const LayerInputs& given);

}  // namespace oracle

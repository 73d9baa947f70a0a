// A compiled model that can check its own kernels: docs/method/verification.md has the method.
#pragma once

#include <plugbench/draft/backend.h>

#include "plugins/backends/runtime/compiled_model.hpp"

namespace oracle {

class VerifiedModel : public engine::CompiledModel {
 public:
  VerifiedModel(const PbModelRequest& request, engine::Device& device,
                const PbNetworkInterface& network, engine::Choices& choices)
      : CompiledModel(request, device, network, choices),
        request_(request),
        device_(device),
        network_(network) {}

  // Reports one note for each part of the step that is left unchecked, and no other notes. If
  // the request has the option `verify.by_layer`, as in `plugin check`, each note on a whole layer
  // is also a property whose name is the layer's.
  void verify(const PbStep& step, const pb::Report& report);
  // As the back end interface's slot.
  void measure_storage_loss(const PbStep& step, const PbWeightReader* loaded,
                            const pb::Report& report);

 private:
  // The graph's weights become this model's own or, with `originals`, what those were rounded from.
  void lend_weights(engine::Graph& other, bool originals, const PbWeightReader* loaded);

  PbModelRequest request_;
  engine::Device& device_;
  PbNetworkInterface network_;
};

}  // namespace oracle

// Stands between a network and the back end that compiles it. It notes what the network describes,
// and runs each custom layer on guarded copies of its operands, one task at a time.
#pragma once

#include <functional>
#include <plugbench/options.hpp>
#include <set>
#include <string>
#include <vector>

#include "core/check/layer_run.hpp"

namespace plugbench::check {

class Tap {
 public:
  Tap(const PbNetworkInterface& network, const pb::Options& options);
  Tap(const Tap&) = delete;
  Tap& operator=(const Tap&) = delete;

  // What to give the back end, together. The tap must outlive the model.
  [[nodiscard]] static const PbNetworkInterface* table();
  [[nodiscard]] const PbValues* options() const { return tagged_options_.get(); }

  // Is shown each call of a layer first, as a copy that it may change.
  std::function<void(LayerRun&)> inspect;

  // Of the latest description.
  struct Notes {
    std::vector<std::string> calls;  // with their arguments
    int64_t planned_layers = 0;
    int64_t unnamed_layers = 0;
    std::set<std::string> expandable_layers;  // of those that were planned
    bool declined = false;                    // some `plan` returned PB_UNSUPPORTED
  } notes;

 private:
  PbNetworkInterface network_;
  pb::PackedOptions options_;
  pb::PackedOptions tagged_options_;
};

}  // namespace plugbench::check

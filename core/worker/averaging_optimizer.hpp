// Lets a whole model that knows nothing of replicas train as one: an optimizer that averages each
// gradient before the real one sees it. Nothing overlaps.
#pragma once

#include "core/worker/averages.hpp"

namespace plugbench {

// Its own address is the `void*` that goes with its table.
class AveragingOptimizer {
 public:
  AveragingOptimizer(const PbOptimizerInterface& table, void* optimizer, Averages& averages,
                     bool clips);

  [[nodiscard]] const PbOptimizerInterface* table() const { return &table_; }

 private:
  void update(const PbContext* context, const PbUpdate* update);

  PbOptimizerInterface real_;
  void* optimizer_;
  Averages& averages_;
  bool clips_;
  PbOptimizerInterface table_;
};

}  // namespace plugbench

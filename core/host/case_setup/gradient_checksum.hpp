// Stands between a whole model and its optimizer, which is the only place where the host sees that
// model's gradients.
#pragma once

#include <plugbench/abi/model.h>

#include <atomic>

#include "core/base/numeric/checksum.hpp"

namespace plugbench {

class GradientChecksum {
 public:
  explicit GradientChecksum(PbModelRequest& request)
      : original_(request), table_(*request.optimizer_table) {
    table_.state_count = [](void* self) {
      const PbModelRequest& original = static_cast<GradientChecksum*>(self)->original_;
      return original.optimizer_table->state_count(original.optimizer);
    };
    table_.update = [](void* self, const PbContext* context, const PbUpdate* update,
                       const PbError* error) {
      auto& own = *static_cast<GradientChecksum*>(self);
      own.sum += checksum_of(update->gradient, update->count * sizeof(float));
      own.is_used = true;
      return own.original_.optimizer_table->update(own.original_.optimizer, context, update, error);
    };
    request.optimizer_table = &table_;
    request.optimizer = this;
  }

  std::atomic<uint64_t> sum = 0;
  std::atomic<bool> is_used = false;

 private:
  PbModelRequest original_;
  PbOptimizerInterface table_;
};

}  // namespace plugbench

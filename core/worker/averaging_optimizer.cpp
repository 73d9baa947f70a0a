#include "core/worker/averaging_optimizer.hpp"

namespace plugbench {

AveragingOptimizer::AveragingOptimizer(const PbOptimizerInterface& table, void* optimizer,
                                       Averages& averages, bool clips)
    : real_(table), optimizer_(optimizer), averages_(averages), clips_(clips), table_(table) {
  // Pieces from several threads would come in another order on each replica.
  table_.flags &= ~uint64_t{PB_OPTIMIZER_ELEMENTWISE};
  table_.state_count = [](void* self) {
    const auto& wrapper = *static_cast<AveragingOptimizer*>(self);
    return wrapper.real_.state_count(wrapper.optimizer_);
  };
  table_.update = [](void* self, const PbContext* context, const PbUpdate* update,
                     const PbError* error) {
    return pb::guard(error,
                     [&] { static_cast<AveragingOptimizer*>(self)->update(context, update); });
  };
}

void AveragingOptimizer::update(const PbContext* context, const PbUpdate* update) {
  if (!averages_.used_through_table()) {
    if (clips_) {
      throw pb::Unsupported(
          "it would clip its gradients before they are averaged; leave out optimizer.clip_norm, "
          "or have it average them through the request's `replicas`");
    }
    averages_.run(const_cast<float*>(update->gradient), update->count);
  }
  pb::call(real_.update, optimizer_, context, update);
}

}  // namespace plugbench

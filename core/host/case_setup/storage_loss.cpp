// Has the back end compare a quantised model with the weights that it was made from.
#include "core/base/formats/safetensors/checkpoint.hpp"
#include "core/base/system/time/stopwatch.hpp"
#include "core/host/case_setup/case_setup.hpp"

namespace plugbench {
namespace {

struct LoadedWeights {
  safetensors::Checkpoint checkpoint;
  const std::vector<pb::TensorInfo>& weights;

  static PbStatus read(void* self, int64_t index, float* values, const PbError* error) {
    const auto& loaded = *static_cast<const LoadedWeights*>(self);
    return pb::guard(error, [&] {
      std::ranges::copy(loaded.checkpoint.read(loaded.weights.at(index)), values);
    });
  }
};

}  // namespace

void CaseSetup::measure_storage_loss(Repeat& repeat) const {
  const auto slot = device.table().measure_storage_loss;
  if (slot == nullptr || !model->is_network() || !repeat.metrics.contains("bits_per_weight")) {
    return;
  }
  heartbeat.enter("comparing with the unquantised weights", components.dataset.name);
  const Stopwatch stopwatch;
  DataLoader first = loader_in_file_order();
  first.prepare();
  const PbStep step{PB_STEP_SIZE, config.phase, 0, first.next(), 1};
  heartbeat.blame(components.step_culprit);
  std::optional<LoadedWeights> loaded;
  if (const std::vector<pb::TensorInfo>& weights = model->info().weights; config.weights.load) {
    loaded.emplace(safetensors::Checkpoint(*config.weights.load, weights, model->name()), weights);
  }
  const PbWeightReader reader{loaded ? &*loaded : nullptr, LoadedWeights::read};
  ReportCollector report;
  model->call(slot, &step, loaded ? &reader : nullptr, report.sink());
  report.add_to(repeat);
  repeat.setup_seconds["storage_loss"] = stopwatch.seconds();
}

}  // namespace plugbench

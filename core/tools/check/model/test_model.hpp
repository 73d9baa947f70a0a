// The model under test on the CPU, with one batch of its dataset in guarded buffers. A failure of
// the model is its own pb::Error; one of its dataset or optimizer ends the check as not run.
#pragma once

#include <plugbench/model.hpp>

#include "core/host/components/report_collector.hpp"
#include "core/host/data_loader/dataset.hpp"
#include "core/host/data_loader/device.hpp"
#include "core/tools/check/model/graph_recorder.hpp"

namespace plugbench::check {

// The device, and the subject's case with a batch that makes a step cheap.
struct ModelFixture {
  explicit ModelFixture(const Subject& subject);

  const Components& components;
  Device device;
  Case config;
};

// Whether a whole model that trains is given an optimizer, or is asked only for its gradients.
enum class Updates { yes, no };

inline bool is_trained(const pb::TensorInfo& weight) {
  return (weight.flags & PB_TENSOR_STATISTIC) == 0;
}

class TestModel {
 public:
  // Creates the model, and leaves it unprepared. A network gets no optimizer.
  TestModel(const ModelFixture& fixture, Case config, Updates updates = Updates::yes);
  explicit TestModel(const ModelFixture& fixture) : TestModel(fixture, fixture.config) {}
  TestModel(const TestModel&) = delete;
  TestModel& operator=(const TestModel&) = delete;

  [[nodiscard]] bool trains() const { return config_.phase == PB_PHASE_TRAIN; }
  [[nodiscard]] bool infers() const { return !trains() || evaluates_; }
  // Of the steps that give outputs.
  [[nodiscard]] int32_t output_phase() const { return trains() ? PB_PHASE_INFER : config_.phase; }
  [[nodiscard]] bool reads_and_writes() const {
    return table.read != nullptr && table.write != nullptr;
  }
  // The first samples, filled on first use.
  const GuardedBatch& batch();

  void prepare() const { call("'prepare'", table.prepare, handle_.get()); }
  // Returns the loss, in training.
  double step(int32_t phase, int64_t index = 0, double learning_rate_factor = 1);
  void step_in_each_phase();
  // `what` is PB_READ_*.
  [[nodiscard]] GuardedBuffer buffer_for(int32_t what, size_t index) const;
  void read(int32_t what, size_t index, const GuardedBuffer& values) const;
  [[nodiscard]] GuardedBuffer read(int32_t what, size_t index) const;
  // None for a model that cannot be read.
  [[nodiscard]] std::vector<GuardedBuffer> read_outputs() const;
  void write(size_t index, const GuardedBuffer& values) const;
  // Moves the trained weights off ones and zeros, which would hide a missing factor.
  void perturb_weights() const;
  void report() const;
  // Returns the properties that it reports.
  Properties verify();

  PbModelInterface table{};
  const PbModelInfo* raw_info = nullptr;
  pb::ModelInfo info;
  std::unique_ptr<Dataset> data;
  std::unique_ptr<pb::PackedOptions> options;
  std::unique_ptr<GraphRecorder> recorder;  // null for a whole model
  GuardedBuffer loss{"the loss", pb::float64, {}};

 private:
  pb::Options open_data(const ModelFixture& fixture);
  void create_optimizer(const Component& optimizer);
  void create_whole_model(const ModelFixture& fixture, const PbModelRequest& request);
  PbStep step_request(int32_t phase, int64_t index, double learning_rate_factor);

  // Every network runs on the CPU in fp32, unless a layer has declined to. Otherwise PB_UNSUPPORTED
  // means a mistake, such as an op that does not exist, and becomes a plain failure.
  void call(const std::string& slot, auto function, auto... arguments) const {
    try {
      call_slot(recorder ? "the back end's " + slot : slot, function, arguments...);
    } catch (const pb::Error& error) {
      if (error.status() == PB_UNSUPPORTED && recorder && !recorder->record.declined) {
        throw pb::Error(error.what());
      }
      throw;
    }
  }

  Case config_;
  PbContext context_;
  bool evaluates_;
  std::optional<GuardedBatch> batch_;
  pb::PackedOptions optimizer_options_;
  PbOptimizerInterface optimizer_table_{};
  Handle optimizer_;
  GuardedBuffer request_{"the request", pb::uint8, {sizeof(PbModelRequest)}};
  Handle handle_;  // last, so that all else outlives the model
};

}  // namespace plugbench::check

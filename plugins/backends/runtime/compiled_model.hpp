// A network compiled for one device, behind the SDK's model interface.
#pragma once

#include <plugbench/model.hpp>

#include "plugins/backends/device/allocation.hpp"
#include "plugins/backends/passes/lowering.hpp"
#include "plugins/backends/runtime/checksums.hpp"
#include "plugins/backends/runtime/packed_weights.hpp"
#include "plugins/backends/runtime/stored_weights.hpp"
#include "plugins/backends/runtime/tuner.hpp"

namespace engine {

class CompiledModel {
 public:
  CompiledModel(const PbModelRequest& request, Device& device, const PbNetworkInterface& network,
                Choices& choices);
  // For a graph that was described with this request.
  CompiledModel(const PbModelRequest& request, Device& device, Graph described, Choices& choices);

  [[nodiscard]] pb::ModelInfo info() const;
  void prepare();
  void step(const PbStep& step);
  void read(int32_t what, int64_t index, float* values);
  void write(int64_t index, const float* values);
  void report(const pb::Report& report);
  // Calls take(row-major index, value) for an output of the latest step, which did not train.
  void visit_output(size_t index, const std::function<void(int64_t, float)>& take) const;

  // As the back end interface's slots for a soak.
  [[nodiscard]] const Checksums& checksums() const;
  void fetch_checksums(uint64_t* sums);
  void find_unsteady_kernel(PbStep repeated, const pb::Report& report);

 protected:
  // Stands in for a kernel's run. What it is given lasts as long as the model, the frame aside.
  using Runner = std::function<void(const Step&, const Kernel&, const Frame&)>;
  // In generation it stands in during the prefill, and the first and the last round of decoding.
  void step_through(const PbStep& step, const Runner& runner);
  [[nodiscard]] const Formats& formats() const { return formats_; }
  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] void* address_of(WeightId id) const {
    return frame().at(tensors_.weights[id].master);
  }
  void check_stored_weights() const { stored_.check(frame()); }

 private:
  // Each queues its part of a step. Only generation has a round.
  struct Stages {
    std::function<void()> once;
    std::function<void(int64_t round)> round;
  };
  struct Plan {
    int32_t phase;
    Program program;
    std::vector<Kernel> kernels;  // one for each step, or none if the model cannot fit
    std::vector<int64_t> places;  // of each step among those that are timed
    // One recording for each set of field addresses, which a recording freezes.
    std::map<std::vector<void*>, Stages> replays;
  };

  void add_tensors(const PbModelRequest& request);
  void add_plans(const PbModelRequest& request);
  void keep_prepared_values(const Plan& plan);
  void plan_memory();
  [[nodiscard]] Settings settings_of(int32_t phase) const;
  void compile(Plan& plan, Choices& choices);
  void set_weight(WeightId id, const WeightSource& source);
  [[nodiscard]] Plan& plan_for(int32_t phase);
  [[nodiscard]] Frame frame() const;
  void refresh(const Plan& plan);
  Plan& begin(const PbStep& step);
  [[nodiscard]] std::unique_ptr<Checksums> make_checksums(Checksums::Scope scope) const;
  [[nodiscard]] const Checksums* checksums_of(const Plan& plan) const {
    return &plan == &plans_.front() ? checksums_.get() : nullptr;
  }
  void settle_loss_scale(PbStep first);
  void run_stages(const Plan& plan, const PbStep& step, const Stages& stages) const;
  // The steps from `first` up to, and without, `last`. Only a runner is given those that prepare.
  void run_part(const Plan& plan, size_t first, size_t last, const Runner& runner = {},
                const PbHook* hook = nullptr);
  // All are empty on a device that cannot record.
  [[nodiscard]] std::function<void()> record_stretch(const Plan& plan, size_t first, size_t last);
  [[nodiscard]] std::function<void()> record_part(const Plan& plan, size_t first, size_t last);
  [[nodiscard]] Stages record(const Plan& plan);

  Device& device_;
  PbContext context_;
  bool replays_;
  bool fast_algorithms_;
  bool soaks_;
  Formats formats_;
  Graph graph_;  // as it was described
  std::vector<std::string> notes_;
  int64_t forward_macs_ = 0;
  ModelTensors tensors_;
  PackedWeights packed_;
  StoredWeights stored_{device_};
  Tensor block_;
  uint64_t persistent_bytes_ = 0;
  uint64_t arena_bytes_ = 0;
  Allocation memory_;        // the persistent block, then the arena
  std::vector<Plan> plans_;  // the requested phase first
  std::vector<void*> addresses_;
  std::vector<void*> field_addresses_;
  std::unique_ptr<Checksums> checksums_;  // only in a soak
  bool loss_scale_must_settle_ = false;
  bool caches_are_stale_ = true;
  bool outputs_are_valid_ = false;
};

}  // namespace engine

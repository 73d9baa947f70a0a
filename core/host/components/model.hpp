// A compiled network or a plugin's own model, whose description has been checked; abi/model.h says
// what each call does. Every failure is a pb::Error that names the model.
#pragma once

#include <span>

#include "core/host/components/components.hpp"
#include "core/host/data_loader/device.hpp"

namespace plugbench {

class Model {
 public:
  // What the request points to, and `choices`, which may be null, must outlive the model.
  Model(const Component& component, const Device& device, const PbModelRequest& request,
        const PbValues* choices);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const pb::ModelInfo& info() const { return info_; }
  [[nodiscard]] const PbModelInfo* raw_info() const { return raw_info_; }
  [[nodiscard]] const PbModelInterface& table() const { return table_; }
  [[nodiscard]] void* handle() const { return handle_.get(); }
  // Whether a back end compiled it, so that its `verify` is not the model's own.
  [[nodiscard]] bool is_network() const { return network_.describe != nullptr; }
  // A model needs these slots only in the jobs that use them.
  void require_read() const { require_slots(name_, {{"read", table_.read}}); }
  void require_write() const { require_slots(name_, {{"write", table_.write}}); }

  // Calls a slot of its table on this model.
  void call(auto slot, auto... arguments) const {
    call_as(name_, slot, handle_.get(), arguments...);
  }
  void step(const PbStep& step) const { call(table_.step, &step); }
  // `what` is PB_READ_WEIGHT or PB_READ_OUTPUT.
  void read(int32_t what, size_t index, float* values) const {
    call(table_.read, what, static_cast<int64_t>(index), values);
  }
  [[nodiscard]] std::vector<float> read(int32_t what, size_t index) const;
  void write(size_t index, std::span<const float> values) const {
    call(table_.write, static_cast<int64_t>(index), values.data());
  }

 private:
  std::string name_;
  PbModelRequest request_;
  PbNetworkInterface network_{};
  PbModelInterface table_{};
  Handle handle_;
  const PbModelInfo* raw_info_ = nullptr;
  pb::ModelInfo info_;
};

// The description of a model that a back end compiles; none for one with an engine of its own.
std::optional<PbNetworkInterface> network_of(const Component& model);

}  // namespace plugbench

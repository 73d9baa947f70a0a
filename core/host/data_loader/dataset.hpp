// One open split of a dataset, whose description has been checked. Every failure is a pb::Error
// that names the dataset.
#pragma once

#include <plugbench/dataset.hpp>

#include "core/host/plugin/call.hpp"

namespace plugbench {

// Marks a label of "target" that the loss leaves out.
inline constexpr int64_t ignored_label = -100;

// Says what is wrong with a field's type, shape or classes, or returns an empty text.
std::string field_fault(const PbField& field);

class Dataset {
 public:
  Dataset(std::string name, const PbDatasetInterface& table, const PbDatasetRequest& request,
          bool for_network = false);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const pb::DatasetInfo& info() const { return info_; }
  [[nodiscard]] const PbDatasetInfo* raw_info() const { return raw_info_; }
  [[nodiscard]] bool generates_on(PbDevice device) const {
    return table_.generate != nullptr && (table_.device_types & PB_DEVICE_BIT(device.type)) != 0;
  }

  // May be called from several threads at once. Refuses labels outside their field's classes, by
  // which a kernel would index.
  void fill(const PbContext& context, const PbFill& fill) const;
  void generate(const PbContext& context, const PbFill& fill) const {
    call_as(name_, table_.generate, handle_.get(), &context, &fill);
  }
  void report(const PbReport* report) const;

 private:
  std::string name_;
  PbDatasetInterface table_;
  bool for_network_;
  bool model_lists_inputs_;
  Handle handle_;
  const PbDatasetInfo* raw_info_ = nullptr;
  pb::DatasetInfo info_;
};

}  // namespace plugbench

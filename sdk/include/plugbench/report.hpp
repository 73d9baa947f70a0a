// Adds to a run's results; see PbReport.
#pragma once

#include <plugbench/abi/report.h>

#include <optional>
#include <string>

namespace pb {

class Report {
 public:
  explicit Report(const PbReport* raw) : raw_(raw) {}

  void metric(const std::string& name, double value) const {
    raw_->metric(raw_->self, name.c_str(), value);
  }
  // `direction` is PB_HIGHER_IS_BETTER or PB_LOWER_IS_BETTER. Comparisons then gate on the metric.
  void metric(const std::string& name, double value, int32_t direction) const {
    metric(name, value);
    if (PB_HAS(PbReport, raw_, direction) && raw_->direction != nullptr) {
      raw_->direction(raw_->self, name.c_str(), direction);
    }
  }
  void property(const std::string& name, const std::string& value) const {
    raw_->property(raw_->self, name.c_str(), value.c_str());
  }
  void note(const std::string& text) const { raw_->note(raw_->self, text.c_str()); }
  // The path to write the file to, or nothing when the host keeps no files from this call.
  [[nodiscard]] std::optional<std::string> artifact(const std::string& name,
                                                    const std::string& file_name) const {
    const char* path = raw_->artifact(raw_->self, name.c_str(), file_name.c_str());
    return path != nullptr ? std::optional<std::string>(path) : std::nullopt;
  }

 private:
  const PbReport* raw_;
};

}  // namespace pb

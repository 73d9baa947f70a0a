// Opens a split of a built dataset plugin through the C ABI, as a host does.
#pragma once

#include <cstring>
#include <map>
#include <plugbench/dataset.hpp>
#include <string>
#include <vector>

namespace testing {

// The bytes of each field.
struct Batch {
  std::vector<std::vector<char>> fields;
  std::vector<int64_t> groups;
  std::vector<std::string> stages;  // as they began

  template <class T>
  [[nodiscard]] std::vector<T> values(size_t field) const {
    std::vector<T> result(fields.at(field).size() / sizeof(T));
    std::memcpy(result.data(), fields[field].data(), fields[field].size());
    return result;
  }
  bool operator==(const Batch& other) const { return fields == other.fields; }
};

struct Reported {
  std::map<std::string, double> metrics;
  std::map<std::string, std::string> properties;
  std::string notes;  // a line each
};

class OpenDataset {
 public:
  // Throws pb::Error with the plugin's status.
  OpenDataset(const std::string& plugin, const pb::DatasetRequest& request);
  OpenDataset(const OpenDataset&) = delete;
  OpenDataset& operator=(const OpenDataset&) = delete;
  ~OpenDataset() { table_->close(self_); }

  [[nodiscard]] pb::DatasetInfo info() const { return pb::unpack(*table_->info(self_)); }
  [[nodiscard]] Batch fill(const std::vector<int64_t>& samples, int64_t epoch = 0) const;
  [[nodiscard]] Batch fill_all() const;
  [[nodiscard]] Batch generate(int64_t first_sample, int64_t rows, int64_t epoch = 0) const;
  [[nodiscard]] Reported report() const;
  // What `report` gives for this property, or nothing.
  [[nodiscard]] std::string property(const std::string& name) const {
    return report().properties[name];
  }

  int32_t phase = PB_PHASE_TRAIN;  // of each fill's context

 private:
  [[nodiscard]] Batch run(decltype(PbDatasetInterface::fill) slot, PbFill request) const;

  const PbDatasetInterface* table_;
  void* self_ = nullptr;
};

bool has_test_split(const std::string& plugin, const pb::Options& options);

}  // namespace testing

// Opens a dataset's splits for a case, tells it what the model reads, and fits the model's
// `classes` to them.
#pragma once

#include "core/host/components/components.hpp"
#include "core/host/data_loader/dataset.hpp"

namespace plugbench {

// Outlives the splits that it opens.
class Splits {
 public:
  Splits(const Components& components, const Case& config, PbDevice device);

  [[nodiscard]] bool has_test() const;
  // `split` is PB_SPLIT_*. Where there is no test split, the training split stands in for it.
  [[nodiscard]] std::unique_ptr<Dataset> open(int32_t split) const;

  // The case's model, with `classes` from the data where the user left it out. Refuses a number
  // that does not cover the labels.
  [[nodiscard]] ComponentChoice model_for(const Dataset& data) const;
  // The case's dataset, with its options `shape` and `classes` where they came from the model.
  [[nodiscard]] ComponentChoice dataset_for(const Dataset& data) const;
  // Refuses a test split that a model made for the training split cannot read.
  void check_match(const Dataset& train, const Dataset& test) const;

 private:
  const Components& components_;
  const Case& config_;
  PbDatasetInterface table_;
  pb::PackedOptions options_;
  pb::PackedDatasetInfo inputs_;  // its fields are those that the model lists
  std::optional<int64_t> given_classes_;
  PbDatasetRequest request_;
};

}  // namespace plugbench

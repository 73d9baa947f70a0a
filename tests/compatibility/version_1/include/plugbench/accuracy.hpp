// The evaluator of a classifier: the share of groups whose mean logits, from the first output, are
// largest at the label in the field "target".
#pragma once

#include <algorithm>
#include <cmath>
#include <plugbench/evaluator.hpp>

namespace pb {

class Accuracy {
 public:
  explicit Accuracy(const EvaluatorRequest& request) {
    const std::vector<Field>& fields = request.data.fields;
    const auto target = std::find_if(fields.begin(), fields.end(), [](const Field& field) {
      return field.name == "target" && field.classes > 0 && field.shape.empty();
    });
    if (target == fields.end() || request.outputs.empty() || request.outputs[0].shape.size() != 2) {
      throw Unsupported("accuracy needs one row of logits and one label for each sample");
    }
    target_ = target - fields.begin();
    sums_.resize(static_cast<size_t>(request.outputs[0].shape[1]));
  }

  void add(const EvaluatorBatch& batch) {
    const float* logits = Tensor(batch.outputs[0]).data<float>();
    const int64_t* row_labels = Tensor(batch.fields[target_]).data<int64_t>();
    for (int64_t row = 0; row < batch.valid_rows; ++row) {
      if (batch.groups[row] != group_) {
        close_group();
      }
      group_ = batch.groups[row];
      label_ = row_labels[row];
      for (double& total : sums_) {
        total += *logits++;
      }
      open_ = true;
    }
  }

  void finish(const Report& report) {
    close_group();
    report.metric("accuracy", static_cast<double>(correct_) / static_cast<double>(groups_));
  }

 private:
  void close_group() {
    if (!open_) {
      return;
    }
    const bool finite =
        std::all_of(sums_.begin(), sums_.end(), [](double total) { return std::isfinite(total); });
    if (!finite) {
      throw Error("the logits of an evaluation are not finite", PB_DIVERGED);
    }
    correct_ += std::max_element(sums_.begin(), sums_.end()) - sums_.begin() == label_ ? 1 : 0;
    ++groups_;
    std::fill(sums_.begin(), sums_.end(), 0.0);
    open_ = false;
  }

  std::ptrdiff_t target_ = 0;
  std::vector<double> sums_;
  bool open_ = false;
  int64_t group_ = 0;
  int64_t label_ = 0;
  int64_t groups_ = 0;
  int64_t correct_ = 0;
};

}  // namespace pb

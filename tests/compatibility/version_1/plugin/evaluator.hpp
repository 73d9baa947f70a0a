// Reports one number for each output, which changes if any value does, or if two change places.
#pragma once

#include <plugbench/evaluator.hpp>
#include <plugbench/random.hpp>

namespace frozen {

class Digests {
 public:
  explicit Digests(const pb::EvaluatorRequest& request)
      : outputs_(request.outputs), sums_(outputs_.size()) {}

  void add(const pb::EvaluatorBatch& batch) {
    for (int64_t row = 0; row < batch.valid_rows; ++row) {
      const pb::Random weights = pb::Random(1).fork(rows_++).fork(batch.groups[row]);
      for (size_t k = 0; k < outputs_.size(); ++k) {
        const pb::Tensor output(batch.outputs[k]);
        for (int64_t i = 0; i < output.row_count(); ++i) {
          sums_[k] += weights.uniform(i) * output.data<float>()[row * output.row_count() + i];
        }
      }
      labels_ += rows_ * pb::Tensor(batch.fields[1]).data<int64_t>()[row];
    }
  }

  void finish(const pb::Report& report) {
    report.metric("digest.labels", static_cast<double>(labels_));
    for (size_t k = 0; k < outputs_.size(); ++k) {
      report.metric("digest." + outputs_[k].name, sums_[k]);
    }
  }

 private:
  std::vector<pb::TensorInfo> outputs_;
  std::vector<double> sums_;
  int64_t rows_ = 0;
  int64_t labels_ = 0;
};

}  // namespace frozen

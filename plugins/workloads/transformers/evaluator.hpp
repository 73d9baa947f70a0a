// The quality of a model's logits: accuracy, and with a label for each token also the mean cross
// entropy and the perplexity.
#pragma once

#include <optional>
#include <plugbench/accuracy.hpp>

namespace transformers {

// A token or sample with this label counts in no loss and no metric.
constexpr int64_t ignored_label = -100;

class Quality {
 public:
  explicit Quality(const pb::EvaluatorRequest& request);
  void add(const pb::EvaluatorBatch& batch);
  void finish(const pb::Report& report);

 private:
  void add_sample(pb::Accuracy& accuracy, const pb::EvaluatorBatch& batch, int64_t row) const;
  void add_token(const float* logits, int64_t label);

  std::optional<pb::Accuracy> of_samples_;
  std::ptrdiff_t target_ = 0;
  int64_t sample_labels_ = 0;
  int64_t classes_ = 0;
  int64_t counted_ = 0;
  int64_t correct_ = 0;
  double total_loss_ = 0;
};

}  // namespace transformers

#include "plugins/workloads/transformers/evaluator.hpp"

namespace transformers {

Quality::Quality(const pb::EvaluatorRequest& request) {
  if (request.outputs.empty() || request.outputs[0].name != "logits" ||
      request.outputs[0].shape.back() < 2) {
    throw pb::Unsupported("the model gives no logits of several classes");
  }
  const pb::Shape& shape = request.outputs[0].shape;
  const std::vector<pb::Field>& fields = request.data.fields;
  const auto target = std::ranges::find(fields, "target", &pb::Field::name);
  if (target == fields.end() || target->type != pb::int64 ||
      target->shape != pb::Shape(shape.begin() + 1, shape.end() - 1)) {
    throw pb::Unsupported("accuracy needs a 'target' with a label for each row of logits");
  }
  target_ = target - fields.begin();
  sample_labels_ = pb::element_count(target->shape);
  classes_ = shape.back();
  if (target->classes > classes_) {
    throw pb::Error("the labels of 'target' run from 0 to " + std::to_string(target->classes - 1) +
                    ", but the model has " + std::to_string(classes_) + " classes");
  }
  if (target->shape.empty()) {
    of_samples_.emplace(request);
  }
}

void Quality::add(const pb::EvaluatorBatch& batch) {
  const float* logits = pb::Tensor(batch.outputs[0]).data<float>();
  const int64_t* labels = pb::Tensor(batch.fields[target_]).data<int64_t>();
  for (int64_t row = 0; row < batch.valid_rows * sample_labels_; ++row) {
    if (labels[row] == ignored_label) {
      continue;
    }
    ++counted_;
    if (of_samples_) {
      add_sample(*of_samples_, batch, row);
    } else {
      add_token(logits + row * classes_, labels[row]);
    }
  }
}

// As a batch of that one row.
void Quality::add_sample(pb::Accuracy& accuracy, const pb::EvaluatorBatch& batch,
                         int64_t row) const {
  std::vector<PbTensor> fields(batch.fields, batch.fields + target_ + 1);
  fields.back().data = pb::Tensor(fields.back()).data<int64_t>() + row;
  PbTensor logits = batch.outputs[0];
  logits.data = pb::Tensor(logits).data<float>() + row * classes_;
  accuracy.add({batch.size, 1, batch.groups + row, fields.data(), &logits});
}

void Quality::add_token(const float* logits, int64_t label) {
  if (label < 0 || label >= classes_) {
    throw pb::Error("'target' holds " + std::to_string(label) + ", but the model's labels run " +
                    "from 0 to " + std::to_string(classes_ - 1) + ", or are -100 for none");
  }
  const float* largest = std::max_element(logits, logits + classes_);
  double sum = 0;
  for (int64_t i = 0; i < classes_; ++i) {
    sum += std::exp(logits[i] - *largest);
  }
  total_loss_ += std::log(sum) + (double{*largest} - logits[label]);
  if (!std::isfinite(total_loss_)) {
    throw pb::Error("the logits of an evaluation are not finite", PB_DIVERGED);
  }
  correct_ += largest - logits == label ? 1 : 0;
}

void Quality::finish(const pb::Report& report) {
  if (counted_ == 0) {
    report.note("every label of the evaluated data is -100, so there is no accuracy");
  } else if (of_samples_) {
    of_samples_->finish(report);
  } else {
    const auto count = static_cast<double>(counted_);
    report.metric("accuracy", static_cast<double>(correct_) / count);
    // The name "loss" is the host's, for that of training.
    report.metric("cross_entropy", total_loss_ / count);
    if (const double perplexity = std::exp(total_loss_ / count); std::isfinite(perplexity)) {
      report.metric("perplexity", perplexity);
    }
  }
}

}  // namespace transformers

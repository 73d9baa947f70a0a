// A whole model: linear regression on the field "reals", with an update of its own.
#pragma once

#include <cmath>
#include <plugbench/model.hpp>
#include <plugbench/options.hpp>
#include <plugbench/random.hpp>

#include "evaluator.hpp"

namespace frozen {

class Regression {
 public:
  explicit Regression(const PbModelRequest& request)
      : fields_(pb::unpack(*request.data).fields),
        rows_(request.batch_size),
        inputs_(pb::element_count(fields_.at(0).shape)),
        outputs_(fields_.at(2).shape.at(0)),
        seed_(request.context->seed),
        clip_norm_(request.clip_norm) {
    if (request.context->phase == PB_PHASE_TRAIN) {
      if (std::string(request.optimizer_name) != "normed") {
        throw pb::Unsupported("it trains only with normed");
      }
      rate_ = pb::Options(request.optimizer_options).real("learning_rate");
    }
  }

  [[nodiscard]] pb::ModelInfo info() const {
    const int64_t count = inputs_ * outputs_;
    const auto flops = static_cast<double>(2 * rows_ * count);
    return {count,
            count,
            0,
            {{"linear.weight", {outputs_, inputs_}}},
            {{"prediction", {rows_, outputs_}}},
            {{"linear", "forward", "frozen_loops", flops, 1}}};
  }

  void prepare() {
    for (int64_t i = 0; i < inputs_ * outputs_; ++i) {
      weights_.push_back((pb::Random(seed_).uniform(i) - 0.5F) / 4);
    }
    prediction_.resize(static_cast<size_t>(rows_ * outputs_));
  }

  void step(const PbStep& step) {
    if (step.hook != nullptr) {
      step.hook->before(step.hook->self, 0);
    }
    const uint8_t* x = pb::Tensor(step.fields[0]).data<uint8_t>();
    const float* target = pb::Tensor(step.fields[2]).data<float>();
    std::vector<double> gradient(weights_.size());
    double loss = 0;
    for (int64_t out = 0; out < rows_ * outputs_; ++out) {
      const uint8_t* row = x + out / outputs_ * inputs_;
      const int64_t first = out % outputs_ * inputs_;
      double sum = 0;
      for (int64_t i = 0; i < inputs_; ++i) {
        sum += weights_[first + i] * fields_[0].scale * row[i];
      }
      prediction_[out] = static_cast<float>(sum);
      const double error = sum - target[out];
      loss += error * error;
      for (int64_t i = 0; i < inputs_; ++i) {
        gradient[first + i] += 2 * error * fields_[0].scale * row[i];
      }
    }
    if (step.phase == PB_PHASE_TRAIN) {
      *step.loss = loss / static_cast<double>(prediction_.size());
      descend(gradient, step.learning_rate_factor / static_cast<double>(1 + step.index));
    }
    if (step.hook != nullptr) {
      step.hook->after(step.hook->self, 0);
    }
  }

  void read(int32_t what, int64_t /*index*/, float* values) {
    const std::vector<float>& from = what == PB_READ_OUTPUT ? prediction_ : weights_;
    std::copy(from.begin(), from.end(), values);
  }
  void write(int64_t /*index*/, const float* values) {
    std::copy_n(values, weights_.size(), weights_.begin());
  }
  void report(const pb::Report& report) { report.metric("updates", updates_); }

 private:
  void descend(const std::vector<double>& gradient, double factor) {
    double squares = 0;
    for (const double value : gradient) {
      squares += value * value;
    }
    const double norm = std::sqrt(squares);
    const double clipped = clip_norm_ > 0 ? std::min(1.0, clip_norm_ / (norm + 1e-6)) : 1 / norm;
    for (size_t i = 0; i < gradient.size(); ++i) {
      weights_[i] -= static_cast<float>(rate_ * factor * clipped * gradient[i]);
    }
    ++updates_;
  }

  std::vector<pb::Field> fields_;
  int64_t rows_;
  int64_t inputs_;
  int64_t outputs_;
  uint64_t seed_;
  double clip_norm_;
  double rate_ = 0;
  double updates_ = 0;
  std::vector<float> weights_;
  std::vector<float> prediction_;
};

inline pb::Component regression() {
  return pb::model<Regression>("regression", "a whole model")
      .offers(pb::evaluator<Digests>())
      .usual_input({2, 5}, 3)
      .defaults("{batch_size: 4, dataset: pictures, optimizer: normed}");
}

}  // namespace frozen

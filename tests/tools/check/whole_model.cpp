// A linear fit of the label, with its own SGD.
#include <array>
#include <cmath>
#include <plugbench/model.hpp>
#include <plugbench/random.hpp>

#include "fault.hpp"

namespace {

using testing::Fault;

constexpr int64_t width = 3;

class Line {
 public:
  explicit Line(const PbModelRequest& request)
      : fault_(pb::Options(request.options)),
        rows_(request.batch_size),
        seed_(request.context->seed),
        updates_(request.optimizer_table != nullptr || fault_ == "only_updates" ||
                 fault_ == "only_updates_wrongly") {
    if (request.context->precision != PB_PRECISION_FP32 && fault_ != "ignores_precision") {
      throw pb::Unsupported("it has only fp32");
    }
    if (request.clip_norm > 0 && fault_ != "ignores_clipping") {
      throw pb::Unsupported("it does not clip");
    }
  }

  [[nodiscard]] pb::ModelInfo info() const {
    pb::ModelInfo info{
        width, width, 0, {{"line.weight", {fault_ == "negative_shape" ? -1 : width}}}};
    info.new_tokens = fault_ == "no_tokens" ? 0 : 1;
    return info;
  }

  void prepare() {
    static uint64_t models = 0;
    for (int64_t i = 0; i < width; ++i) {
      weights_.at(i) = pb::Random(fault_ == "unseeded" ? ++models : seed_).uniform(i);
    }
  }

  void step(const PbStep& step) {
    if (step.phase == PB_PHASE_GENERATE) {
      if (step.first_token != nullptr && fault_ != "no_first_token") {
        step.first_token(step.host);
      }
      return;
    }
    auto* x = pb::Tensor(step.fields[0]).data<float>();
    const int64_t* labels = pb::Tensor(step.fields[1]).data<int64_t>();
    fault_.maybe_leak();
    gradient_ = {};
    double loss = 0;
    for (int64_t row = 0; row < (fault_ == "half_batch" ? rows_ / 2 : rows_); ++row) {
      auto gap = static_cast<double>(-labels[row]);
      for (int64_t i = 0; i < width; ++i) {
        gap += weights_.at(i) * x[row * width + i];
      }
      loss += gap * gap;
      for (int64_t i = 0; i < width; ++i) {
        gradient_.at(i) += static_cast<float>(2 * gap * x[row * width + i]);
      }
    }
    if (fault_ == "gradient_off_by_5_percent" || fault_ == "only_updates_wrongly") {
      gradient_[1] *= 1.05F;
    }
    const double rate = (fault_ == "ascends" ? -0.005 : 0.005) *
                        (fault_ == "ignores_schedule" ? 1 : step.learning_rate_factor);
    for (int64_t i = 0; updates_ && i < width; ++i) {
      weights_.at(i) -= static_cast<float>(rate * gradient_.at(i));
    }
    if (fault_ != "no_loss") {
      *step.loss = loss;
    }
    if (fault_ == "writes_input") {
      x[1] = 0;
    }
  }

  void read(int32_t what, int64_t /*index*/, float* values) const {
    std::ranges::copy(what == PB_READ_GRADIENT ? gradient_ : weights_, values);
    if (fault_ == "read_overruns") {
      values[width] = 0;
    }
  }
  void write(int64_t /*index*/, const float* values) {
    std::copy_n(values, fault_ == "forgets_writes" ? 0 : width, weights_.begin());
  }
  void verify(const PbStep& /*step*/, const pb::Report& /*report*/) const {
    if (fault_ == "wrong") {
      throw pb::Error("the line is crooked", PB_WRONG);
    }
  }

 private:
  Fault fault_;
  int64_t rows_;
  uint64_t seed_;
  bool updates_;
  std::array<float, width> weights_{};
  std::array<float, width> gradient_{};
};

}  // namespace

PB_PLUGIN("whole_model", "1",
          pb::model<Line>("line", "a linear fit")
              .option(Fault::option())
              .usual_input({width}, 4)
              .defaults("{batch_size: 8}"))

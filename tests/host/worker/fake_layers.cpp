// A model of two kernels that take 1 and 3 ms of a simulated device. Its loss is its learning
// rate's factor, or with the option `falling` 1 / (step + 1); its one weight counts every step. The
// option `verdict` says how its verification goes.
#include <plugbench/model.hpp>
#include <plugbench/options.hpp>

#include "tests/host/data_loader/fake_backends.hpp"

namespace {

using testing::FakeDevice;

class Layers {
 public:
  explicit Layers(const PbModelRequest& request)
      : context_(*request.context), options_(request.options), clip_norm_(request.clip_norm) {}

  [[nodiscard]] pb::ModelInfo info() const {
    return {1,  1,
            0,  {{"count.weight", {1}}},
            {}, {{"a", "forward", "quick", 8, 4, 2}, {"b", "update", "slow"}}};
  }
  void prepare() const {}

  void step(const PbStep& step) {
    const PbHook* hook = options_.has("deaf") ? nullptr : step.hook;
    for (const int64_t kernel : {0, 1}) {
      if (hook != nullptr) {
        hook->before(hook->self, kernel);
      }
      FakeDevice::launch(context_, kernel == 0 ? 0.001 : 0.003, [] {});
      if (hook != nullptr) {
        hook->after(hook->self, kernel);
      }
    }
    *step.loss = options_.has("falling") ? 1 / static_cast<double>(step.index + 1)
                                         : step.learning_rate_factor;
    ++steps_;
    factors_ += step.learning_rate_factor;
  }

  void read(int32_t /*what*/, int64_t /*index*/, float* values) const { *values = steps_; }
  void write(int64_t /*index*/, const float* /*values*/) const {}
  void report(const pb::Report& report) const { report.metric("clip_norm", clip_norm_); }

  void verify(const PbStep& step, const pb::Report& report) const {
    const std::string verdict = options_.has("verdict") ? options_.text("verdict") : "right";
    if (verdict == "wrong") {
      throw pb::Error("layer 'b', update, slow: 1 is not 2", PB_WRONG);
    }
    if (verdict == "unsupported") {
      throw pb::Unsupported("there is no room for the oracle");
    }
    report.metric("checked_kernels", verdict == "right" ? 1 : 0);
    report.metric("verified_input", pb::Tensor(step.fields[0]).data<float>()[0]);
    report.metric("verified_factor", step.learning_rate_factor);
    report.metric("factors_before", factors_);
    report.note("b has no oracle");
  }

 private:
  PbContext context_;
  pb::Options options_;
  double clip_norm_;
  float steps_ = 0;
  double factors_ = 0;
};

// Reads a prompt of 10 tokens in 8 ms. Decoding token i takes 1 ms in one kernel and i microseconds
// in another, and gives the sample's number plus i. It calls `first_token` `calls` times.
class Counting {
 public:
  explicit Counting(const PbModelRequest& request)
      : context_(*request.context), options_(request.options), rows_(request.batch_size) {}

  [[nodiscard]] pb::ModelInfo info() const {
    const int64_t parameters = options_.has("parameters") ? options_.integer("parameters") : 0;
    return {.parameters = parameters,
            .memory_bytes = 4 * static_cast<uint64_t>(parameters),
            .outputs = {{"half", {1}}, {"tokens", {rows_, new_tokens_}, PB_TENSOR_INTEGER}},
            .kernels = {{"all", "prefill", ""}, {"mlp", "decode", ""}, {"cache", "decode", ""}},
            .sample_tokens = 10,
            .new_tokens = new_tokens_};
  }
  void prepare() const {}

  void step(const PbStep& step) {
    const auto run = [&](int64_t kernel, double seconds) {
      if (step.hook != nullptr) {
        step.hook->before(step.hook->self, kernel);
      }
      FakeDevice::launch(context_, seconds, [] {});
      if (step.hook != nullptr) {
        step.hook->after(step.hook->self, kernel);
      }
    };
    const float* input = pb::Tensor(step.fields[0]).data<float>();
    FakeDevice::launch(context_, 0, [this, input] { prompts_.assign(input, input + rows_); });
    run(0, 0.008);
    for (int64_t call = 0; step.first_token != nullptr && call < calls_; ++call) {
      step.first_token(step.host);
    }
    for (int64_t token = 1; step.phase == PB_PHASE_GENERATE && token < new_tokens_; ++token) {
      run(1, 0.001);
      run(2, 1e-6 * static_cast<double>(token));
    }
  }

  void read(int32_t /*what*/, int64_t index, float* values) const {
    if (context_.stream != nullptr) {
      FakeDevice::of(context_.stream).drain();
    }
    *values = 0.5F;
    for (int64_t i = 0; index == 1 && i < rows_ * new_tokens_; ++i) {
      values[i] = prompts_.at(i / new_tokens_) + static_cast<float>(i % new_tokens_);
    }
  }

 private:
  PbContext context_;
  pb::Options options_;
  int64_t rows_;
  int64_t new_tokens_ = options_.integer("new_tokens");
  int64_t calls_ = options_.has("calls") ? options_.integer("calls") : 1;
  std::vector<float> prompts_;
};

}  // namespace

PB_PLUGIN("fake_layers", "1", pb::model<Layers>("layers", "").usual_input({1}, 10),
          pb::model<Counting>("counting", "").usual_input({1}, 10))

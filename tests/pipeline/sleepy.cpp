// A model and a dataset that take their time and no processor, and a counter that miscounts.
#include <algorithm>
#include <chrono>
#include <mutex>
#include <plugbench/dataset.hpp>
#include <plugbench/model.hpp>
#include <thread>

namespace {

void sleep_ms(int64_t milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

class SleepyModel {
 public:
  explicit SleepyModel(const PbModelRequest& request)
      : step_ms_(pb::Options(request.options).integer("step_ms")) {}

  [[nodiscard]] pb::ModelInfo info() const {
    return {1, 1, 0, {}, {}, {{"nap", "forward", "sleep"}}};
  }
  void prepare() const {}
  void step(const PbStep& step) {
    if (step.hook != nullptr) {
      ++hooked_steps_;
      step.hook->before(step.hook->self, 0);
    }
    sleep_ms(step_ms_);
    if (step.hook != nullptr) {
      step.hook->after(step.hook->self, 0);
    }
  }
  void read(int32_t /*what*/, int64_t /*index*/, float* /*values*/) const {}
  void write(int64_t /*index*/, const float* /*values*/) const {}
  void report(const pb::Report& report) const { report.metric("hooked_steps", hooked_steps_); }

 private:
  int64_t step_ms_;
  int hooked_steps_ = 0;
};

class SleepyData {
 public:
  static bool has_test_split(const pb::Options& /*options*/) { return true; }

  explicit SleepyData(const pb::DatasetRequest& request)
      : options_(request.options), skipped_(request.split == PB_SPLIT_TEST ? 2 : 5) {}

  [[nodiscard]] pb::DatasetInfo info() const {
    return {8, {{"input", pb::float32, {1}}, pb::labels("target", 2)}};
  }

  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    for (const std::string stage : {"read", "decode"}) {
      fill.begin_stage(stage.c_str());
      std::unique_lock lock(mutex_, std::defer_lock);
      if (options_.boolean("locked")) {
        lock.lock();
      }
      sleep_ms(options_.integer(stage + "_ms"));
    }
    std::fill_n(fill.field(0).data<float>(), fill.rows(), 1.0F);
    std::fill_n(fill.field(1).data<int64_t>(), fill.rows(), 0);
  }

  void report(const pb::Report& report) const { report.metric("skipped_samples", skipped_); }

 private:
  pb::Options options_;
  int skipped_;
  mutable std::mutex mutex_;
};

// In batch 3, the last row of one field still holds batch 2.
class Miscounter {
 public:
  explicit Miscounter(const pb::DatasetRequest& request)
      : stale_(request.options.text("stale") == "input" ? 0 : 1) {}

  [[nodiscard]] pb::DatasetInfo info() const {
    return {64, {{"input", pb::float32, {2, 9}}, {"tag", pb::float32, {1}}}, PB_DATASET_RANDOM};
  }

  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    for (const int index : {0, 1}) {
      const pb::Tensor field = fill.field(index);
      std::fill_n(field.data<float>(), field.count(), static_cast<float>(fill.batch()));
      if (index == stale_ && fill.batch() == 3) {
        std::fill_n(field.data<float>() + field.count() - field.row_count(), field.row_count(),
                    2.F);
      }
    }
  }

 private:
  int stale_;
};

}  // namespace

PB_PLUGIN("sleepy", "1.0",
          pb::model<SleepyModel>("sleepy", "sleeps through each step")
              .option(pb::integer("step_ms", "a step's length").defaults_to("20"))
              .defaults("{batch_size: 4, dataset: sleepy_data, phase: infer}"),
          pb::dataset<SleepyData>("sleepy_data", "sleeps in two stages")
              .option(pb::integer("read_ms", "for a batch").defaults_to("0"))
              .option(pb::integer("decode_ms", "for a batch").defaults_to("0"))
              .option(pb::boolean("locked", "one thread at a time").defaults_to("false")),
          pb::dataset<Miscounter>("miscounter", "a counter with one stale row")
              .option(pb::choice("stale", "the field", {"input", "tag"}).required()))

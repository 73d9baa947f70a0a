// A dataset whose input is the sample's number, plus 1000 in the test split. Its options:
//   samples, test_samples   the lengths; with no test_samples there is no test split
//   random                  sets PB_DATASET_RANDOM
//   fault, at               what goes wrong, and in which batch
#pragma once

#include <atomic>
#include <chrono>
#include <csignal>
#include <plugbench/dataset.hpp>
#include <thread>

#include "tests/host/data_loader/fake_backends.hpp"

namespace testing {

// The ways in which any component can fail.
class Fault {
 public:
  explicit Fault(const pb::Options& options)
      : kind_(options.has("fault") ? options.text("fault") : ""),
        at_(options.has("at") ? options.integer("at") : 0) {}

  [[nodiscard]] bool is(const char* kind) const { return kind_ == kind; }
  [[nodiscard]] bool strikes(const char* kind, int64_t count) const {
    return count >= at_ && is(kind);
  }

  void maybe_fail(int64_t count) const {
    if (strikes("throw", count) || (is("throw_then_hang") && count == at_)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      throw pb::Error("number " + std::to_string(count) + " is bad");
    }
    if (strikes("crash", count)) {
      std::raise(SIGABRT);
    }
    if (strikes("exit", count)) {
      std::exit(0);
    }
    if (strikes("hang", count) || strikes("throw_then_hang", count)) {
      std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

 private:
  std::string kind_;
  int64_t at_;
};

class Numbers {
 public:
  static bool has_test_split(const pb::Options& options) { return options.has("test_samples"); }

  explicit Numbers(const pb::DatasetRequest& request)
      : test_(request.split == PB_SPLIT_TEST),
        length_(request.options.integer(test_ ? "test_samples" : "samples")),
        random_(request.options.has("random")),
        usual_classes_(request.usual_classes),
        fault_(request.options) {
    if (fault_.is(test_ ? "no_test_files" : "no_training_files")) {
      throw pb::NotFound("the files are absent");
    }
  }

  [[nodiscard]] pb::DatasetInfo info() const {
    const int64_t width = test_ && fault_.is("wider_test") ? 2 : 1;
    return {length_,
            {{"input", pb::float32, {width}}, pb::labels("target", 3)},
            random_ ? PB_DATASET_RANDOM : 0};
  }

  void fill(const pb::Context& context, const pb::Fill& fill) const {
    require_known_phase(context);
    ++fills_;
    fill.begin_stage("read");
    fault_.maybe_fail(fill.batch());
    fill.begin_stage("decode");
    for (int64_t row = 0; row < fill.rows(); ++row) {
      const int64_t sample = fill.sample(row);
      fill.field(0).data<float>()[row] = static_cast<float>(sample + (test_ ? 1000 : 0));
      fill.field(1).data<int64_t>()[row] = fault_.strikes("bad_label", sample) ? 3 : sample % 3;
      fill.set_group(row, sample / 2);
    }
  }

  void generate(const pb::Context& context, const pb::Fill& fill) const {
    require_known_phase(context);
    FakeDevice::launch(context, 0,
                       [this, input = fill.field(0).data<float>(), rows = fill.rows(),
                        first = fill.first_sample()] {
                         for (int64_t row = 0; row < rows; ++row) {
                           input[row] =
                               static_cast<float>((first + row) % length_ + (test_ ? 1000 : 0));
                         }
                       });
  }

  void report(const pb::Report& report) const {
    report.metric("fills", static_cast<double>(fills_));
    report.metric("usual_classes", static_cast<double>(usual_classes_));
  }

  static PbDatasetInterface table(bool generates) {
    PbDatasetInterface result = pb::detail::DatasetAdapter<Numbers>::table();
    result.device_types =
        generates ? PB_DEVICE_BIT(PB_DEVICE_CPU) | PB_DEVICE_BIT(PB_DEVICE_CUDA) : 0;
    return result;
  }

 private:
  static void require_known_phase(const PbContext& context) {
    if (context.phase != PB_PHASE_TRAIN && context.phase != PB_PHASE_INFER) {
      throw pb::Error("no dataset knows this phase");
    }
  }

  bool test_;
  int64_t length_;
  bool random_;
  int64_t usual_classes_;
  Fault fault_;
  mutable std::atomic<int64_t> fills_ = 0;
};

}  // namespace testing

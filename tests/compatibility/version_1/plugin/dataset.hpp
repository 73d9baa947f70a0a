// Small pictures with two kinds of target, and a test split whose rows come in pairs.
#pragma once

#include <plugbench/dataset.hpp>
#include <plugbench/downloads.hpp>
#include <plugbench/random.hpp>

namespace frozen {

class Pictures {
 public:
  explicit Pictures(const pb::DatasetRequest& request)
      : shape_(request.usual_shape),
        classes_(request.usual_classes),
        test_(request.split == PB_SPLIT_TEST),
        samples_(request.options.integer("samples")),
        random_(pb::Random(request.seed).fork(request.options.text("theme")).fork(request.split)) {}

  static bool has_test_split(const pb::Options& /*options*/) { return true; }

  [[nodiscard]] pb::DatasetInfo info() const {
    return {test_ ? 6 : samples_,
            {{"input", pb::uint8, shape_, 0, 1.0 / 128},
             pb::labels("target", classes_),
             {"reals", pb::float32, {classes_}}}};
  }

  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    fill.begin_stage("draw");
    const int64_t width = fill.field(0).row_count();
    for (int64_t row = 0; row < fill.rows(); ++row) {
      const int64_t sample = fill.sample(row);
      const pb::Random random = random_.fork(sample).fork(test_ ? 0 : fill.epoch());
      for (int64_t i = 0; i < width; ++i) {
        fill.field(0).data<uint8_t>()[row * width + i] = static_cast<uint8_t>(random.below(256, i));
      }
      fill.field(1).data<int64_t>()[row] = sample / 2 % classes_;
      for (int64_t i = 0; i < classes_; ++i) {
        fill.field(2).data<float>()[row * classes_ + i] = random.uniform(width + i);
      }
      fill.set_group(row, sample / 2);
    }
  }

  void report(const pb::Report& report) const {
    report.metric(test_ ? "test_samples" : "train_samples", static_cast<double>(info().length));
  }

 private:
  pb::Shape shape_;
  int64_t classes_;
  bool test_;
  int64_t samples_;
  pb::Random random_;
};

inline pb::Component pictures() {
  static const pb::Downloads files("https://example.invalid/pictures",
                                   {{"pictures.gz", 1024, std::string(64, 'a')}});
  return pb::dataset<Pictures>("pictures", "random bytes")
      .option(pb::integer("samples", "for training").at_least(1).defaults_to("10"))
      .option(pb::choice("theme", "picks the stream", {"sea", "land"}).defaults_to("sea"))
      .option(pb::path("root", "never read").defaults_to("~/pictures"))
      .offers(files.offer())
      .defaults("{pipeline: {mode: direct, shuffle: true}}");
}

}  // namespace frozen

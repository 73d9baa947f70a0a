// Every value of batch i is i modulo 256, so that a step's output tells which batch it was given.
#include <algorithm>
#include <plugbench/dataset.hpp>

namespace {

constexpr int64_t period = 256;

class Counter {
 public:
  explicit Counter(const pb::DatasetRequest& request)
      : shape_(request.options.has("shape") ? request.options.integers("shape")
                                            : request.usual_shape),
        classes_(std::max<int64_t>(request.usual_classes, 1)),
        length_(period * request.batch_size) {
    if (shape_.empty()) {
      throw pb::Error("the model has no usual input; set dataset.shape, as in [8, 4000]");
    }
  }

  // The field "tag" holds the same number, and tells a model that it can check its batches.
  [[nodiscard]] pb::DatasetInfo info() const {
    return {
        length_,
        {{"input", pb::float32, shape_}, {"tag", pb::float32, {1}}, pb::labels("target", classes_)},
        PB_DATASET_RANDOM};
  }

  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    const int64_t tag = fill.batch() % period;
    for (const pb::Tensor& field : {fill.field(0), fill.field(1)}) {
      pb::vectorized([values = field.data<float>(), count = field.count(), tag] {
        std::fill_n(values, count, static_cast<float>(tag));
      });
    }
    std::fill_n(fill.field(2).data<int64_t>(), fill.rows(), tag % classes_);
  }

 private:
  pb::Shape shape_;
  int64_t classes_;
  int64_t length_;
};

}  // namespace

PB_PLUGIN("counter", "1.0",
          pb::dataset<Counter>("counter", "batch i is filled with i modulo 256, with no files")
              .option(pb::integers("shape", "without the batch; by default the model's usual one")
                          .at_least(1))
              .defaults("{pipeline: {mode: prefetch, shuffle: false}}"))

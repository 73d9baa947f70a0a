// Random inputs in (0, 1) with random labels. A sample depends on the seed and its index alone.
#include <plugbench/dataset.hpp>
#include <plugbench/random.hpp>

namespace {

// The sample in each row of a generated batch.
struct Rows {
  int64_t first;
  int64_t length;

  [[nodiscard]] PB_HOST_DEVICE int64_t sample(int64_t row) const { return (first + row) % length; }
};

// Never 0: some hardware runs faster on zeros.
PB_HOST_DEVICE float draw(const pb::Random& sample, int64_t index) {
  const float value = sample.uniform(index);
  return value > 0 ? value : 0x1p-25F;
}

struct DrawValue {
  pb::Random random;
  Rows rows;
  int64_t width;
  float* values;

  PB_HOST_DEVICE void operator()(int64_t i) const {
    values[i] = draw(random.fork(rows.sample(i / width)), i % width);
  }
};

struct DrawLabel {
  pb::Random random;
  Rows rows;
  int64_t classes;
  int64_t* labels;

  PB_HOST_DEVICE void operator()(int64_t row) const {
    labels[row] = random.below(classes, rows.sample(row));
  }
};

class Synthetic {
 public:
  explicit Synthetic(const pb::DatasetRequest& request)
      : values_(pb::Random(request.seed).fork("synthetic input")),
        labels_(pb::Random(request.seed).fork("synthetic target")) {
    const pb::Options& options = request.options;
    shape_ = options.has("shape") ? options.integers("shape") : request.usual_shape;
    classes_ = options.has("classes") ? options.integer("classes") : request.usual_classes;
    length_ = options.has("samples") ? options.integer("samples") : 64 * request.batch_size;
    if (shape_.empty()) {
      throw pb::Error("the model has no usual input; set dataset.shape, as in [3, 224, 224]");
    }
    if (classes_ == 0) {
      throw pb::Error("the model has no usual number of classes; set dataset.classes");
    }
  }

  [[nodiscard]] pb::DatasetInfo info() const {
    return {length_,
            {{"input", pb::float32, shape_}, pb::labels("target", classes_)},
            PB_DATASET_RANDOM};
  }

  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    const int64_t width = fill.field(0).row_count();
    for (int64_t row = 0; row < fill.rows(); ++row) {
      const int64_t sample = fill.sample(row);
      fill.field(1).data<int64_t>()[row] = labels_.below(classes_, sample);
      float* values = fill.field(0).data<float>() + row * width;
      pb::vectorized([values, width, random = values_.fork(sample)] {
        for (int64_t i = 0; i < width; ++i) {
          values[i] = draw(random, i);
        }
      });
    }
  }

  void generate(const pb::Context& context, const pb::Fill& fill) const {
    const Rows rows{fill.first_sample(), length_};
    const pb::Tensor input = fill.field(0);
    pb::for_each_index(context, input.count(),
                       DrawValue{values_, rows, input.row_count(), input.data<float>()});
    pb::for_each_index(context, fill.rows(),
                       DrawLabel{labels_, rows, classes_, fill.field(1).data<int64_t>()});
  }

 private:
  pb::Random values_;
  pb::Random labels_;
  pb::Shape shape_;
  int64_t classes_ = 0;
  int64_t length_ = 0;
};

}  // namespace

PB_PLUGIN("synthetic", "1.0",
          pb::dataset<Synthetic>("synthetic", "random inputs and labels, with no files")
              .option(pb::integers("shape", "without the batch; by default the model's usual one")
                          .at_least(1))
              .option(pb::integer("classes", "by default the model's").at_least(1))
              .option(pb::integer("samples", "in an epoch; by default 64 batches").at_least(1))
              .defaults("{pipeline: {mode: resident, shuffle: false}}"))

// Random inputs, in (0, 1) or as tokens, with random labels. A sample depends on the seed and its
// index alone.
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

// Integers below a bound, in `width` of the columns of a field.
struct Integers {
  pb::Random random;
  int64_t bound;
  int field;
  int64_t first_column;
  int64_t width;

  PB_HOST_DEVICE void draw(int64_t sample, int64_t index, int64_t* row) const {
    row[first_column + index] = random.fork(sample).below(bound, index);
  }
};

struct DrawInteger {
  Integers integers;
  Rows rows;
  int64_t row_count;
  int64_t* values;

  PB_HOST_DEVICE void operator()(int64_t i) const {
    const int64_t row = i / integers.width;
    integers.draw(rows.sample(row), i % integers.width, values + row * row_count);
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
    has_tokens_ = options.has("tokens") && options.boolean("tokens");
    const int64_t axes = options.has("labelled_axes") ? options.integer("labelled_axes") : 0;
    if (axes > static_cast<int64_t>(shape_.size())) {
      throw pb::Error("labelled_axes is " + std::to_string(axes) + ", but the input is only " +
                      pb::to_string(shape_) + "; lower it, or set dataset.shape");
    }
    label_shape_.assign(shape_.end() - axes, shape_.end());
    categories_ = options.has("categories") ? options.integers("categories") : pb::Shape();

    if (has_tokens_) {
      integers_.push_back({values_, classes_, 0, 0, pb::element_count(shape_)});
    }
    if (!label_shape_.empty()) {
      integers_.push_back({labels_, classes_, 1, 0, pb::element_count(label_shape_)});
    }
    const pb::Random columns = pb::Random(request.seed).fork("synthetic categories");
    int64_t column = 0;
    for (const int64_t count : categories_) {
      integers_.push_back({columns.fork(column), count, 2, column, 1});
      ++column;
    }
  }

  [[nodiscard]] pb::DatasetInfo info() const {
    std::vector<pb::Field> fields{
        {"input", has_tokens_ ? pb::int64 : pb::float32, shape_, has_tokens_ ? classes_ : 0},
        {"target", pb::int64, label_shape_, classes_}};
    if (!categories_.empty()) {
      fields.push_back({"categories", pb::int64, {static_cast<int64_t>(categories_.size())}});
    }
    return {length_, fields, PB_DATASET_RANDOM};
  }

  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    for (int64_t row = 0; row < fill.rows(); ++row) {
      const int64_t sample = fill.sample(row);
      if (!has_tokens_) {
        const int64_t width = fill.field(0).row_count();
        float* values = fill.field(0).data<float>() + row * width;
        pb::vectorized([values, width, random = values_.fork(sample)] {
          for (int64_t i = 0; i < width; ++i) {
            values[i] = draw(random, i);
          }
        });
      }
      if (label_shape_.empty()) {
        fill.field(1).data<int64_t>()[row] = labels_.below(classes_, sample);
      }
      for (const Integers& integers : integers_) {
        const pb::Tensor field = fill.field(integers.field);
        int64_t* values = field.data<int64_t>() + row * field.row_count();
        for (int64_t i = 0; i < integers.width; ++i) {
          integers.draw(sample, i, values);
        }
      }
    }
  }

  void generate(const pb::Context& context, const pb::Fill& fill) const {
    const Rows rows{fill.first_sample(), length_};
    if (!has_tokens_) {
      const pb::Tensor input = fill.field(0);
      pb::for_each_index(context, input.count(),
                         DrawValue{values_, rows, input.row_count(), input.data<float>()});
    }
    if (label_shape_.empty()) {
      pb::for_each_index(context, fill.rows(),
                         DrawLabel{labels_, rows, classes_, fill.field(1).data<int64_t>()});
    }
    for (const Integers& integers : integers_) {
      const pb::Tensor field = fill.field(integers.field);
      pb::for_each_index(context, fill.rows() * integers.width,
                         DrawInteger{integers, rows, field.row_count(), field.data<int64_t>()});
    }
  }

 private:
  pb::Random values_;
  pb::Random labels_;
  pb::Shape shape_;
  pb::Shape label_shape_;
  pb::Shape categories_;
  std::vector<Integers> integers_;  // all but a sample's lone label
  bool has_tokens_ = false;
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
              .option(pb::boolean("tokens", "inputs are integers below `classes`"))
              .option(pb::integer("labelled_axes",
                                  "a label for each position on this many of the input's last axes")
                          .at_least(0))
              .option(pb::integers("categories",
                                   "adds a field of this name, with an integer below each")
                          .at_least(1))
              .defaults("{pipeline: {mode: resident, shuffle: false}}"))

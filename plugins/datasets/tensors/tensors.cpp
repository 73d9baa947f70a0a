// Samples from a safetensors file that holds `input` and `target`. Rows are read when they are
// asked for, so memory does not grow with the file.
#include <algorithm>
#include <plugbench/dataset.hpp>
#include <span>
#include <vector>

#include "plugins/formats/safetensors/safetensors.hpp"

namespace {

constexpr int64_t label_limit = INT32_MAX;

class SampleFile {
 public:
  explicit SampleFile(const std::string& path)
      : path_(path),
        reader_(path),
        input_(reader_.entry("input")),
        target_(reader_.entry("target")) {
    for (const safetensors::Entry* entry : {&input_, &target_}) {
      if (entry->shape.empty() || pb::element_count(entry->shape) == 0) {
        throw pb::Error(path_ + ": tensor '" + entry->name + "' has the shape " +
                        pb::to_string(entry->shape) + "; it needs [N, ...] with no length of 0");
      }
    }
    if (input_.shape[0] != target_.shape[0]) {
      throw pb::Error(path_ + ": tensor 'input' has " + std::to_string(input_.shape[0]) +
                      " samples, but tensor 'target' has " + std::to_string(target_.shape[0]));
    }
  }

  [[nodiscard]] const safetensors::Entry& input() const { return input_; }
  [[nodiscard]] const safetensors::Entry& target() const { return target_; }
  [[nodiscard]] bool has_labels() const { return safetensors::is_integer(target_.type); }

  // The largest label plus one.
  [[nodiscard]] int64_t count_classes() const {
    constexpr int64_t chunk_count = 8192;
    const int64_t count = pb::element_count(target_.shape);
    int64_t classes = 0;
    std::vector<int64_t> labels;
    for (int64_t first = 0; first < count; first += chunk_count) {
      labels.resize(static_cast<size_t>(std::min(chunk_count, count - first)));
      read_labels(first, labels, label_limit);
      classes = std::max(classes, std::ranges::max(labels) + 1);
    }
    return classes;
  }

  void read_labels(int64_t first, std::span<int64_t> labels, int64_t classes) const {
    reader_.read(target_, first, labels);
    const auto stray =
        std::ranges::find_if(labels, [classes](int64_t x) { return x < 0 || x >= classes; });
    if (stray != labels.end()) {
      const int64_t width = pb::element_count(target_.shape) / target_.shape[0];
      throw pb::Error(path_ + ": tensor 'target' has the label " + std::to_string(*stray) +
                      " in sample " + std::to_string((first + (stray - labels.begin())) / width) +
                      ", outside the range 0 to " + std::to_string(classes - 1) +
                      "; number the classes from 0, or store real targets as floats");
    }
  }

  void read_reals(const safetensors::Entry& entry, int64_t first, std::span<float> values) const {
    reader_.read(entry, first, values);
  }

 private:
  std::string path_;
  safetensors::Reader reader_;
  safetensors::Entry input_;
  safetensors::Entry target_;
};

// A lone real becomes [1], as a layer with one output gives it.
pb::Field real_field(const safetensors::Entry& entry) {
  const pb::Shape shape(entry.shape.begin() + 1, entry.shape.end());
  return {entry.name, pb::float32, shape.empty() ? pb::Shape{1} : shape};
}

// A column of labels, [N, 1], is the same as [N].
pb::Field label_field(const safetensors::Entry& entry, int64_t classes) {
  const pb::Shape shape(entry.shape.begin() + 1, entry.shape.end());
  return {entry.name, pb::int64, shape == pb::Shape{1} ? pb::Shape{} : shape, classes};
}

// A fault in the other split is reported if and when that split is opened.
int64_t classes_if_readable(const std::string& path) {
  try {
    const SampleFile file(path);
    return file.has_labels() ? file.count_classes() : 0;
  } catch (const pb::Error&) {
    return 0;
  }
}

std::string path_of(const pb::DatasetRequest& request) {
  if (request.split == PB_SPLIT_TEST && !request.options.has("test_path")) {
    throw pb::NotFound("there is no test split; set dataset.test_path");
  }
  return request.options.text(request.split == PB_SPLIT_TEST ? "test_path" : "path");
}

// The elements of `rows` rows of a field, from row `first` on.
template <class T>
std::span<T> rows_of(const pb::Tensor& field, int64_t first, int64_t rows) {
  const int64_t width = field.row_count();
  return {field.data<T>() + first * width, static_cast<size_t>(rows * width)};
}

class Tensors {
 public:
  explicit Tensors(const pb::DatasetRequest& request) : file_(path_of(request)) {
    if (!file_.has_labels()) {
      return;
    }
    classes_ = file_.count_classes();
    // One model serves both splits, even when the highest class occurs in only one of them.
    const char* other = request.split == PB_SPLIT_TEST ? "path" : "test_path";
    if (request.options.has(other)) {
      classes_ = std::max(classes_, classes_if_readable(request.options.text(other)));
    }
  }

  static bool has_test_split(const pb::Options& options) { return options.has("test_path"); }

  [[nodiscard]] pb::DatasetInfo info() const {
    return {file_.input().shape[0],
            {real_field(file_.input()), file_.has_labels() ? label_field(file_.target(), classes_)
                                                           : real_field(file_.target())}};
  }

  // Consecutive samples take one read.
  void fill(const pb::Context& /*context*/, const pb::Fill& fill) const {
    fill.begin_stage("read");
    for (int64_t first = 0, end = 1; first < fill.rows(); first = end++) {
      while (end < fill.rows() && fill.sample(end) == fill.sample(end - 1) + 1) {
        ++end;
      }
      read_run(fill, first, end - first);
    }
  }

 private:
  void read_run(const pb::Fill& fill, int64_t first, int64_t rows) const {
    const int64_t sample = fill.sample(first);
    const pb::Tensor input = fill.field(0);
    const pb::Tensor target = fill.field(1);
    const int64_t first_target = sample * target.row_count();
    file_.read_reals(file_.input(), sample * input.row_count(), rows_of<float>(input, first, rows));
    if (file_.has_labels()) {
      file_.read_labels(first_target, rows_of<int64_t>(target, first, rows), classes_);
    } else {
      file_.read_reals(file_.target(), first_target, rows_of<float>(target, first, rows));
    }
  }

  SampleFile file_;
  int64_t classes_ = 0;
};

}  // namespace

PB_PLUGIN("tensors", "1.0",
          pb::dataset<Tensors>("tensors", "your own samples, from safetensors files")
              .option(pb::path("path", "holds `input` [N, ...] and `target`; integers are labels")
                          .required())
              .option(pb::path("test_path", "the same, for evaluation and inference"))
              .defaults("{pipeline: {mode: prefetch, shuffle: true}}"))

// Samples from a safetensors file, or a set of shards, that holds `input`, `target` and any further
// fields. Rows are read when they are asked for, so memory does not grow with the files.
#include <algorithm>
#include <cmath>
#include <deque>
#include <plugbench/dataset.hpp>
#include <set>
#include <span>
#include <vector>

#include "core/base/formats/safetensors/safetensors.hpp"
#include "core/base/formats/safetensors/shards.hpp"

namespace {

constexpr int64_t label_limit = INT32_MAX;
constexpr int64_t chunk_count = 8192;  // of the values that a scan reads at a time

// A tensor whose rows lie in one shard, or go on from each shard to the next.
class Column {
 public:
  // `shards` must outlive it.
  Column(const std::string& path, const std::deque<safetensors::Reader>& shards,
         const std::string& name) {
    for (const safetensors::Reader& shard : shards) {
      if (shard.entries().contains(name)) {
        append(path, shard, shard.entry(name));
      }
    }
    if (parts_.empty()) {
      append(path, shards.front(), shards.front().entry(name));  // throws, with what it does hold
    }
  }

  // With the rows of all shards.
  [[nodiscard]] const safetensors::Entry& whole() const { return whole_; }

  template <class T>
  void read(int64_t first, std::span<T> values) const {
    for (auto part = std::ranges::upper_bound(parts_, first, {}, &Part::end); !values.empty();
         ++part) {
      const auto count = static_cast<size_t>(std::min(std::ssize(values), part->end - first));
      part->shard->read(*part->entry, first - part->begin, values.first(count));
      values = values.subspan(count);
      first = part->end;
    }
  }

 private:
  struct Part {
    const safetensors::Reader* shard;
    const safetensors::Entry* entry;
    int64_t begin;  // in elements of the whole
    int64_t end;
  };

  void append(const std::string& path, const safetensors::Reader& shard,
              const safetensors::Entry& entry) {
    const auto describe = [](const safetensors::Entry& each) {
      return pb::to_string(each.shape) + " of " + pb::to_string(each.type);
    };
    const int64_t count = pb::element_count(entry.shape);
    if (entry.shape.empty() || count == 0) {
      throw pb::Error(path + ": tensor '" + entry.name + "' has the shape " +
                      pb::to_string(entry.shape) + "; it needs [N, ...] with no length of 0");
    }
    if (parts_.empty()) {
      whole_ = entry;
    } else if (safetensors::is_integer(entry.type) == safetensors::is_integer(whole_.type) &&
               std::equal(entry.shape.begin() + 1, entry.shape.end(), whole_.shape.begin() + 1,
                          whole_.shape.end())) {
      whole_.shape[0] += entry.shape[0];
    } else {
      throw pb::Error(path + ": tensor '" + entry.name + "' is " + describe(*parts_[0].entry) +
                      " in one shard and " + describe(entry) +
                      " in another; only the number of rows may differ");
    }
    const int64_t begin = parts_.empty() ? 0 : parts_.back().end;
    parts_.push_back({&shard, &entry, begin, begin + count});
  }

  safetensors::Entry whole_{};
  std::vector<Part> parts_;
};

void require_same_length(const std::string& path, const safetensors::Entry& input,
                         const safetensors::Entry& target) {
  if (input.shape[0] != target.shape[0]) {
    throw pb::Error(path + ": tensor 'input' has " + std::to_string(input.shape[0]) +
                    " samples, but tensor 'target' has " + std::to_string(target.shape[0]));
  }
}

std::deque<safetensors::Reader> open_shards(const std::string& path) {
  std::deque<safetensors::Reader> shards;
  for (const std::filesystem::path& file : safetensors::list_shards(path)) {
    const auto& entries = shards.emplace_back(file).entries();
    const auto input = entries.find("input");
    const auto target = entries.find("target");
    // Equal totals could hide this, and pair each later input with another's target.
    if (input != entries.end() && target != entries.end() && !input->second.shape.empty() &&
        !target->second.shape.empty()) {
      require_same_length(file, input->second, target->second);
    }
  }
  return shards;
}

// Whether no shard would pair a row of this tensor with another sample's input.
bool follows_input(const std::deque<safetensors::Reader>& shards, const std::string& name) {
  return std::ranges::all_of(shards, [&](const safetensors::Reader& shard) {
    return !shard.entries().contains(name) || !shard.entries().contains("input") ||
           shard.entry(name).shape[0] == shard.entry("input").shape[0];
  });
}

// The other tensors that have a row for each sample, in the order of their names. A file may also
// hold anything else, such as a table of the classes.
std::vector<Column> further_columns(const std::string& path,
                                    const std::deque<safetensors::Reader>& shards, int64_t length) {
  std::set<std::string> names;
  for (const safetensors::Reader& shard : shards) {
    for (const auto& [name, entry] : shard.entries()) {
      names.insert(name);
    }
  }
  names.erase("input");
  names.erase("target");
  std::vector<Column> columns;
  for (const std::string& name : names) {
    try {
      if (Column column(path, shards, name);
          column.whole().shape[0] == length && follows_input(shards, name)) {
        columns.push_back(std::move(column));
      }
    } catch (const pb::Error&) {
      continue;  // it is not made of rows, and a model that asks for it is told of the fields
    }
  }
  return columns;
}

class SampleFile {
 public:
  explicit SampleFile(const std::string& path)
      : path_(path),
        shards_(open_shards(path)),
        input_(path, shards_, "input"),
        target_(path, shards_, "target") {
    require_same_length(path, input(), target());
  }
  SampleFile(const SampleFile&) = delete;
  SampleFile& operator=(const SampleFile&) = delete;

  // They read from this object.
  [[nodiscard]] std::vector<Column> further() const {
    return further_columns(path_, shards_, input().shape[0]);
  }

  [[nodiscard]] const safetensors::Entry& input() const { return input_.whole(); }
  [[nodiscard]] const safetensors::Entry& target() const { return target_.whole(); }
  [[nodiscard]] bool has_labels() const { return safetensors::is_integer(target().type); }

  // The largest label plus one.
  [[nodiscard]] int64_t count_classes() const {
    const int64_t count = pb::element_count(target().shape);
    int64_t classes = 0;
    std::vector<int64_t> labels;
    for (int64_t first = 0; first < count; first += chunk_count) {
      labels.resize(static_cast<size_t>(std::min(chunk_count, count - first)));
      read_labels(first, labels, label_limit);
      classes = std::max(classes, std::ranges::max(labels) + 1);
    }
    return classes;
  }

  // A ReLU can turn NaN into 0, and then no result shows it. Each worker opens the file, so only
  // the start of a large one is read.
  void require_finite_inputs() const {
    constexpr int64_t most_scanned = 1 << 24;
    const int64_t total = pb::element_count(input().shape);
    const int64_t count = safetensors::is_integer(input().type) ? 0 : std::min(total, most_scanned);
    std::vector<float> values;
    for (int64_t first = 0; first < count; first += chunk_count) {
      values.resize(static_cast<size_t>(std::min(chunk_count, count - first)));
      read_inputs(first, values);
      const auto bad = std::ranges::find_if(values, [](float x) { return !std::isfinite(x); });
      if (bad != values.end()) {
        const int64_t place = first + (bad - values.begin());
        const int64_t width = total / input().shape[0];
        throw pb::Error(path_ + ": sample " + std::to_string(place / width) + " has " +
                            (std::isnan(*bad) ? "NaN" : "an infinite value") +
                            " in the field 'input', at element " + std::to_string(place % width) +
                            "; mend the data",
                        PB_DIVERGED);
      }
    }
  }

  void read_labels(int64_t first, std::span<int64_t> labels, int64_t classes) const {
    target_.read(first, labels);
    const auto stray =
        std::ranges::find_if(labels, [classes](int64_t x) { return x < 0 || x >= classes; });
    if (stray != labels.end()) {
      const int64_t width = pb::element_count(target().shape) / target().shape[0];
      throw pb::Error(path_ + ": tensor 'target' has the label " + std::to_string(*stray) +
                      " in sample " + std::to_string((first + (stray - labels.begin())) / width) +
                      ", outside the range 0 to " + std::to_string(classes - 1) +
                      "; number the classes from 0, or store real targets as floats");
    }
  }

  void read_inputs(int64_t first, std::span<float> values) const { input_.read(first, values); }
  void read_tokens(int64_t first, std::span<int64_t> values) const { input_.read(first, values); }
  void read_targets(int64_t first, std::span<float> values) const { target_.read(first, values); }

 private:
  std::string path_;
  std::deque<safetensors::Reader> shards_;
  Column input_;
  Column target_;
};

// A lone real becomes [1], as a layer with one output gives it.
pb::Field real_field(const safetensors::Entry& entry) {
  const pb::Shape shape(entry.shape.begin() + 1, entry.shape.end());
  return {entry.name, pb::float32, shape.empty() ? pb::Shape{1} : shape};
}

pb::Field field_as_stored(const safetensors::Entry& entry) {
  pb::Field field = real_field(entry);
  field.type = safetensors::is_integer(entry.type) ? pb::int64 : pb::float32;
  return field;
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

// One model serves both splits, so it can use only what both have.
void keep_common(std::vector<Column>& columns, const std::string& other_path) {
  try {
    const SampleFile other(other_path);
    const std::vector<Column> others = other.further();
    std::erase_if(columns, [&](const Column& column) {
      const pb::Field ours = field_as_stored(column.whole());
      return std::ranges::none_of(others, [&](const Column& each) {
        const pb::Field theirs = field_as_stored(each.whole());
        return theirs.name == ours.name && theirs.type == ours.type && theirs.shape == ours.shape;
      });
    });
  } catch (const pb::Error&) {
    return;  // reported if and when that split is opened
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
  explicit Tensors(const pb::DatasetRequest& request)
      : file_(path_of(request)),
        further_(file_.further()),
        has_tokens_(request.options.has("tokens") && request.options.boolean("tokens")) {
    file_.require_finite_inputs();
    if (has_tokens_ && !safetensors::is_integer(file_.input().type)) {
      throw pb::Error(path_of(request) + ": tensor 'input' holds " +
                      pb::to_string(file_.input().type) + ", but dataset.tokens needs integers");
    }
    const char* other = request.split == PB_SPLIT_TEST ? "path" : "test_path";
    if (!further_.empty() && request.options.has(other)) {
      keep_common(further_, request.options.text(other));
    }
    if (!file_.has_labels()) {
      return;
    }
    classes_ = file_.count_classes();
    // One model serves both splits, even when the highest class occurs in only one of them.
    if (request.options.has(other)) {
      classes_ = std::max(classes_, classes_if_readable(request.options.text(other)));
    }
  }

  static bool has_test_split(const pb::Options& options) { return options.has("test_path"); }

  [[nodiscard]] pb::DatasetInfo info() const {
    std::vector<pb::Field> fields{
        has_tokens_ ? field_as_stored(file_.input()) : real_field(file_.input()),
        file_.has_labels() ? label_field(file_.target(), classes_) : real_field(file_.target())};
    for (const Column& column : further_) {
      fields.push_back(field_as_stored(column.whole()));
    }
    return {file_.input().shape[0], fields};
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
    if (has_tokens_) {
      file_.read_tokens(sample * input.row_count(), rows_of<int64_t>(input, first, rows));
    } else {
      file_.read_inputs(sample * input.row_count(), rows_of<float>(input, first, rows));
    }
    if (file_.has_labels()) {
      file_.read_labels(first_target, rows_of<int64_t>(target, first, rows), classes_);
    } else {
      file_.read_targets(first_target, rows_of<float>(target, first, rows));
    }
    int index = 2;
    for (const Column& column : further_) {
      if (const pb::Tensor field = fill.field(index++); field.type() == pb::int64) {
        column.read(sample * field.row_count(), rows_of<int64_t>(field, first, rows));
      } else {
        column.read(sample * field.row_count(), rows_of<float>(field, first, rows));
      }
    }
  }

  SampleFile file_;
  std::vector<Column> further_;
  bool has_tokens_;
  int64_t classes_ = 0;
};

}  // namespace

PB_PLUGIN("tensors", "1.0",
          pb::dataset<Tensors>("tensors", "your own samples, from safetensors files")
              .option(pb::path("path", "holds `input` [N, ...] and `target`; integers are labels")
                          .required())
              .option(pb::path("test_path", "the same, for evaluation and inference"))
              .option(pb::boolean("tokens", "`input` stays an integer, and does not become fp32"))
              .defaults("{pipeline: {mode: prefetch, shuffle: true}}"))

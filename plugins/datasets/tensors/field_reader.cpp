#include "plugins/datasets/tensors/field_reader.hpp"

#include <cmath>
#include <format>

namespace tensors {
namespace {

constexpr int64_t label_limit = INT32_MAX;
constexpr int64_t ignored_label = -100;
constexpr int64_t most_checked = 1 << 24;

}  // namespace

FieldReader::FieldReader(std::string path, Column column, const pb::Field* usual, bool as_stored)
    : path_(std::move(path)), column_(std::move(column)) {
  const safetensors::Entry& entry = column_.whole();
  const bool holds_integers = safetensors::is_integer(entry.type);
  const bool integers =
      usual != nullptr ? safetensors::is_integer(usual->type) : as_stored && holds_integers;
  if (integers && !holds_integers) {
    throw pb::Error(std::format("{}: tensor '{}' holds {}, but the model reads integers from it",
                                path_, entry.name, pb::to_string(entry.type)));
  }
  field_ = {entry.name,
            integers ? pb::int64 : pb::float32,
            {entry.shape.begin() + 1, entry.shape.end()},
            usual != nullptr ? usual->classes : 0};
  // A lone value becomes [1], as a layer with one output gives it.
  if (field_.shape.empty() && (usual == nullptr || !usual->shape.empty())) {
    field_.shape = {1};
  }
}

template <class T, class Look>
void FieldReader::scan(int64_t count, const Look& look) const {
  constexpr int64_t piece_count = 8192;
  std::vector<T> values;
  for (int64_t first = 0; first < count; first += piece_count) {
    values.resize(static_cast<size_t>(std::min(piece_count, count - first)));
    read(first, values);
    look(first, values);
  }
}

void FieldReader::make_input(const pb::Field* usual) {
  const pb::Shape& stored = column_.whole().shape;
  if (usual != nullptr && stored.size() == 1 && pb::element_count(usual->shape) > 1) {
    throw pb::Error(std::format(
        "{}: tensor '{}' has the shape {}, but its first axis must count the samples; for one "
        "sample, save it as [1, {}]",
        path_, field_.name, pb::to_string(stored), stored[0]));
  }
  is_input_ = true;
}

void FieldReader::make_target(const pb::Field* usual, bool model_lists_inputs) {
  if (field_.type != pb::int64) {
    return;
  }
  // A column of labels, [N, 1], is the same as [N].
  const bool model_labels_positions = usual != nullptr && !usual->shape.empty();
  if (field_.shape == pb::Shape{1} &&
      (!model_labels_positions || column_.whole().shape.size() == 1)) {
    field_.shape.clear();
  }
  allows_ignored_ = model_lists_inputs || !field_.shape.empty();
  if (model_labels_positions && !field_.shape.empty() && field_.classes > 0) {
    return;
  }
  counts_classes_ = true;
  field_.classes = label_limit;
  int64_t largest = 0;
  scan<int64_t>(total(), [&](int64_t /*first*/, const std::vector<int64_t>& labels) {
    largest = std::max(largest, std::ranges::max(labels));
  });
  field_.classes = largest + 1;
}

void FieldReader::check_start() const {
  const int64_t count = std::min(total(), most_checked);
  if (field_.classes > 0 && !counts_classes_) {
    scan<int64_t>(count, [](int64_t /*first*/, const std::vector<int64_t>& /*values*/) {});
  }
  if (!is_input_ || safetensors::is_integer(column_.whole().type)) {
    return;
  }
  // A ReLU can turn NaN into 0, and then no result shows it.
  scan<float>(count, [&](int64_t first, const std::vector<float>& values) {
    const auto bad = std::ranges::find_if(values, [](float x) { return !std::isfinite(x); });
    if (bad != values.end()) {
      const int64_t place = first + (bad - values.begin());
      throw pb::Error(
          std::format("{}: sample {} has {} in the field '{}', at element {}; mend the data", path_,
                      place / width(), std::isnan(*bad) ? "NaN" : "an infinite value", field_.name,
                      place % width()),
          PB_DIVERGED);
    }
  });
}

void FieldReader::read(int64_t sample, const pb::Tensor& tensor, int64_t first_row,
                       int64_t rows) const {
  const int64_t width = tensor.row_count();
  const auto count = static_cast<size_t>(rows * width);
  if (field_.type == pb::int64) {
    read(sample * width, std::span(tensor.data<int64_t>() + first_row * width, count));
  } else {
    read(sample * width, std::span(tensor.data<float>() + first_row * width, count));
  }
}

void FieldReader::read(int64_t first, std::span<int64_t> values) const {
  column_.read(first, values);
  if (field_.classes == 0) {
    return;
  }
  const auto stray = std::ranges::find_if(values, [this](int64_t x) {
    return (x < 0 || x >= field_.classes) && (!allows_ignored_ || x != ignored_label);
  });
  if (stray == values.end()) {
    return;
  }
  const int64_t place = first + (stray - values.begin());
  if (counts_classes_) {
    throw pb::Error(std::format(
        "{}: tensor '{}' has the label {} in sample {}, outside the range 0 to {}; number the "
        "classes from 0, or store real targets as floats",
        path_, field_.name, *stray, place / width(), field_.classes - 1));
  }
  throw pb::Error(std::format(
      "{}: tensor '{}' has the token {} in sample {}, at position {}, outside the model's "
      "vocabulary of {} (0 to {}); {}",
      path_, field_.name, *stray, place / width(), place % width(), field_.classes,
      field_.classes - 1,
      *stray < 0 ? "only 'target' may mark a position as left out, and with -100"
                 : "use the model's own tokenizer"));
}

void FieldReader::read(int64_t first, std::span<float> values) const {
  column_.read(first, values);
  if (scale_ != 1) {
    std::ranges::transform(values, values.begin(), [scale = scale_](float x) { return x * scale; });
  }
}

}  // namespace tensors

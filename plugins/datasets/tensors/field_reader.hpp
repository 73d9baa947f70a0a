// Makes one tensor a field: chooses its type and shape, and checks its values as they are read.
#pragma once

#include <plugbench/dataset.hpp>

#include "plugins/datasets/tensors/sample_file.hpp"

namespace tensors {

class FieldReader {
 public:
  // `usual` is what the model lists for this tensor, or null. With `as_stored`, integers stay
  // integers unless the model says otherwise.
  FieldReader(std::string path, Column column, const pb::Field* usual, bool as_stored);

  [[nodiscard]] const pb::Field& field() const { return field_; }
  [[nodiscard]] const Column& column() const { return column_; }

  // Makes it the model's main input.
  void make_input(const pb::Field* usual);
  // Multiplies its reals.
  void set_scale(float scale) { scale_ = scale; }
  // Makes its integers labels. Where the model does not fix their number, they are counted.
  void make_target(const pb::Field* usual, bool model_lists_inputs);
  void raise_classes(int64_t classes) { field_.classes = std::max(field_.classes, classes); }

  // Refuses integers beyond the model's limit, and an input that is not finite. Each worker opens
  // the file, so only the start of a large one is read.
  void check_start() const;
  // Reads `rows` samples, from `sample` on, into the tensor's rows from `first_row` on.
  void read(int64_t sample, const pb::Tensor& tensor, int64_t first_row, int64_t rows) const;

 private:
  // `first` counts elements.
  void read(int64_t first, std::span<int64_t> values) const;
  void read(int64_t first, std::span<float> values) const;
  // Calls `look` with each piece of the first `count` values, and with its place.
  template <class T, class Look>
  void scan(int64_t count, const Look& look) const;
  [[nodiscard]] int64_t width() const { return pb::element_count(field_.shape); }
  [[nodiscard]] int64_t total() const { return pb::element_count(column_.whole().shape); }

  std::string path_;
  Column column_;
  pb::Field field_;
  float scale_ = 1;
  bool is_input_ = false;
  bool counts_classes_ = false;  // else `classes` is the model's limit, or 0
  bool allows_ignored_ = false;
};

}  // namespace tensors

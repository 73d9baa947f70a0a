// The values of a TensorProto, wherever the file keeps them.
#pragma once

#include <onnx.pb.h>

#include <filesystem>
#include <span>

#include "plugins/workloads/onnx/value.hpp"

namespace onnx_model {

// In lower case, as in "float16".
std::string name_of_type(int64_t data_type);

class StoredTensor {
 public:
  // Checks that all the values are there. Those of a data file are read only when asked for.
  StoredTensor(const onnx::TensorProto& tensor, const std::filesystem::path& model_file);

  [[nodiscard]] std::string_view bytes_in_memory() const { return bytes_; }
  // Lets go of the values in memory, which that place in that file holds too.
  void read_from(std::filesystem::path file, uint64_t offset);
  // Empty for values in memory.
  [[nodiscard]] const std::filesystem::path& file() const { return file_; }

  // Converts the elements from `first` on, as many as `values` holds.
  void read(int64_t first, std::span<float> values) const;
  [[nodiscard]] std::vector<double> read_all() const;

  Shape shape;
  int32_t data_type;
  Kind kind;

 private:
  template <class T>
  void convert(int64_t first, std::span<T> values) const;
  void keep_typed_values(const onnx::TensorProto& tensor);
  void find_data_file(const onnx::TensorProto& tensor, const std::filesystem::path& model_file);
  [[nodiscard]] uint64_t size_bytes() const;

  // As in raw_data, here or in the file.
  std::string bytes_;
  std::filesystem::path file_;
  uint64_t offset_ = 0;
};

// A stored tensor as a value of the graph.
struct Initializer {
  std::string name;
  std::shared_ptr<const StoredTensor> tensor;
  std::optional<bool> trains;  // where an operator has a say
  std::optional<pb::Node> node;
};

// A sentence on what a file is instead, if its start shows that. Otherwise empty.
std::string other_format_of(const std::filesystem::path& file);

}  // namespace onnx_model

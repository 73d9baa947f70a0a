// Reads and writes safetensors files. Every failure is a pb::Error that names the file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <plugbench/model.hpp>
#include <plugbench/tensor.hpp>
#include <span>
#include <string>

namespace safetensors {

struct Entry {
  PbType type;
  pb::Shape shape;
  uint64_t offset;  // from the start of the file
  std::string name;
};

constexpr bool is_integer(PbType type) {
  return type.code == PB_TYPE_INT || type.code == PB_TYPE_UINT;
}

// The header is checked in full on opening. Reads may come from several threads at once.
class Reader {
 public:
  // Throws pb::NotFound when there is no such file.
  explicit Reader(const std::filesystem::path& file);
  Reader(Reader&&) noexcept;
  ~Reader();

  [[nodiscard]] const std::map<std::string, Entry>& entries() const;
  // Throws, naming the tensor, when it is missing.
  [[nodiscard]] const Entry& entry(const std::string& name) const;
  // Converts the elements from `first` on, as many as `values` holds.
  void read(const Entry& entry, int64_t first, std::span<float> values) const;
  void read(const Entry& entry, int64_t first, std::span<int64_t> values) const;  // integers only

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Writes tensors one at a time, asking `fill` for each by its index: as I64 those with
// PB_TENSOR_INTEGER, and the rest as F32. Leaves the whole file or none of it.
void write(const std::filesystem::path& file, std::span<const pb::TensorInfo> tensors,
           const std::function<void(size_t, std::span<float>)>& fill);
// Fails as `write` would for a bad name, a bad path or too little room, and leaves no file.
void check_writing(const std::filesystem::path& file, std::span<const pb::TensorInfo> tensors);

}  // namespace safetensors

// A safetensors file, or a set of shards, seen as tensors with a row for each sample. Rows are read
// when they are asked for, so memory does not grow with the files.
#pragma once

#include <algorithm>
#include <deque>
#include <set>
#include <span>
#include <vector>

#include "core/base/formats/safetensors/safetensors.hpp"

namespace tensors {

// A tensor whose rows lie in one shard, or go on from each shard to the next.
class Column {
 public:
  // `shards` must outlive it.
  Column(const std::string& path, const std::deque<safetensors::Reader>& shards,
         const std::string& name);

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
              const safetensors::Entry& entry);

  safetensors::Entry whole_{};
  std::vector<Part> parts_;
};

// Outlives its columns.
class SampleFile {
 public:
  explicit SampleFile(const std::string& path);
  SampleFile(const SampleFile&) = delete;
  SampleFile& operator=(const SampleFile&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::set<std::string>& names() const { return names_; }
  // Each refuses a tensor that is missing or not made of rows.
  [[nodiscard]] Column column(const std::string& name) const { return {path_, shards_, name}; }
  // Also refuses one whose rows do not pair with those of `input`.
  [[nodiscard]] Column column_beside(const Column& input, const std::string& name) const;

 private:
  std::string path_;
  std::vector<std::filesystem::path> files_;
  std::deque<safetensors::Reader> shards_;  // one for each file
  std::set<std::string> names_;
};

}  // namespace tensors

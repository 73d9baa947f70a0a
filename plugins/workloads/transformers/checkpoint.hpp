// The tensors of a model's folder, under any of the names that releases of the library gave them.
#pragma once

#include <filesystem>
#include <memory>

#include "core/base/formats/safetensors/safetensors.hpp"
#include "plugins/workloads/transformers/layers.hpp"

namespace transformers {

// Reads the headers at once, and the values only as the back end asks for them.
class Checkpoint {
 public:
  // `weights` is a safetensors file, an index of shards or a folder of them.
  Checkpoint(const std::filesystem::path& weights, Family family);

  // With or without the body's prefix.
  [[nodiscard]] bool has(const std::string& name) const;
  // Whether both are there and hold different values.
  [[nodiscard]] bool differ(const std::string& one, const std::string& other) const;
  // Makes two names stand for one tensor: that of `name` if it is there, or else that of `other`.
  void merge(const std::string& name, const std::string& other);
  // Starts each weight from its tensor, and notes the tensors that are left.
  void load(pb::Graph& g, const WeightShapes& weights) const;

 private:
  struct Stored {
    std::string file;
    std::shared_ptr<const safetensors::Reader> reader;
    const safetensors::Entry* entry;

    void read(int64_t first, std::span<float> values) const;
    [[nodiscard]] pb::Error refusal(const std::string& fault) const;
  };

  [[nodiscard]] std::string key_of(std::string name) const;

  std::string path_;
  Family family_;
  std::map<std::string, Stored> tensors_;  // by their keys
};

}  // namespace transformers

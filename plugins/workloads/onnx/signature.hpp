// What a model's file declares of its inputs and outputs, and where their batch is.
#pragma once

#include "plugins/workloads/onnx/model_file.hpp"

namespace onnx_model {

struct Dimension {
  std::optional<int64_t> length;  // nothing where the file leaves it open
  std::string name;               // of an open one; NAME:AXIS where the file gives none
};

// An input or an output. Its names are safe to print.
struct Declaration {
  explicit Declaration(const onnx::ValueInfoProto& declared);

  // As in "[batch, 3, 224, 224]".
  [[nodiscard]] std::string shape_text() const;

  const onnx::ValueInfoProto* info;
  std::string name;
  int32_t data_type;  // 0 for anything but a tensor
  bool has_shape;
  std::vector<Dimension> dimensions;
  std::optional<size_t> batch_axis;  // of an input that has one
  // Of the smallest table that an input picks rows from, such as a vocabulary's. Otherwise 0.
  int64_t table_rows = 0;
};

using Lengths = std::map<std::string, int64_t>;

struct Signature {
  // `chosen` has the lengths of the option `dimensions`, none of which can then be the batch.
  explicit Signature(const ModelFile& file, const Lengths& chosen = {});

  std::vector<Declaration> inputs;  // without the initializers that old files list among them
  std::vector<Declaration> outputs;
  std::optional<int64_t> fixed_batch;
  std::optional<int64_t> most_tokens;  // the rows of its table of positions, if it has a plain one
};

// From text such as "sequence=128, height=224".
Lengths parse_lengths(const std::string& text);
std::string lengths_text(const Lengths& lengths);

}  // namespace onnx_model

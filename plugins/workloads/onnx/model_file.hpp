// An ONNX file, parsed and checked as far as that needs no shapes.
#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "plugins/workloads/onnx/stored_tensor.hpp"

namespace onnx_model {

using Opsets = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

bool is_standard_domain(std::string_view domain);
// The version of the standard's domain among these, or 0.
int64_t standard_opset(const Opsets& opsets);

// Runs `body`, and puts "SUBJECT: " before the message of any pb::Error. `subject` makes that text.
template <class Subject, class Body>
auto naming(const Subject& subject, const Body& body) {
  try {
    return body();
  } catch (const pb::Error& error) {
    throw pb::Error(subject() + ": " + error.what(), error.status());
  }
}

// Throws pb::Error for what the size and the first bytes show to be no ONNX file. Reads no more.
void check_outwardly(const std::filesystem::path& file);

class ModelFile {
 public:
  // Throws pb::Error, without the file's name. A tensor of an unsupported type is not yet an error.
  explicit ModelFile(std::filesystem::path file);

  [[nodiscard]] const onnx::ModelProto& model() const { return model_; }
  [[nodiscard]] const onnx::GraphProto& graph() const { return model_.graph(); }
  [[nodiscard]] int64_t opset() const { return standard_opset(model_.opset_import()); }
  // The model's own function that a node calls, or null.
  [[nodiscard]] const onnx::FunctionProto* function_of(const onnx::NodeProto& node) const;
  // Those that its tensors lie in, besides the file itself.
  [[nodiscard]] std::vector<std::string> data_files() const;
  // For any tensor of this model.
  std::shared_ptr<const StoredTensor> stored(const onnx::TensorProto& tensor);

 private:
  void parse();
  bool store_if_supported(const onnx::TensorProto& tensor);
  void store_external_tensors(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes);
  void store_initializers();

  std::filesystem::path path_;
  onnx::ModelProto model_;
  std::map<std::array<std::string, 3>, const onnx::FunctionProto*> functions_;
  std::unordered_map<const onnx::TensorProto*, std::shared_ptr<StoredTensor>> tensors_;
};

}  // namespace onnx_model

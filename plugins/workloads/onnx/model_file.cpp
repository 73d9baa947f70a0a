#include "plugins/workloads/onnx/model_file.hpp"

#include <fcntl.h>
#include <malloc.h>

#include <algorithm>
#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <cstring>
#include <format>

#include "core/base/system/files/io.hpp"
#include "core/base/system/machine/free_memory.hpp"
#include "core/base/text/printable.hpp"
#include "core/base/text/units.hpp"

namespace onnx_model {

bool is_standard_domain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

int64_t standard_opset(const Opsets& opsets) {
  const auto found = std::ranges::find_if(
      opsets, [](const onnx::OperatorSetIdProto& set) { return is_standard_domain(set.domain()); });
  return found != opsets.end() ? found->version() : 0;
}

ModelFile::ModelFile(std::filesystem::path file) : path_(std::move(file)) {
  parse();
  for (const onnx::FunctionProto& function : model_.functions()) {
    functions_[{function.domain(), function.name(), function.overload()}] = &function;
    store_external_tensors(function.node());
  }
  store_external_tensors(graph().node());
  store_initializers();
}

void check_outwardly(const std::filesystem::path& file) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(file, error);
  if (error || !std::filesystem::is_regular_file(status)) {
    throw pb::Error(error ? "it cannot be read: " + error.message() : "it is not a regular file");
  }
  const uint64_t bytes = std::filesystem::file_size(file);
  if (bytes == 0) {
    throw pb::Error("it is empty");
  }
  if (const std::string other = other_format_of(file); !other.empty()) {
    throw pb::Error("it is not an ONNX file: " + other);
  }
  if (bytes > INT32_MAX) {
    throw pb::Error(
        "it is not an ONNX file: one of 2 GiB or more keeps its weights in a data file");
  }
}

void ModelFile::parse() {
  check_outwardly(path_);
  const uint64_t bytes = std::filesystem::file_size(path_);
  if (const uint64_t free = plugbench::free_memory_bytes(); bytes > free) {
    throw pb::Error(std::format("reading it needs {} of memory, but only {} is free",
                                plugbench::bytes_text(bytes), plugbench::bytes_text(free)),
                    PB_OUT_OF_MEMORY);
  }
  const bool parsed = model_.ParseFromFileDescriptor(plugbench::open_file(path_, O_RDONLY).get());
  if (parsed && model_.has_graph() && !model_.opset_import().empty()) {
    return;
  }
  // Every writer starts with the field ir_version, whose tag is this byte.
  throw pb::Error(plugbench::read_if_present(path_, 1).starts_with('\x08')
                      ? "it is cut short or damaged; download or export it again"
                      : "it is not an ONNX file");
}

bool ModelFile::store_if_supported(const onnx::TensorProto& tensor) {
  try {
    stored(tensor);
    return true;
  } catch (const pb::Error& error) {
    if (error.status() != PB_UNSUPPORTED) {
      throw;
    }
    return false;
  }
}

// Their data files belong to the model's fingerprint too. Protobuf limits the depth of the graphs.
void ModelFile::store_external_tensors(
    const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
  const auto store = [this](const onnx::TensorProto& tensor) {
    if (tensor.data_location() == onnx::TensorProto::EXTERNAL) {
      store_if_supported(tensor);
    }
  };
  for (const onnx::NodeProto& node : nodes) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      store(attribute.t());
      std::ranges::for_each(attribute.g().initializer(), store);
      store_external_tensors(attribute.g().node());
    }
  }
}

// Protobuf copies each weight that the file itself holds, and does not say from where. The weights
// are found again by their bytes, in one pass, so that they need not be in memory twice.
void ModelFile::store_initializers() {
  constexpr size_t least_bytes = 4096;
  namespace mapping = boost::interprocess;
  mapping::mapped_region rest(mapping::file_mapping(path_.c_str(), mapping::read_only),
                              mapping::read_only);
  size_t rest_offset = 0;
  for (onnx::TensorProto& tensor : *model_.mutable_graph()->mutable_initializer()) {
    if (!store_if_supported(tensor)) {
      continue;
    }
    const bool is_raw = std::unique_ptr<std::string>(tensor.release_raw_data()) != nullptr;
    StoredTensor& kept = *tensors_.at(&tensor);
    const std::string_view bytes = kept.bytes_in_memory();
    if (!is_raw || bytes.size() < least_bytes) {
      continue;
    }
    const auto* const start = static_cast<const char*>(rest.get_address());
    if (const void* found = memmem(start, rest.get_size(), bytes.data(), bytes.size())) {
      const size_t skipped = static_cast<const char*>(found) - start;
      const size_t passed = skipped + bytes.size();
      kept.read_from(path_, rest_offset + skipped);
      // Its pages would count towards the peak of memory.
      rest_offset += rest.shrink_by(passed, false) ? passed : 0;
    }
  }
  malloc_trim(0);
}

const onnx::FunctionProto* ModelFile::function_of(const onnx::NodeProto& node) const {
  const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
  return found != functions_.end() ? found->second : nullptr;
}

std::vector<std::string> ModelFile::data_files() const {
  std::set<std::string> files;
  for (const auto& [tensor, kept] : tensors_) {
    if (kept && tensor->data_location() == onnx::TensorProto::EXTERNAL) {
      files.insert(kept->file());
    }
  }
  return {files.begin(), files.end()};
}

std::shared_ptr<const StoredTensor> ModelFile::stored(const onnx::TensorProto& tensor) {
  std::shared_ptr<StoredTensor>& kept = tensors_[&tensor];
  if (!kept) {
    kept = naming([&] { return "the tensor " + plugbench::in_quotes(tensor.name()); },
                  [&] { return std::make_shared<StoredTensor>(tensor, path_); });
  }
  return kept;
}

}  // namespace onnx_model

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <vector>

#include "core/base/formats/safetensors/header.hpp"
#include "core/base/formats/safetensors/safetensors.hpp"
#include "core/base/system/files/io.hpp"

namespace safetensors {
namespace {

bool holds_integers(const pb::TensorInfo& tensor) {
  return (tensor.flags & PB_TENSOR_INTEGER) != 0;
}

struct FileLayout {
  std::string header;         // padded, so that the data is aligned
  std::vector<size_t> order;  // of the tensors; the wider type goes first, which aligns them all
  int64_t data_bytes = 0;
};

FileLayout lay_out(const std::filesystem::path& file, std::span<const pb::TensorInfo> tensors) {
  FileLayout layout{.order = std::vector<size_t>(tensors.size())};
  std::iota(layout.order.begin(), layout.order.end(), 0);
  std::ranges::stable_partition(layout.order,
                                [&](size_t index) { return holds_integers(tensors[index]); });
  nlohmann::json header;
  header["__metadata__"]["format"] = "pt";  // Hugging Face's loaders ask for this mark
  for (const size_t index : layout.order) {
    const pb::TensorInfo& tensor = tensors[index];
    if (header.contains(tensor.name)) {
      throw pb::Error(file.string() + ": tensor '" + tensor.name +
                      "' has a name that is taken; give each layer its own");
    }
    const int64_t start = layout.data_bytes;
    layout.data_bytes += pb::element_count(tensor.shape) *
                         pb::size_of(holds_integers(tensor) ? pb::int64 : pb::float32);
    header[tensor.name] = {{"dtype", holds_integers(tensor) ? "I64" : "F32"},
                           {"shape", tensor.shape},
                           {"data_offsets", {start, layout.data_bytes}}};
  }
  try {
    layout.header = header.dump();
  } catch (const nlohmann::json::type_error&) {
    throw pb::Error(file.string() + ": the name of a tensor is not UTF-8");
  }
  layout.header.append((length_bytes - layout.header.size() % length_bytes) % length_bytes, ' ');
  return layout;
}

template <class T>
std::string_view bytes_of(const T* values, size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

}  // namespace

void check_writing(const std::filesystem::path& file, std::span<const pb::TensorInfo> tensors) {
  const FileLayout layout = lay_out(file, tensors);
  plugbench::AtomicFile(file).reserve(static_cast<int64_t>(length_bytes + layout.header.size()) +
                                      layout.data_bytes);
}

void write(const std::filesystem::path& file, std::span<const pb::TensorInfo> tensors,
           const std::function<void(size_t, std::span<float>)>& fill) {
  const FileLayout layout = lay_out(file, tensors);
  const uint64_t header_bytes = layout.header.size();
  plugbench::AtomicFile output(file);
  output.append(bytes_of(&header_bytes, 1));
  output.append(layout.header);
  for (const size_t index : layout.order) {
    std::vector<float> values(static_cast<size_t>(pb::element_count(tensors[index].shape)));
    fill(index, values);
    if (holds_integers(tensors[index])) {
      std::vector<int64_t> integers(values.size());
      std::ranges::transform(values, integers.begin(), [](float one) { return std::llround(one); });
      output.append(bytes_of(integers.data(), integers.size()));
    } else {
      output.append(bytes_of(values.data(), values.size()));
    }
  }
  output.replace(plugbench::Durability::power_loss);
}

}  // namespace safetensors

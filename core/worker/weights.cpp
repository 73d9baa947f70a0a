#include "core/worker/weights.hpp"

#include <algorithm>
#include <vector>

#include "plugins/formats/safetensors/safetensors.hpp"

namespace plugbench {
namespace {

void check(const safetensors::Reader& reader, const std::filesystem::path& file,
           const Model& model) {
  const auto refusal = [&file](const std::string& tensor, const std::string& fault) {
    return pb::Error(file.string() + ": tensor '" + tensor + "' " + fault);
  };
  const std::vector<pb::TensorInfo>& weights = model.info().weights;
  for (const pb::TensorInfo& weight : weights) {
    const std::string need = model.name() + " needs " + pb::to_string(weight.shape);
    const auto found = reader.entries().find(weight.name);
    if (found == reader.entries().end()) {
      throw refusal(weight.name, "is missing; " + need);
    }
    const safetensors::Entry& entry = found->second;
    if (entry.shape != weight.shape) {
      throw refusal(weight.name, "has the shape " + pb::to_string(entry.shape) + ", but " + need);
    }
    if (safetensors::is_integer(entry.type)) {
      throw refusal(weight.name, "holds " + pb::to_string(entry.type) + "; weights must be reals");
    }
  }
  for (const auto& [name, entry] : reader.entries()) {
    const bool used = std::ranges::find(weights, name, &pb::TensorInfo::name) != weights.end();
    if (!used && !("." + name).ends_with(".num_batches_tracked")) {
      throw refusal(name, "is not a weight of " + model.name() +
                              "; check the model's options, or take the tensor out");
    }
  }
}

}  // namespace

void check_weights(const std::filesystem::path& file, const Model& model) {
  model.require_write();
  check(safetensors::Reader(file), file, model);
}

void load_weights(const std::filesystem::path& file, Model& model) {
  const safetensors::Reader reader(file);
  check(reader, file, model);
  const std::vector<pb::TensorInfo>& weights = model.info().weights;
  for (size_t index = 0; index < weights.size(); ++index) {
    std::vector<float> values(static_cast<size_t>(pb::element_count(weights[index].shape)));
    reader.read(reader.entry(weights[index].name), 0, values);
    model.write(index, values);
  }
}

void save_weights(const std::filesystem::path& file, const Model& model) {
  std::filesystem::create_directories(file.parent_path());
  safetensors::write(file, model.info().weights, [&model](size_t index, std::span<float> values) {
    model.read(PB_READ_WEIGHT, index, values);
  });
}

}  // namespace plugbench

#include "plugins/workloads/transformers/architecture.hpp"

#include <plugbench/error.hpp>
#include <sstream>

namespace transformers {
namespace {

// Leaves out norms and biases. As a real, since absurd sizes overflow an integer.
double least_parameters(const Architecture& model) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const double attention = 2 * real(model.heads + model.key_heads) * real(model.head_width);
  const double mlp = (model.family == Family::llama ? 3 : 2) * real(model.mlp_width);
  const double tables =
      real(model.vocabulary) + (model.family == Family::llama ? 0 : real(model.positions));
  return real(model.width) * (real(model.layers) * (attention + mlp) + tables);
}

}  // namespace

std::string body_prefix(Family family) {
  constexpr std::array prefixes{"transformer.", "model.", "bert.", "vit."};
  return prefixes.at(static_cast<size_t>(family));
}

void check_sizes(const Architecture& model) {
  // Planning finds out whether a model fits this device, but takes time for each layer.
  constexpr double most_parameters = 1e13;
  constexpr int64_t most_layers = 1024;
  if (const double count = least_parameters(model); count > most_parameters) {
    std::ostringstream text;
    text.precision(2);
    text << model.layers << " layers of width " << model.width << " make over " << count
         << " parameters, which need " << sizeof(float) * count
         << " bytes of memory; no device has that much, so check the sizes";
    throw pb::Error(text.str(), PB_OUT_OF_MEMORY);
  }
  if (model.layers > most_layers) {
    throw pb::Error(std::to_string(model.layers) + " layers would take too much time and memory " +
                    "to plan; the limit is " + std::to_string(most_layers));
  }
  if (model.heads % model.key_heads != 0) {
    throw pb::Error("the " + std::to_string(model.key_heads) + " key heads must divide the " +
                    std::to_string(model.heads) + " query heads");
  }
  if (model.family == Family::llama && model.head_width % 2 != 0) {
    throw pb::Error("rotary positions turn pairs, so a head's width must be even, not " +
                    std::to_string(model.head_width));
  }
  if (model.patch[0] > model.image[0] || model.patch[1] > model.image[1]) {
    throw pb::Error("patch_size is larger than image_size");
  }
}

}  // namespace transformers

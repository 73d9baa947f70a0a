// A model's weights, from and to safetensors files, one tensor in memory at a time.
#pragma once

#include <filesystem>

#include "core/worker/model.hpp"

namespace plugbench {

// Reads only the header. The file must hold each of the model's weights in its shape, and nothing
// else but PyTorch's `num_batches_tracked`.
void check_weights(const std::filesystem::path& file, const Model& model);
void load_weights(const std::filesystem::path& file, Model& model);
void save_weights(const std::filesystem::path& file, const Model& model);

}  // namespace plugbench

// Reads what a plugin file exports and links. It runs none of its code.
#pragma once

#include <filesystem>

#include "core/check/finding.hpp"

namespace plugbench::check {

Finding check_symbols(const std::filesystem::path& file);

// Whether nvcc put device code in it.
bool has_gpu_kernels(const std::filesystem::path& file);

}  // namespace plugbench::check

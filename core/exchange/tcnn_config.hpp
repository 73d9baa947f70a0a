// From one of tiny-cuda-nn's JSON configs to an experiment file.
#pragma once

#include <filesystem>
#include <span>

#include "core/exchange/converted.hpp"
#include "core/registry/component.hpp"

namespace plugbench {

// `text` is the content of `file`. Values are checked against the options of these components.
// Throws Refusal for a bad value, and for a network that plugbench cannot build as it is described.
Converted import_tcnn_config(const std::filesystem::path& file, const std::string& text,
                             std::span<const ComponentInfo> components);

}  // namespace plugbench

// From one of dlbench's .config files to an experiment file.
#pragma once

#include <filesystem>
#include <span>

#include "core/exchange/converted.hpp"
#include "core/registry/component.hpp"

namespace plugbench {

// `text` is the content of `file`, as read_text_file gives it.
bool is_dlbench_config(const std::filesystem::path& file, std::string_view text);

// The notes name each row that is left out. Throws Refusal for a malformed file, for a bad value,
// and where no row can run.
Converted import_dlbench_config(const std::filesystem::path& file, std::string_view text,
                                std::span<const ComponentInfo> components);

}  // namespace plugbench

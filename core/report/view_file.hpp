// Writes a view of stored results to a file that the user named.
#pragma once

#include <span>
#include <string_view>

#include "core/report/stored_results.hpp"

namespace plugbench {

// Throws Refusal, naming `option`, where `file` is a folder or one of the sources, and
// std::system_error where it cannot be written.
void write_view(const std::string& option, const std::filesystem::path& file, std::string_view text,
                std::span<const StoredResults> sources);

}  // namespace plugbench

// Lets a command's operand name a bundled config.
#pragma once

#include <filesystem>
#include <string>

namespace plugbench {

// The operand itself, unless it is a bare name and no file has it. Throws Refusal.
std::filesystem::path file_or_bundled_config(const std::string& operand);

}  // namespace plugbench

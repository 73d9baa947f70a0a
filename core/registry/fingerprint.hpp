// Ways to tell whether a file is still the same.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace plugbench {

// From its size and times, so it costs no read. Empty for a file that is not there.
std::string file_stamp(const std::filesystem::path& file);

// In lower-case hexadecimal.
std::string sha256_of_text(std::string_view text);
std::string sha256_of_file(const std::filesystem::path& file);  // throws std::system_error

}  // namespace plugbench

// Finds the two faults that the dynamic loader explains badly. It calls a file of another
// architecture missing, and it crashes on a truncated one, or loads zeros for what was cut off.
#pragma once

#include <filesystem>
#include <string>

namespace plugbench {

// A sentence, or nothing. `program` is a file that does run here. Reads headers and runs no code.
std::string header_fault(const std::filesystem::path& file, const std::filesystem::path& program);

}  // namespace plugbench

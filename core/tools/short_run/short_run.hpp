// What `profile` and `diagnose` share: each case runs once and briefly, and the findings go into a
// JSON file beside results.json.
#pragma once

#include "core/host/results/results.hpp"
#include "core/host/supervisor/output_folder.hpp"

namespace plugbench {

// Leaves each case one repeat that measures nothing but steps, and marks the results as quick.
void shorten_cases(Results& results);

// Throws Refusal if `out` holds this file, which would otherwise be found only after the work.
void require_no_findings(const std::optional<std::filesystem::path>& out, const char* file_name);

// The file holds `cases`, and repeats the one at index `main` at its top level. Returns its path.
std::filesystem::path write_findings(const OutputFolder& output, const char* file_name,
                                     const Json& cases, size_t main);

}  // namespace plugbench

// Stored results as a page, a spreadsheet or Markdown. docs/reports.md describes each.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "core/report/stored_results.hpp"

namespace plugbench {

// Each takes one run or more. The page has no script, and embeds all that it shows.
std::string html_report(std::span<const StoredResults> runs);
std::string csv_report(std::span<const StoredResults> runs);
std::string markdown_report(std::span<const StoredResults> runs);

// Replaces report.html in a run's folder, from the results.json there, and returns its path.
// Throws where the one cannot be read or the other written.
std::filesystem::path write_run_report(const std::filesystem::path& folder);

}  // namespace plugbench

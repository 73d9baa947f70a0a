// The words and tables that the views of a comparison share. All is plain text, for a view to
// escape.
#pragma once

#include "core/base/text/terminal.hpp"
#include "core/tools/compare/comparison.hpp"

namespace plugbench::wording {

using Lines = std::vector<std::string>;

struct TableContent {
  std::vector<Column> columns;
  std::vector<Row> rows;
};

std::string change_text(double fraction);  // +3.1%
std::string interval_text(const std::optional<std::array<double, 2>>& interval);
std::string short_percent_text(double fraction);  // without trailing zeros: 3%, 99.17%
std::string cost_name(const Metric& metric);      // what a change is a rise in
std::string value_text(const std::optional<double>& value, const Metric& metric);
// As in "3 cases: 1 slower, 2 pass".
std::string tally_text(const std::vector<Verdict>& verdicts);

// What was compared, and how.
std::string method_sentence(const Comparison& comparison);
// The answer: how many cases got each verdict, and which are outliers along a key.
std::string headline(const Comparison& comparison);
// A case's verdict and change.
std::string case_sentence(const CaseComparison& one, const Comparison& comparison);
// Such as "both", "base only" or "neither"; empty where no side is ok.
std::string verified_sides(const CaseComparison& one, const Comparison& comparison);

TableContent case_table(const Comparison& comparison);
// Has no rows where all quality passes.
TableContent quality_table(const Comparison& comparison);
TableContent difference_table(const Comparison& comparison);

std::string kernel_name(const LayerChange& layer);
// Where a step's added time went.
Lines slowdown_lines(const Slowdown& slowdown);
// Why a case got its verdict, and what its runs said of it.
Lines findings(const CaseComparison& one);
// The findings under their headings: each case's own, and then once each that several cases share.
std::vector<std::pair<std::string, Lines>> finding_sections(const Comparison& comparison);
Lines closing_sentences(const Comparison& comparison);

}  // namespace plugbench::wording

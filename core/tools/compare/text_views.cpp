// The views in plain text: for a terminal, in Markdown and in JUnit XML.
#include <algorithm>
#include <format>

#include "core/base/text/markdown.hpp"
#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/xml.hpp"
#include "core/tools/compare/wording.hpp"

namespace plugbench {

using namespace wording;

namespace {

constexpr std::string_view junit_suite = R"(<testsuite name="plugbench compare")";

std::string xml_lines(Lines lines) {
  std::ranges::transform(lines, lines.begin(), xml_text);
  return joined(lines, "\n");
}

// The element that holds a test case's text.
std::string junit_element(Verdict verdict, const CompareOptions& options) {
  if (verdict == Verdict::failed || verdict == Verdict::missing) {
    return "error";
  }
  if (exit_code_of(verdict, options) != 0) {
    return "failure";
  }
  return verdict == Verdict::inconclusive || verdict == Verdict::excused ? "skipped" : "system-out";
}

}  // namespace

// The headline comes last, where a terminal shows it best, and on one line for scripts.
std::string comparison_text(const Comparison& comparison) {
  TableContent cases = case_table(comparison);
  std::string verified;
  // Usually all is verified, and then a sentence saves the width of a column.
  if (std::ranges::all_of(
          cases.rows, [](const Row& row) { return row.back() == "both" || row.back() == "yes"; })) {
    cases.columns.pop_back();
    verified = "Verified: both sides of every case.\n";
  }
  std::string text = wrapped("", printable(method_sentence(comparison)), 2) + "\n" +
                     table_text(cases.columns, cases.rows);
  if (const TableContent quality = quality_table(comparison); !quality.rows.empty()) {
    text += "\n" + table_text(quality.columns, quality.rows);
  }
  for (const auto& [heading, lines] : finding_sections(comparison)) {
    text += "\n" + wrapped("", printable(heading), 4);
    for (const std::string& line : lines) {
      text += wrapped("  ", line, 4);
    }
  }
  if (const TableContent differences = difference_table(comparison); !differences.rows.empty()) {
    text += "\n" + table_text(differences.columns, differences.rows);
  }
  text += "\n" + verified;
  for (const std::string& sentence : closing_sentences(comparison)) {
    text += wrapped("", printable(sentence), 0);
  }
  return text + printable(headline(comparison)) + "\n";
}

std::string comparison_markdown(const Comparison& comparison) {
  const TableContent cases = case_table(comparison);
  std::string text = "## " + markdown_text(headline(comparison)) + "\n\n" +
                     markdown_text(method_sentence(comparison)) + "\n\n" +
                     markdown_table(cases.columns, cases.rows);
  if (const TableContent quality = quality_table(comparison); !quality.rows.empty()) {
    text += "\n" + markdown_table(quality.columns, quality.rows);
  }
  for (const auto& [heading, lines] : finding_sections(comparison)) {
    text += "\n### " + markdown_text(heading) + "\n\n";
    for (const std::string& line : lines) {
      text += "- " + markdown_text(line) + "\n";
    }
  }
  if (const TableContent differences = difference_table(comparison); !differences.rows.empty()) {
    text += "\n### What differs\n\n" + markdown_table(differences.columns, differences.rows);
  }
  for (const std::string& sentence : closing_sentences(comparison)) {
    text += "\n" + markdown_text(sentence) + "\n";
  }
  return signed_markdown(text);
}

std::string comparison_junit(const Comparison& comparison) {
  std::map<std::string, int64_t> counts;
  std::string cases;
  for (const CaseComparison& one : comparison.cases) {
    const std::string element = junit_element(one.verdict, comparison.options);
    ++counts[element];
    Lines lines{case_sentence(one, comparison)};
    if (const std::string verified = verified_sides(one, comparison); !verified.empty()) {
      lines.push_back("verified: " + verified);
    }
    std::ranges::move(findings(one), std::back_inserter(lines));
    cases += std::format(
        "    <testcase classname=\"plugbench.{0}\" name=\"{1}\">\n"
        "      <{2}{3}>{4}</{2}>\n"
        "    </testcase>\n",
        xml_text(comparison.metric.name), xml_text(one.id), element,
        element == "system-out" ? "" : " message=\"" + xml_text(lines[0]) + "\"", xml_lines(lines));
  }
  Lines remarks{method_sentence(comparison)};
  for (const TableContent table = difference_table(comparison); const Row& row : table.rows) {
    remarks.push_back(row.size() < 3 ? row[0] : row[0] + ": " + row[1] + " to " + row[2]);
  }
  std::ranges::move(closing_sentences(comparison), std::back_inserter(remarks));
  const std::string totals =
      std::format(R"(tests="{}" failures="{}" errors="{}")", comparison.cases.size(),
                  counts["failure"], counts["error"]);
  return std::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites {0}>
  {1} {0} skipped="{2}">
{3}    <system-out>{4}</system-out>
  </testsuite>
</testsuites>
)",
                     totals, junit_suite, counts["skipped"], cases, xml_lines(remarks));
}

bool is_comparison_junit(std::string_view content) {
  const size_t suite = content.find("<testsuite ");
  return content.starts_with("<?xml ") && suite != std::string_view::npos &&
         suite == content.rfind("<testsuite ") && content.substr(suite).starts_with(junit_suite);
}

}  // namespace plugbench

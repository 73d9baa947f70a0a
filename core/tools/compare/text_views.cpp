// The views that people read: for a terminal, in Markdown and in JUnit XML. They share their words
// and tables, which are plain text until a view escapes them.
#include <algorithm>
#include <cmath>
#include <format>

#include "core/base/text/markdown.hpp"
#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "core/base/text/xml.hpp"
#include "core/tools/compare/comparison.hpp"

namespace plugbench {
namespace {

using Lines = std::vector<std::string>;

constexpr size_t most_layers = 5;
constexpr size_t most_implementations = 8;
constexpr size_t most_libraries = 12;
constexpr size_t most_cases = 3;
constexpr std::string_view junit_suite = R"(<testsuite name="plugbench compare")";

// Two noisy repeats can give an interval whose end has hundreds of digits.
std::string size_text(double fraction) {
  constexpr double largest = 100;
  return fraction < largest ? percent_text(fraction) : "10,000% or more";
}

std::string change_text(double fraction) {
  const std::string size = size_text(std::abs(fraction));
  return size == "0.0%" ? size : (fraction < 0 ? "-" : "+") + size;
}

std::string interval_text(const CaseComparison& one) {
  return one.interval ? change_text((*one.interval)[0]) + " to " + change_text((*one.interval)[1])
                      : "";
}

// Without trailing zeros: 3%, 99.17%.
std::string short_percent_text(double fraction) {
  return exact_text(std::round(fraction * 1e6) / 1e4) + "%";
}

std::string cost_name(const Comparison& comparison) {
  return comparison.options.metric == ComparedMetric::peak_memory ? "memory" : "time";
}

std::string value_text(const std::optional<double>& value, ComparedMetric metric) {
  constexpr double most_bytes = 1e19;
  if (!value) {
    return "";
  }
  if (metric == ComparedMetric::peak_memory) {
    return bytes_text(static_cast<uint64_t>(std::min(std::round(*value), most_bytes)));
  }
  return metric == ComparedMetric::seconds_to_target ? duration_text(*value) : number_text(*value);
}

// What was compared, and how.
std::string method_sentence(const Comparison& comparison) {
  return comparison.candidate +
         (comparison.across.empty() ? " against " + joined(comparison.baselines)
                                    : " across " + comparison.across) +
         ": " + name_of(comparison.options.metric) + ", threshold " +
         short_percent_text(comparison.options.threshold);
}

// The answer: how many cases got each verdict, and which are outliers along a key.
std::string headline(const Comparison& comparison) {
  std::map<Verdict, int64_t> counts;
  Lines outliers;
  for (const CaseComparison& one : comparison.cases) {
    ++counts[one.verdict];
    if (one.verdict == Verdict::slower && !one.identity.empty() &&
        std::ranges::count(outliers, one.identity) == 0) {
      outliers.push_back(one.identity);
    }
  }
  Lines parts;
  parts.reserve(counts.size());
  for (const auto& [verdict, count] : counts) {
    parts.push_back(count_text(count) + " " + name_of(verdict));
  }
  return counted(std::ssize(comparison.cases), "case") + ": " + joined(parts) +
         (outliers.empty() ? "" : (outliers.size() > 1 ? ". Outliers: " : ". Outlier: ")) +
         joined(outliers, "; ");
}

// A case's verdict and change.
std::string case_sentence(const CaseComparison& one, const Comparison& comparison) {
  std::string stages;
  for (const CaseComparison& stage : one.stages) {
    stages += ", " + stage.id + " " + change_text(stage.change.value_or(0));
  }
  return name_of(one.verdict) +
         (one.change ? ", " + cost_name(comparison) + " " + change_text(*one.change) : "") +
         (one.interval ? " (" + interval_text(one) + ")" : "") + stages +
         (one.against.empty() ? "" : " against " + one.against);
}

// Such as "both", "base only" or "neither"; empty where no side is ok.
std::string verified_sides(const CaseComparison& one, const Comparison& comparison) {
  const bool across = !comparison.across.empty();
  const bool baseline = one.baseline_verified.value_or(false);
  const bool candidate = one.candidate_verified.value_or(false);
  if (across && !one.baseline_verified && one.candidate_verified) {
    return candidate ? "yes" : "no";
  }
  if (baseline != candidate) {
    return baseline ? (across ? "reference only" : "base only")
                    : (across ? "this case only" : "new only");
  }
  return baseline ? "both" : one.baseline_verified || one.candidate_verified ? "neither" : "";
}

struct TableContent {
  std::vector<Column> columns;
  std::vector<Row> rows;
};

TableContent case_table(const Comparison& comparison) {
  const bool across = !comparison.across.empty();
  TableContent table{{{"case"},
                      {"verdict"},
                      {across ? "reference" : "base", Align::right},
                      {across ? "this case" : "new", Align::right},
                      {cost_name(comparison), Align::right},
                      {short_percent_text(comparison.confidence) + " interval", Align::right},
                      {"detects", Align::right},
                      {"verified"}}};
  const CompareOptions& options = comparison.options;
  const auto add = [&](const std::string& name, const CaseComparison& one,
                       const std::string& verified) {
    table.rows.push_back(
        {name, name_of(one.verdict), value_text(one.baseline, options.metric),
         value_text(one.candidate, options.metric), one.change ? change_text(*one.change) : "",
         interval_text(one),
         options.identical_sides && one.detectable ? size_text(*one.detectable) : "", verified});
  };
  for (const CaseComparison& one : comparison.cases) {
    const std::string verified = verified_sides(one, comparison);
    add(one.id, one, verified);
    for (const CaseComparison& stage : one.stages) {
      add("- " + stage.id + " tok/s", stage, verified);
    }
  }
  return table;
}

TableContent difference_table(const Comparison& comparison) {
  const bool across = !comparison.across.empty();
  TableContent table{
      {{"differs"}, {across ? "reference" : "base"}, {across ? "outlier" : "new"}, {"in"}}};
  const auto shown = [](const std::string& value) { return value.empty() ? "(none)" : value; };
  size_t libraries = 0;
  for (const Difference& one : comparison.differences) {
    if (one.area != "library" || ++libraries <= most_libraries) {
      table.rows.push_back({one.area + " " + one.key, shown(one.baseline), shown(one.candidate),
                            one.cases.size() > most_cases ? counted(std::ssize(one.cases), "case")
                                                          : joined(one.cases, "; ")});
    }
  }
  if (libraries > most_libraries) {
    table.rows.push_back({std::format("and {} more", libraries - most_libraries)});
  }
  return table;
}

std::string kernel_name(const LayerChange& layer) {
  return layer.name + " " + layer.pass +
         (layer.fused_with.empty() ? "" : " (with " + joined(layer.fused_with) + ")");
}

std::string implementation_text(const LayerChange& layer) {
  const auto named = [](const std::string& name) {
    return name.empty() ? "no kernel" : "'" + name + "'";
  };
  return "ran as " + named(layer.baseline_implementation) + " and now runs as " +
         named(layer.candidate_implementation);
}

std::string step_sentence(const Slowdown& slowdown) {
  if (slowdown.step_added_seconds <= 0) {
    return "a step takes no longer, so the cause is more steps or longer evaluation";
  }
  const std::string step = (slowdown.stage.empty() ? "a step" : slowdown.stage) + " takes " +
                           duration_text(slowdown.step_added_seconds) + " more";
  if (!slowdown.layers_added_seconds) {
    return step + "; no layer can be named, since a run has no times for its layers";
  }
  if (*slowdown.layers_added_seconds < slowdown.step_added_seconds / 2) {
    return step +
           ", most of it outside the layers: look at the input and at what else the machine did";
  }
  return step + (slowdown.layers.empty() ? ", and no one layer stands out" : "");
}

// Where the time went, and which other kernels have changed.
void add_layer_changes(const CaseComparison& one, Lines& lines) {
  std::vector<LayerChange> changed = one.implementations_changed;
  if (one.slowdown) {
    lines.push_back(step_sentence(*one.slowdown));
    const std::span slower = one.slowdown->layers;
    for (const LayerChange& layer : slower.first(std::min(slower.size(), most_layers))) {
      const bool same = layer.baseline_implementation == layer.candidate_implementation;
      lines.push_back(std::format(
          "{} adds {}, from {} to {}{}", kernel_name(layer), duration_text(layer.added_seconds()),
          duration_text(layer.baseline_seconds), duration_text(layer.candidate_seconds),
          same ? "" : "; it " + implementation_text(layer)));
      std::erase_if(changed, [&](const LayerChange& other) {
        return other.name == layer.name && other.pass == layer.pass;
      });
    }
    if (slower.size() > most_layers) {
      lines.push_back(std::format("and {} more, each adding less", slower.size() - most_layers));
    }
  }
  for (size_t i = 0; i < std::min(changed.size(), most_implementations); ++i) {
    lines.push_back(kernel_name(changed[i]) + " " + implementation_text(changed[i]));
  }
  if (changed.size() > most_implementations) {
    lines.push_back("and " + counted(static_cast<int64_t>(changed.size() - most_implementations),
                                     "more changed implementation"));
  }
}

// Why a case got its verdict, and what its runs said of it.
Lines findings(const CaseComparison& one) {
  Lines lines;
  if (one.verdict != Verdict::pass && one.verdict != Verdict::reference) {
    if (one.id.find(one.identity) == std::string::npos) {
      lines.push_back("this is " + one.identity);
    }
    if (!one.reason.empty()) {
      lines.push_back(one.reason);
    }
    add_layer_changes(one, lines);
  }
  lines.insert(lines.end(), one.notes.begin(), one.notes.end());
  for (const std::string& part : one.unchecked) {
    lines.push_back("not checked in " + part);
  }
  return lines;
}

// The findings under their headings: each case's own, and then once each that several cases share.
std::vector<std::pair<std::string, Lines>> finding_sections(const Comparison& comparison) {
  std::map<std::string, Lines> cases_with;
  for (const CaseComparison& one : comparison.cases) {
    // Times, and which GPU this is, make sense only under the case's own heading.
    CaseComparison general = one;
    general.slowdown.reset();
    general.identity.clear();
    const Lines lines = findings(one);
    const Lines can_share = findings(general);
    for (const std::string& line : std::set(can_share.begin(), can_share.end())) {
      if (std::ranges::count(lines, line) > 0) {
        cases_with[line].push_back(one.id);
      }
    }
  }
  std::vector<std::pair<std::string, Lines>> sections;
  std::map<std::string, Lines> shared;
  for (const CaseComparison& one : comparison.cases) {
    Lines own;
    for (const std::string& line : findings(one)) {
      if (const Lines& ids = cases_with[line]; ids.size() < 2) {
        own.push_back(line);
      } else if (ids.front() == one.id) {
        shared[ids.size() == comparison.cases.size() ? "every case:" : joined(ids, "; ") + ":"]
            .push_back(line);
      }
    }
    if (!own.empty()) {
      sections.emplace_back(one.id + ": " + case_sentence(one, comparison), std::move(own));
    }
  }
  sections.insert(sections.end(), shared.begin(), shared.end());
  return sections;
}

// What an A/A test says of the machine.
std::string sensitivity_sentence(const Comparison& comparison) {
  const std::string opening = "A/A test: the smallest change that this machine can detect is ";
  const auto worst = std::ranges::max_element(comparison.cases, {}, &CaseComparison::detectable);
  const std::optional<double> size = worst->detectable;
  if (!size) {
    return opening + "unknown without two finished repeats on each side.";
  }
  return opening + size_text(*size) +
         (comparison.cases.size() > 1 ? " in its noisiest case, " + worst->id : "") +
         ". At this threshold, a rise of " +
         size_text((1 + *size) * (1 + comparison.options.threshold) - 1) +
         " would be called a regression four times in five. More repeats lower both.";
}

Lines closing_sentences(const Comparison& comparison) {
  Lines sentences;
  if (comparison.differences.empty() && comparison.across.empty()) {
    sentences.emplace_back("Nothing differs in the environments or the configs.");
  }
  for (const std::string& warning : comparison.warnings) {
    sentences.push_back("Warning: " + warning + ".");
  }
  if (comparison.options.identical_sides) {
    sentences.push_back(sensitivity_sentence(comparison));
  }
  return sentences;
}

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
        name_of(comparison.options.metric), xml_text(one.id), element,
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

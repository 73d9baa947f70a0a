// The views that are plain text: CSV and Markdown.
#include <algorithm>
#include <set>

#include "core/base/system/files/output_file.hpp"
#include "core/base/text/markdown.hpp"
#include "core/base/text/number.hpp"
#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/views/overview.hpp"
#include "core/tools/views/views.hpp"

namespace plugbench {
namespace {

// A spreadsheet runs a cell that starts with = + - or @, and not one that starts with an
// apostrophe. Where the decimal mark is a comma, it also starts a cell after each semicolon.
std::string csv_text(const std::string& text) {
  if (parse_real(text)) {
    return text;
  }
  const std::string line = printable(text);
  std::string cell;
  for (size_t at = 0; at < line.size(); ++at) {
    if (at == 0 || line[at - 1] == ';') {
      const size_t first = line.find_first_not_of(" \"", at);
      if (first != std::string::npos &&
          std::string_view("=+-@").find(line[first]) != std::string_view::npos) {
        cell += '\'';
      }
    }
    cell.append(line[at] == '"' ? 2 : 1, line[at]);
  }
  return cell.find_first_of(",;\"") == std::string::npos ? cell : '"' + cell + '"';
}

std::string csv_number(const std::optional<double>& number) {
  return number ? real_to_text(*number) : "";
}

std::string csv_count(const auto& count) {
  return count ? std::to_string(*count) : "";
}

using Cells = std::vector<std::pair<std::string, std::string>>;  // heading and value

Cells fixed_cells(const Overview& overview, const RunCase& one) {
  const CaseResult& result = *one.result;
  const auto truth = [](bool value) { return value ? "true" : "false"; };
  const auto ci95 = one.ci95();
  Cells cells{{"run", overview.run_names[one.run]},
              {"id", result.config.id},
              {"status", name_of(result.status)},
              {"verified", result.verified ? truth(*result.verified) : ""},
              {"quick", truth(overview.runs[one.run].quick)},
              {"repeats", std::to_string(result.repeats.size())},
              {"samples_per_second", one.rate() > 0 ? csv_number(one.rate()) : ""},
              {"ci95_low", ci95 ? csv_number((*ci95)[0]) : ""},
              {"ci95_high", ci95 ? csv_number((*ci95)[1]) : ""}};
  const StepSeconds step = result.step_seconds.value_or(StepSeconds());
  for (const auto& [key, seconds] :
       Metrics{{"mean", step.mean}, {"p50", step.p50}, {"p95", step.p95}, {"p99", step.p99}}) {
    cells.emplace_back("step_seconds." + key, seconds > 0 ? real_to_text(seconds) : "");
  }
  cells.emplace_back("achieved_flops", csv_number(result.achieved_flops));
  cells.emplace_back("peak_memory_bytes.host", csv_count(result.peak_memory_bytes.host));
  cells.emplace_back("peak_memory_bytes.device", csv_count(result.peak_memory_bytes.device));
  cells.emplace_back("parameters", csv_count(result.parameters));
  cells.emplace_back("forward_macs", csv_count(result.forward_macs));
  cells.emplace_back("error", result.error);
  cells.emplace_back("disturbances", joined(result.disturbances, " | "));
  cells.emplace_back("unchecked", joined(result.verification.unchecked, " | "));
  cells.emplace_back("notes", joined(notes_apart_from_unchecked(result), " | "));
  const Results& run = overview.runs[one.run];
  cells.emplace_back("started", run.started);
  for (const char* key : {"host", "plugbench"}) {
    cells.emplace_back(key, text_at(run.environment.facts, key));
  }
  return cells;
}

std::string remarks_markdown(const std::string& heading, const std::vector<Remark>& remarks) {
  std::string text;
  for (const Remark& remark : remarks) {
    text += "- " + (remark.status.empty() ? "" : "**" + markdown_text(remark.status) + "** ") +
            (remark.subjects.empty() ? "" : markdown_text(subjects_text(remark.subjects)) + ": ") +
            markdown_text(remark.text) + "\n";
  }
  return text.empty() ? "" : "\n## " + heading + "\n\n" + text;
}

std::string rates_markdown(const Overview& overview) {
  std::vector<Column> columns{{"case"}, {"run"}, {"status"}};
  for (const ValueColumn& column : overview.columns) {
    columns.push_back({column.heading, Align::right});
  }
  std::vector<Row> rows;
  for (const CaseGroup& group : overview.groups) {
    for (const RunCase& one : group.cases) {
      Row row{one.result->config.id, overview.runs.size() > 1 ? overview.run_names[one.run] : "",
              name_of(one.result->status) +
                  (one.rate() > 0 && one.result->verified.value_or(false) ? ", verified" : "")};
      for (const std::string& caveat : one.caveats()) {
        row.back() += ", " + caveat;
      }
      for (const ValueColumn& column : overview.columns) {
        row.push_back(column.cells[one.number - 1]);
      }
      rows.push_back(std::move(row));
    }
  }
  return markdown_table(columns, rows);
}

std::string environment_markdown(const Overview& overview) {
  std::vector<Row> rows;
  for (const EnvironmentRow& fact : overview.environment) {
    for (size_t i = 0; i < fact.values.size(); ++i) {
      rows.push_back(
          {fact.name, fact.values.size() > 1 ? overview.run_names[i] : "", fact.values[i]});
    }
  }
  return rows.empty()
             ? ""
             : "\n## Environment\n\n" + markdown_table({{"key"}, {"run"}, {"value"}}, rows);
}

}  // namespace

std::string csv_report(std::span<const Results> runs) {
  const Overview overview(runs);
  std::set<std::string> keys;
  std::set<std::string> metrics;
  std::set<std::string> with_interval;
  bool counts_tokens = false;
  for (const RunCase& one : overview.cases) {
    for (const auto& [key, value] : one.result->settings) {
      keys.insert(key);
    }
    for (const auto& [name, value] : one.result->metrics) {
      metrics.insert(name);
    }
    for (const auto& [name, ends] : one.result->metrics_ci95) {
      with_interval.insert(name);
    }
    counts_tokens = counts_tokens || one.result->sample_tokens || one.result->new_tokens;
  }
  std::string text;
  for (const RunCase& one : overview.cases) {
    Cells cells = fixed_cells(overview, one);
    if (counts_tokens) {
      cells.emplace_back("sample_tokens", csv_count(one.result->sample_tokens));
      cells.emplace_back("new_tokens", csv_count(one.result->new_tokens));
    }
    for (const std::string& name : metrics) {
      cells.emplace_back("metrics." + name, csv_number(number_at(one.result->metrics, name)));
      if (with_interval.contains(name)) {
        const auto ends = one.result->metrics_ci95.find(name);
        const bool known = ends != one.result->metrics_ci95.end();
        cells.emplace_back("metrics." + name + ".ci95_low",
                           known ? csv_number(ends->second[0]) : "");
        cells.emplace_back("metrics." + name + ".ci95_high",
                           known ? csv_number(ends->second[1]) : "");
      }
    }
    for (const std::string& key : keys) {
      cells.emplace_back("config." + key, text_at(one.result->settings, key));
    }
    const auto line = [&](const auto part) {
      for (const auto& cell : cells) {
        text += csv_text(cell.*part) + (&cell == &cells.back() ? "\n" : ",");
      }
    };
    if (text.empty()) {
      line(&Cells::value_type::first);
    }
    line(&Cells::value_type::second);
  }
  return text;
}

std::string markdown_report(std::span<const Results> runs) {
  const Overview overview(runs);
  std::string text =
      "# " + markdown_text(overview.title) + "\n\n**" + markdown_text(overview.headline) + "**";
  for (const std::string& warning : overview.warnings) {
    text += " " + markdown_text(warning);
  }
  return signed_markdown(
      text + "\n\n" + markdown_text(joined(overview.subtitle)) + "\n\n" + rates_markdown(overview) +
      remarks_markdown("Failures", overview.failures) + remarks_markdown("Notes", overview.notes) +
      environment_markdown(overview));
}

bool is_csv_report(std::string_view content) {
  return content.starts_with("run,id,status,verified,quick,repeats,samples_per_second,ci95_low,");
}

}  // namespace plugbench

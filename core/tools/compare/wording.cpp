#include "core/tools/compare/wording.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"

namespace plugbench::wording {
namespace {

constexpr size_t most_layers = 5;
constexpr size_t most_implementations = 8;
constexpr size_t most_libraries = 12;
constexpr size_t most_cases = 3;

// Two noisy repeats can give an interval whose end has hundreds of digits.
std::string size_text(double fraction) {
  constexpr double largest = 100;
  return fraction < largest ? percent_text(fraction) : "10,000% or more";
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
    std::ranges::move(slowdown_lines(*one.slowdown), std::back_inserter(lines));
    const std::span slower = one.slowdown->layers;
    for (const LayerChange& layer : slower.first(std::min(slower.size(), most_layers))) {
      std::erase_if(changed, [&](const LayerChange& other) {
        return other.name == layer.name && other.pass == layer.pass;
      });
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

// What an A/A test says of the machine.
std::string sensitivity_sentence(const Comparison& comparison) {
  const std::string opening = "A/A test: the smallest change that these rounds can detect is ";
  const auto worst = std::ranges::max_element(comparison.cases, {}, &CaseComparison::detectable);
  const std::optional<double> size = worst->detectable;
  if (!size) {
    return opening + "unknown without two finished repeats on each side.";
  }
  return opening + size_text(*size) +
         (comparison.cases.size() > 1 ? " in its noisiest case, " + worst->id : "") +
         ". At this threshold, a rise of " +
         size_text((1 + *size) * (1 + comparison.options.threshold) - 1) +
         " would be called a regression four times in five. More rounds lower both.";
}

}  // namespace

std::string change_text(double fraction) {
  const std::string size = size_text(std::abs(fraction));
  return size == "0.0%" ? size : (fraction < 0 ? "-" : "+") + size;
}

std::string interval_text(const std::optional<std::array<double, 2>>& interval) {
  return interval ? change_text((*interval)[0]) + " to " + change_text((*interval)[1]) : "";
}

std::string short_percent_text(double fraction) {
  return exact_text(std::round(fraction * 1e6) / 1e4) + "%";
}

std::string cost_name(const Metric& metric) {
  return metric.is_time()                       ? "time"
         : metric.kind == Metric::Kind::bytes   ? "memory"
         : metric.kind == Metric::Kind::quality ? "worse by"
                                                : "cost";
}

std::string value_text(const std::optional<double>& value, const Metric& metric) {
  constexpr double most_bytes = 1e19;
  if (!value) {
    return "";
  }
  if (metric.kind == Metric::Kind::bytes) {
    return bytes_text(static_cast<uint64_t>(std::min(std::round(*value), most_bytes)));
  }
  return metric.kind == Metric::Kind::seconds ? duration_text(*value) : number_text(*value);
}

std::string tally_text(const std::vector<Verdict>& verdicts) {
  Lines parts;
  for (const Verdict verdict : std::set(verdicts.begin(), verdicts.end())) {
    parts.push_back(count_text(std::ranges::count(verdicts, verdict)) + " " + name_of(verdict));
  }
  return counted(std::ssize(verdicts), "case") + ": " + joined(parts);
}

std::string method_sentence(const Comparison& comparison) {
  return comparison.candidate +
         (comparison.across.empty() ? " against " + joined(comparison.baselines)
                                    : " across " + comparison.across) +
         ": " + comparison.metric.name + ", threshold " +
         short_percent_text(comparison.options.threshold);
}

std::string headline(const Comparison& comparison) {
  std::vector<Verdict> verdicts;
  Lines outliers;
  for (const CaseComparison& one : comparison.cases) {
    verdicts.push_back(one.verdict);
    if (exit_code_of(one.verdict, comparison.options) == 1 && !one.identity.empty() &&
        std::ranges::count(outliers, one.identity) == 0) {
      outliers.push_back(one.identity);
    }
  }
  return tally_text(verdicts) +
         (outliers.empty() ? "" : (outliers.size() > 1 ? ". Outliers: " : ". Outlier: ")) +
         joined(outliers, "; ");
}

std::string case_sentence(const CaseComparison& one, const Comparison& comparison) {
  std::string stages;
  for (const CaseComparison& stage : one.stages) {
    stages += ", " + stage.id + " " + change_text(stage.change.value_or(0));
  }
  return name_of(one.verdict) +
         (one.change ? ", " + cost_name(comparison.metric) + " " + change_text(*one.change) : "") +
         (one.interval ? " (" + interval_text(one.interval) + ")" : "") + stages +
         (one.against.empty() ? "" : " against " + one.against);
}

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

TableContent case_table(const Comparison& comparison) {
  const bool across = !comparison.across.empty();
  TableContent table{{{"case"},
                      {"verdict"},
                      {across ? "reference" : "base", Align::right},
                      {across ? "this case" : "new", Align::right},
                      {cost_name(comparison.metric), Align::right},
                      {short_percent_text(comparison.confidence) + " interval", Align::right},
                      {"detects", Align::right},
                      {"rounds", Align::right},
                      {"verified"}}};
  const CompareOptions& options = comparison.options;
  const auto add = [&](const std::string& name, const CaseComparison& one,
                       const std::string& verified) {
    table.rows.push_back(
        {name, name_of(one.verdict), value_text(one.baseline, comparison.metric),
         value_text(one.candidate, comparison.metric), one.change ? change_text(*one.change) : "",
         interval_text(one.interval),
         options.identical_sides && one.detectable ? size_text(*one.detectable) : "",
         one.rounds ? count_text(one.rounds->count) : "", verified});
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

TableContent quality_table(const Comparison& comparison) {
  TableContent table{{{"case"},
                      {"quality"},
                      {"verdict"},
                      {"base", Align::right},
                      {"new", Align::right},
                      {"worse by", Align::right},
                      {"limit", Align::right}}};
  bool all_pass = true;
  for (const CaseComparison& one : comparison.cases) {
    for (const CaseComparison& row : one.quality) {
      all_pass = all_pass && row.verdict == Verdict::pass;
      table.rows.push_back({one.id, row.id, name_of(row.verdict), value_text(row.baseline, {}),
                            value_text(row.candidate, {}),
                            row.change ? change_text(*row.change) : "",
                            row.change ? size_text(row.threshold) : ""});
    }
  }
  return all_pass ? TableContent() : table;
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

Lines slowdown_lines(const Slowdown& slowdown) {
  Lines lines{step_sentence(slowdown)};
  const std::span slower = slowdown.layers;
  for (const LayerChange& layer : slower.first(std::min(slower.size(), most_layers))) {
    const bool same = layer.baseline_implementation == layer.candidate_implementation;
    lines.push_back(std::format(
        "{} adds {}, from {} to {}{}", kernel_name(layer), duration_text(layer.added_seconds()),
        duration_text(layer.baseline_seconds), duration_text(layer.candidate_seconds),
        same ? "" : "; it " + implementation_text(layer)));
  }
  if (slower.size() > most_layers) {
    lines.push_back(std::format("and {} more, each adding less", slower.size() - most_layers));
  }
  return lines;
}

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

Lines closing_sentences(const Comparison& comparison) {
  Lines sentences;
  std::set<std::string> gated;
  for (const CaseComparison& one : comparison.cases) {
    std::ranges::transform(one.quality, std::inserter(gated, gated.end()), &CaseComparison::id);
  }
  if (!gated.empty() && quality_table(comparison).rows.empty()) {
    sentences.push_back("Quality is no worse: " + joined({gated.begin(), gated.end()}) + ".");
  }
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

}  // namespace plugbench::wording

// The JSON that the dashboards of continuous benchmarking read: github-action-benchmark and
// Bencher.
#include <algorithm>
#include <format>

#include "core/base/text/printable.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/compare/pairing.hpp"
#include "core/tools/exchange/formats.hpp"

namespace plugbench {
namespace {

constexpr std::string_view extra_opening = "plugbench ";

// A case's published figure, which is none unless the case is ok.
std::optional<Interval> figure_of(const CaseResult& result, const std::string& name) {
  if (result.status != Status::ok || name == sample_rate_key) {
    return result.samples_per_second;
  }
  if (name == peak_memory_key) {
    const PeakMemory& peak = result.peak_memory_bytes;
    const std::optional<uint64_t> bytes = peak.device.value_or(0) > 0 ? peak.device : peak.host;
    return bytes ? std::optional(Interval{static_cast<double>(*bytes)}) : std::nullopt;
  }
  if (const auto& step = result.step_seconds;
      step && !result.metrics.contains(name) &&
      (name == p50_latency_key || name == p99_latency_key)) {
    return Interval{name == p50_latency_key ? step->p50 : step->p99};
  }
  const auto ends = result.metrics_ci95.find(name);
  const std::optional<double> value = number_at(result.metrics, name);
  return value ? std::optional(Interval{*value, ends != result.metrics_ci95.end()
                                                    ? std::optional(ends->second)
                                                    : std::nullopt})
               : std::nullopt;
}

std::string unit_of(const Metric& metric) {
  return metric.kind == Metric::Kind::rate
             ? metric.name == sample_rate_key ? "samples/s" : "tokens/s"
         : metric.kind == Metric::Kind::seconds ? "s"
         : metric.kind == Metric::Kind::bytes   ? "bytes"
                                                : printable(metric.name);
}

std::string absence_note(const CaseResult& result, const std::string& name) {
  return printable(in_quotes(result.config.id) + " is left out: " +
                   (result.status == Status::ok ? "it has no " + name
                                                : "its status is " + name_of(result.status)));
}

// What a point's tooltip shows.
std::string extra_of(const Results& results, const CaseResult& result) {
  const Properties& facts = results.environment.facts;
  std::vector<std::string> lines{
      std::string(extra_opening) + value_in(facts, "plugbench") + " on " +
          value_in(result.device, "name"),
      counted(std::ssize(result.repeats), "repeat") + (results.quick ? " of --quick" : "") +
          (result.verified.value_or(false) ? ", verified" : ", not verified")};
  std::ranges::copy(result.disturbances, std::back_inserter(lines));
  std::ranges::transform(lines, lines.begin(), printable);
  return joined(lines, "\n");
}

Json measure_json(const Interval& figure) {
  Json json{{"value", figure.mean}};
  if (figure.ci95) {
    json["lower_value"] = (*figure.ci95)[0];
    json["upper_value"] = (*figure.ci95)[1];
  }
  return json;
}

Json measures_json(const CaseResult& result, const Interval& rate,
                   std::vector<std::string>& notes) {
  constexpr size_t longest_measure = 64;
  // Bencher knows these two, in operations a second and in nanoseconds.
  Json measures{{"throughput", measure_json(rate)}};
  if (result.step_seconds) {
    measures["latency"] = measure_json({1e9 * result.step_seconds->mean});
  }
  Metrics candidates = result.metrics;
  candidates[peak_memory_key] = 0;
  for (const auto& [name, value] : candidates) {
    const std::optional<Interval> figure = figure_of(result, name);
    if (!figure || !find_metric(name, result.metric_directions)) {
      continue;
    }
    const std::string measure = printable(name);
    if (measure.empty() || measure.size() > longest_measure || measures.contains(measure)) {
      notes.push_back("the metric " + in_quotes(name) +
                      " is left out, since Bencher cannot take its name");
    } else {
      measures[measure] = measure_json(*figure);
    }
  }
  return measures;
}

template <class Holds>
bool is_json_where_all(std::string_view content, Holds holds) try {
  const ParsedJson json = parse_json(content);
  return json.is_structured() && std::all_of(json.begin(), json.end(), holds);
} catch (const JsonError&) {
  return false;
}

}  // namespace

Converted export_github_benchmark(const Results& results, const std::string& metric_name) {
  const Metric metric = require_metric(metric_name, results);
  Converted converted;
  Json entries = Json::array();
  for (const CaseResult& result : results.cases) {
    const std::optional<Interval> figure = figure_of(result, metric.name);
    if (!figure) {
      converted.notes.push_back(absence_note(result, metric.name));
      continue;
    }
    // The action keeps one series for each name.
    Json entry{{"name", printable(result.config.id +
                                  (metric.name == sample_rate_key ? "" : ", " + metric.name))},
               {"unit", unit_of(metric)},
               {"value", figure->mean}};
    if (figure->ci95) {
      entry["range"] = std::format("± {:.3g}", ((*figure->ci95)[1] - (*figure->ci95)[0]) / 2);
    }
    entry["extra"] = extra_of(results, result);
    entries.push_back(std::move(entry));
  }
  if (metric.better == Direction::lower) {
    converted.notes.emplace_back(
        "less of this metric is better, so give the action `tool: customSmallerIsBetter`");
  }
  converted.text = entries.empty() ? "" : dump_json(entries, 2) + "\n";
  return converted;
}

Converted export_bencher(const Results& results, int version) {
  constexpr size_t longest_benchmark = 1024;
  Converted converted;
  Json benchmarks = Json::object();
  for (const CaseResult& result : results.cases) {
    const std::string name = printable(result.config.id);
    if (!result.samples_per_second) {
      converted.notes.push_back(absence_note(result, sample_rate_key));
    } else if (name.empty() || name.size() > longest_benchmark || benchmarks.contains(name)) {
      converted.notes.push_back(in_quotes(name) +
                                " is left out, since Bencher cannot take its name");
    } else {
      const Json measures = measures_json(result, *result.samples_per_second, converted.notes);
      benchmarks[name] =
          version == 0 ? measures : Json::array({Json::object({{"measures", measures}})});
    }
  }
  converted.text = benchmarks.empty() ? "" : dump_json(benchmarks, 2) + "\n";
  return converted;
}

bool is_github_benchmark_export(std::string_view content) {
  return is_json_where_all(content, [](const ParsedJson& entry) {
    return entry.contains("extra") && entry["extra"].is_string() &&
           entry["extra"].get<std::string>().starts_with(extra_opening);
  });
}

// The format has no room for a mark, but no other tool has a measure of this name beside a rate.
bool is_bencher_export(std::string_view content) {
  return is_json_where_all(content, [](const ParsedJson& benchmark) {
    const bool is_listed =
        benchmark.is_array() && benchmark.size() == 1 && benchmark[0].contains("measures");
    const ParsedJson& measures = is_listed ? benchmark[0]["measures"] : benchmark;
    return measures.contains("throughput") && measures.contains(peak_memory_key);
  });
}

}  // namespace plugbench

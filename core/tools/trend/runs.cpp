#include "core/tools/trend/runs.hpp"

#include <algorithm>
#include <ctime>
#include <format>

#include "core/base/text/refusal.hpp"
#include "core/tools/read_results/read_results.hpp"

namespace plugbench::trend {
namespace {

// In seconds since 1970.
int64_t start_of(const Results& run) {
  std::tm parts{};
  const char* rest = strptime(run.started.c_str(), "%Y-%m-%dT%H:%M:%S%z", &parts);
  if (rest == nullptr || *rest != '\0') {
    refuse(place_in({run.file.string()}),
           "the results are damaged: 'started' is " + in_quotes(run.started) +
               ", not a time such as 2026-01-31T23:59:59Z, so the run has no place in a trend");
  }
  const int64_t offset_seconds = parts.tm_gmtoff;
  return timegm(&parts) - offset_seconds;
}

std::vector<double> times_of(const Results& run) {
  std::vector<double> times;
  for (const CaseResult& result : run.cases) {
    std::ranges::transform(result.repeats, std::back_inserter(times), &Repeat::seconds);
  }
  return times;
}

void require_same_machine(const Results& run, const Results& newest,
                          const CompareOptions& options) {
  for (const auto& [fact, key] : {std::pair{"cpu", "device"}, {"host", "host"}}) {
    const std::string its = value_in(run.environment.facts, fact);
    const std::string ours = value_in(newest.environment.facts, fact);
    if (its != ours && !options.varied.contains(parse_condition(key))) {
      throw Refusal(printable(std::format(
          "{} and {} are from different machines: the {} is {} in the first and {} in the second; "
          "give one machine's runs, or add --vary {} if they are alike",
          run_name(run), run_name(newest), fact, in_quotes(its), in_quotes(ours), key)));
    }
  }
}

}  // namespace

Results read_run(const std::filesystem::path& folder, const std::string& metric) {
  Results run = read_results(folder);
  for (CaseResult& result : run.cases) {
    const bool is_latency = metric == p50_latency_key || metric == p99_latency_key;
    const std::vector<double> latencies =
        is_latency ? metric_values(metric, std::array{&std::as_const(result)}).front()
                   : std::vector<double>();
    for (size_t i = 0; i < result.repeats.size(); ++i) {
      Repeat& repeat = result.repeats[i];
      if (is_latency) {
        repeat.metrics[metric] = latencies[i];
      }
      repeat.step_seconds = std::vector<double>();
      repeat.timeline = Timeline();
      // Repeats of one seed have the same losses.
      if (i > 0 && metric != loss_key) {
        repeat.losses = std::vector<double>();
      }
      if (repeat.evaluations.size() > 1) {
        repeat.evaluations = std::vector{repeat.evaluations.back()};
      }
    }
  }
  return run;
}

std::vector<std::string> put_in_order(std::vector<Results>& runs, const CompareOptions& options) {
  std::multimap<int64_t, Results> by_start;
  std::map<std::pair<int64_t, std::vector<double>>, std::string> names;
  std::vector<std::string> warnings;
  for (Results& run : runs) {
    require_comparable(run);
    const int64_t start = start_of(run);
    if (const auto [first, is_new] = names.try_emplace({start, times_of(run)}, run_name(run));
        is_new) {
      by_start.emplace(start, std::move(run));
    } else {
      warnings.push_back(run_name(run) + " is the same run as " + first->second +
                         ", and counts once");
    }
  }
  runs.clear();
  for (auto& [start, run] : by_start) {
    runs.push_back(std::move(run));
  }
  for (const Results& run : runs) {
    require_same_machine(run, runs.back(), options);
  }
  return warnings;
}

}  // namespace plugbench::trend

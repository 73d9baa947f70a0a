#include "core/report/summary.hpp"

#include <algorithm>

#include "core/stats/histogram.hpp"

namespace plugbench {
namespace {

using Repeats = std::vector<RepeatResult>;

Interval rate_of(const Repeats& repeats) {
  std::vector<double> rates;
  for (const RepeatResult& repeat : repeats) {
    rates.push_back(static_cast<double>(repeat.measured.samples) / repeat.measured.seconds);
  }
  return mean_interval(rates);
}

StepSeconds step_seconds_of(const Repeats& repeats) {
  int64_t steps = 0;
  double seconds = 0;
  std::vector<double> kept;
  Histogram all;
  for (const RepeatResult& repeat : repeats) {
    const Repeat& measured = repeat.measured;
    steps += measured.steps;
    seconds += measured.seconds;
    kept.insert(kept.end(), measured.step_seconds.begin(), measured.step_seconds.end());
    merge(all, measured.step_histogram);
  }
  const auto at = [&](double share) {
    return std::ssize(kept) == steps ? quantile(kept, share) : quantile(all, share);
  };
  return {seconds / static_cast<double>(steps), at(0.5), at(0.95), at(0.99)};
}

Metrics mean_of(const Repeats& repeats, Metrics Repeat::* which) {
  Metrics sums;
  Metrics counts;
  for (const RepeatResult& repeat : repeats) {
    for (const auto& [name, value] : repeat.measured.*which) {
      sums[name] += value;
      ++counts[name];
    }
  }
  for (auto& [name, sum] : sums) {
    sum /= counts[name];
  }
  return sums;
}

// The loss and the evaluated metrics describe one set of weights, so all come from one repeat.
Metrics metrics_of(const Repeats& repeats) {
  Metrics metrics = mean_of(repeats, &Repeat::metrics);
  const RepeatResult& last = repeats.back();
  if (const auto loss = last.measured.metrics.find("loss"); loss != last.measured.metrics.end()) {
    metrics["loss"] = loss->second;
  }
  // A repeat that ran longer may have found more, and a count has no fractions.
  for (const char* name : {"skipped_samples", "test_skipped_samples"}) {
    for (const RepeatResult& repeat : repeats) {
      if (const auto count = repeat.measured.metrics.find(name);
          count != repeat.measured.metrics.end()) {
        metrics[name] = std::max(metrics[name], count->second);
      }
    }
  }
  if (!last.evaluations.empty()) {
    for (const auto& [name, value] : last.evaluations.back().metrics) {
      if (name != "mean_loss" && name != "loss") {
        metrics[name] = value;
      }
    }
  }
  return metrics;
}

std::vector<std::string> notes_of(const CaseResult& result, const Machine& machine) {
  std::vector<Disturbance> spans;
  std::vector<std::string> notes;
  for (const RepeatResult& repeat : result.repeats) {
    spans.push_back(repeat.disturbance);
    for (const std::string& note : repeat.measured.notes) {
      if (std::ranges::count(notes, note) == 0) {
        notes.push_back(note);
      }
    }
  }
  for (std::string& note : disturbance_notes(machine, result.config.threads, spans)) {
    notes.push_back(std::move(note));
  }
  return notes;
}

}  // namespace

Summary summarize(const CaseResult& result, const Machine& machine) {
  Summary summary;
  if (result.repeats.empty()) {
    return summary;
  }
  if (result.status == Status::ok) {
    summary.samples_per_second = rate_of(result.repeats);
    summary.step_seconds = step_seconds_of(result.repeats);
    summary.metrics = metrics_of(result.repeats);
    summary.load_seconds = mean_of(result.repeats, &Repeat::load_seconds);
  }
  for (const RepeatResult& repeat : result.repeats) {
    summary.peak_host_bytes =
        std::max(summary.peak_host_bytes.value_or(0), repeat.measured.peak_host_bytes);
    summary.peak_device_bytes =
        std::max(summary.peak_device_bytes, repeat.measured.peak_device_bytes);
  }
  summary.setup_seconds = mean_of(result.repeats, &Repeat::setup_seconds);
  if (result.tuned) {
    summary.setup_seconds["tuning"] = result.tuned->seconds;
  }
  summary.notes = notes_of(result, machine);
  return summary;
}

}  // namespace plugbench

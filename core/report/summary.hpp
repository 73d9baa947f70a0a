// A case's repeats, reduced to the figures that are published.
#pragma once

#include "core/report/results.hpp"
#include "core/stats/interval.hpp"

namespace plugbench {

struct StepSeconds {
  double mean = 0;
  double p50 = 0;
  double p95 = 0;
  double p99 = 0;
};

struct Summary {
  // These are absent or empty unless the case is ok.
  std::optional<Interval> samples_per_second;
  std::optional<StepSeconds> step_seconds;
  Metrics metrics;
  Metrics load_seconds;

  std::optional<uint64_t> peak_host_bytes;
  std::optional<uint64_t> peak_device_bytes;
  Metrics setup_seconds;
  std::vector<std::string> notes;
};

Summary summarize(const CaseResult& result, const Machine& machine);

}  // namespace plugbench

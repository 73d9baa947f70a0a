#include "core/report/scaling.hpp"

#include <algorithm>
#include <format>

#include "core/report/results_json.hpp"
#include "core/report/units.hpp"

namespace plugbench {
namespace {

// For each GPU, or on the CPU for each thread, since there the replicas divide the cores.
double unit_rate(const CaseResult& result) {
  double sum = 0;
  for (const RepeatResult& repeat : result.repeats) {
    sum += static_cast<double>(repeat.measured.samples) / repeat.measured.seconds;
  }
  const bool on_gpus = result.repeats.front().measured.peak_device_bytes.has_value();
  return sum / static_cast<double>(result.repeats.size()) / result.config.replicas /
         (on_gpus ? 1 : result.config.threads);
}

// All that must be equal in two cases of one scaling series.
std::string series_of(Case config) {
  config.replicas = config.threads = 1;
  config.batch_size = 1;
  config.devices.clear();
  return config_text(config);
}

// The same batch for each replica is best, and then the same batch in all.
const CaseResult* twin_of(const CaseResult& result, const std::vector<CaseResult>& cases) {
  const Case& config = result.config;
  const std::string series = series_of(config);
  const CaseResult* best = nullptr;
  int best_score = 0;
  for (const CaseResult& other : cases) {
    const Case& its = other.config;
    const int batch_score = its.batch_size == config.batch_size           ? 4
                            : its.batch_size == config.samples_per_step() ? 2
                                                                          : 0;
    const int score = batch_score + (its.threads == config.threads ? 1 : 0);
    if (other.status == Status::ok && its.replicas == 1 && batch_score > 0 && score > best_score &&
        series_of(its) == series) {
      best = &other;
      best_score = score;
    }
  }
  return best;
}

}  // namespace

std::vector<ReplicaTimes> mean_replica_times(const std::vector<RepeatResult>& repeats) {
  std::vector<ReplicaTimes> means;
  const auto count = static_cast<double>(repeats.size());
  for (const RepeatResult& repeat : repeats) {
    for (size_t rank = 0; rank < repeat.measured.replicas.size(); ++rank) {
      const ReplicaTimes& one = repeat.measured.replicas[rank];
      ReplicaTimes& mean =
          rank < means.size() ? means[rank] : means.emplace_back(one.host, one.gpu);
      mean.step_seconds += one.step_seconds / count;
      mean.waiting_seconds += one.waiting_seconds / count;
      mean.communication_seconds += one.communication_seconds / count;
      mean.peak_host_bytes = std::max(mean.peak_host_bytes, one.peak_host_bytes);
    }
  }
  return means;
}

std::string straggler_note(const std::vector<ReplicaTimes>& replicas) {
  constexpr double notable_share = 0.1;  // of a whole step
  if (replicas.size() < 2) {
    return "";
  }
  std::vector<ReplicaTimes> sorted = replicas;
  std::ranges::sort(sorted, {}, &ReplicaTimes::step_seconds);
  const double usual = sorted[(sorted.size() - 1) / 2].step_seconds;
  const auto slowest = std::ranges::max_element(replicas, {}, &ReplicaTimes::step_seconds);
  if (slowest->step_seconds - usual <
      notable_share * (slowest->step_seconds + slowest->waiting_seconds)) {
    return "";
  }
  return std::format("replica {} (on {}{}) holds the others up: its step takes {}, and theirs {}",
                     slowest - replicas.begin(), slowest->host,
                     slowest->gpu ? std::format(", GPU {}", slowest->gpu.value_or(0)) : "",
                     duration_text(slowest->step_seconds), duration_text(usual));
}

bool set_scaling_efficiencies(std::vector<CaseResult>& cases) {
  bool changed = false;
  for (CaseResult& result : cases) {
    const bool scales = result.status == Status::ok && result.config.replicas > 1;
    const CaseResult* twin = scales ? twin_of(result, cases) : nullptr;
    const std::optional<double> efficiency =
        twin != nullptr ? std::optional(unit_rate(result) / unit_rate(*twin)) : std::nullopt;
    changed = changed || efficiency != result.scaling_efficiency;
    result.scaling_efficiency = efficiency;
  }
  return changed;
}

}  // namespace plugbench

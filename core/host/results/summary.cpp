#include "core/host/results/summary.hpp"

#include <algorithm>
#include <format>
#include <numeric>
#include <set>

#include "core/base/text/units.hpp"
#include "core/host/results/disturbance.hpp"
#include "core/host/results/results_file.hpp"

namespace plugbench {
namespace {

using Repeats = std::vector<Repeat>;

// By name, the values of the repeats that have one.
std::map<std::string, std::vector<double>> values_of(const Repeats& repeats,
                                                     Metrics Repeat::* which) {
  std::map<std::string, std::vector<double>> values;
  for (const Repeat& repeat : repeats) {
    for (const auto& [name, value] : repeat.*which) {
      values[name].push_back(value);
    }
  }
  return values;
}

double mean_of(std::span<const double> values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

void add_counts(Histogram& sum, const Histogram& histogram) {
  for (const auto& [bucket, count] : histogram) {
    sum[bucket] += count;
  }
}

Metrics means_of(const Repeats& repeats, Metrics Repeat::* which) {
  Metrics means;
  for (const auto& [name, values] : values_of(repeats, which)) {
    means[name] = mean_of(values);
  }
  return means;
}

// The loss and the evaluated metrics describe one set of weights, so all come from one repeat.
Metrics metrics_of(const Repeats& repeats) {
  const Repeat& reported = reported_repeat(repeats);
  Metrics metrics;
  for (auto& [name, values] : values_of(repeats, &Repeat::metrics)) {
    if (name == target_seconds_key || name == target_samples_key) {
      std::ranges::sort(values);
      const auto dropped = static_cast<size_t>(dropped_at_each_end(std::ssize(repeats)));
      if (values.size() + dropped >= repeats.size()) {
        metrics[name] = mean_of(std::span(values).subspan(dropped, repeats.size() - 2 * dropped));
      }
    } else if (name == "skipped_samples" || name == "test_skipped_samples") {
      metrics[name] = std::ranges::max(values);  // a repeat that ran longer may have found more
    } else {
      const bool own = name == "loss" && reported.metrics.contains(name);
      metrics[name] = own ? reported.metrics.at(name) : mean_of(values);
    }
  }
  const auto evaluated = [](const Repeat& repeat) {
    Metrics last = repeat.evaluations.empty() ? Metrics() : repeat.evaluations.back().metrics;
    std::erase_if(last, [](auto& one) { return one.first == "loss" || one.first == "mean_loss"; });
    return last;
  };
  for (const Repeat& repeat : repeats) {
    std::ranges::for_each(evaluated(repeat), [&](const auto& one) { metrics.erase(one.first); });
  }
  metrics.merge(evaluated(reported));
  return metrics;
}

// Each replica's mean over the repeats, and its largest peak of memory.
std::vector<ReplicaTimes> mean_replica_times(const Repeats& repeats) {
  std::vector<ReplicaTimes> means;
  const auto count = static_cast<double>(repeats.size());
  for (const Repeat& repeat : repeats) {
    for (size_t rank = 0; rank < repeat.replicas.size(); ++rank) {
      const ReplicaTimes& one = repeat.replicas[rank];
      auto& mean = rank < means.size() ? means[rank] : means.emplace_back(one.host, one.gpu);
      mean.step_seconds += one.step_seconds / count;
      mean.waiting_seconds += one.waiting_seconds / count;
      mean.communication_seconds += one.communication_seconds / count;
      mean.peak_host_bytes = std::max(mean.peak_host_bytes, one.peak_host_bytes);
    }
  }
  return means;
}

// A sentence on the replica that holds the others up, or nothing.
std::string straggler_note(const std::vector<ReplicaTimes>& replicas) {
  constexpr double notable_share = 0.1;  // of a whole step
  if (replicas.size() < 2) {
    return "";
  }
  std::vector<ReplicaTimes> sorted = replicas;
  std::ranges::sort(sorted, {}, &ReplicaTimes::step_seconds);
  const double usual = sorted[(sorted.size() - 1) / 2].step_seconds;
  const auto slow = std::ranges::max_element(replicas, {}, &ReplicaTimes::step_seconds);
  if (slow->step_seconds - usual < notable_share * (slow->step_seconds + slow->waiting_seconds)) {
    return "";
  }
  return std::format("replica {} (on {}{}) holds the others up: its step takes {}, and theirs {}",
                     slow - replicas.begin(), slow->host,
                     slow->gpu ? std::format(", GPU {}", slow->gpu.value_or(0)) : "",
                     duration_text(slow->step_seconds), duration_text(usual));
}

int32_t threads_here(const CaseResult& result, const std::vector<ReplicaTimes>& replicas,
                     const Machine& machine) {
  const auto here = std::ranges::count(replicas, machine.host, &ReplicaTimes::host);
  return result.config.threads * std::max(1, static_cast<int32_t>(here));
}

// What the repeats say even of a case that did not end ok.
void add_findings(CaseResult& result, const Machine& machine) {
  const Repeats& repeats = result.repeats;
  const auto note = [&](const std::string& sentence) {
    if (!sentence.empty() && std::ranges::count(result.notes, sentence) == 0) {
      result.notes.push_back(sentence);
    }
  };
  const std::vector<ReplicaTimes> replicas = mean_replica_times(repeats);
  const int32_t threads = threads_here(result, replicas, machine);
  std::set<std::string> libraries;
  std::string crowding;
  PeakMemory& peak = result.peak_memory_bytes;
  result.unmeasured = repeats.back().unmeasured;  // less what any repeat could measure
  for (const Repeat& repeat : repeats) {
    peak = {std::max(peak.host, repeat.peak_memory_bytes.host),
            std::max(peak.device, repeat.peak_memory_bytes.device)};
    result.verified = repeat.verified ? result.verified.value_or(true) : result.verified;
    if (!repeat.unchecked.empty()) {
      result.verification.unchecked = repeat.unchecked;
    }
    result.roof = repeat.roof ? repeat.roof : result.roof;
    std::erase_if(result.unmeasured,
                  [&](auto& one) { return !repeat.unmeasured.contains(one.first); });
    libraries.insert(repeat.loaded_libraries.begin(), repeat.loaded_libraries.end());
    result.metric_directions.insert(repeat.metric_directions.begin(),
                                    repeat.metric_directions.end());
    std::ranges::for_each(repeat.notes, note);
    crowding = crowding.empty() ? crowding_note(machine, threads, repeat.disturbance) : crowding;
  }
  result.loaded_libraries.assign(libraries.begin(), libraries.end());
  result.setup_seconds = means_of(repeats, &Repeat::setup_seconds);
  if (result.tuned) {
    result.setup_seconds["tuning"] = result.tuned->seconds;
  }
  result.disturbances = disturbance_notes(machine, threads, repeats);
  note(crowding);
  std::ranges::for_each(result.disturbances, note);
  note(straggler_note(replicas));
}

void add_achieved_flops(CaseResult& result, const FlopCounts& counts, double samples_per_second) {
  result.layers = counts.layers;
  if (result.metrics.contains("miscounted_layers")) {  // verification has named the layer
    result.unmeasured["achieved_flops"] =
        "a layer claims more multiply-adds than its expansion has";
  } else if (counts.impossible) {
    result.verification.unchecked.push_back(result.unmeasured["achieved_flops"] = counts.doubt);
  } else if (!counts.doubt.empty()) {
    result.unmeasured["achieved_flops"] = counts.doubt;
    result.notes.push_back("FLOP/s is left out: " + counts.doubt);
  } else {
    const double steps = samples_per_second / static_cast<double>(result.config.batch_size);
    for (const LayerResult& layer : result.layers) {
      if (layer.flops > 0) {
        result.achieved_flops = result.achieved_flops.value_or(0) + layer.flops * steps;
      }
    }
  }
}

// The rates of a model that counts tokens get intervals, as the rate of samples does.
void add_token_metrics(CaseResult& result) {
  auto values = values_of(result.repeats, &Repeat::metrics);
  const Case& config = result.config;
  if (!result.new_tokens && result.roof && !result.unmeasured.contains("achieved_flops") &&
      result.forward_macs > 0) {
    const double token_flops = (config.phase == PB_PHASE_TRAIN ? 6 : 2) *
                               static_cast<double>(result.forward_macs.value_or(0)) /
                               static_cast<double>(result.sample_tokens.value_or(1));
    const double peak = result.roof->flops_per_second * config.replicas;
    for (const double rate : values[token_rate_key]) {
      values[utilization_key].push_back(rate * token_flops / peak);
    }
  } else if (!result.new_tokens) {
    const auto cause = result.unmeasured.find(result.roof ? "achieved_flops" : "roof");
    result.unmeasured[utilization_key] =
        (result.roof ? "the model's FLOPs are not known" : "the device's peak is not known") +
        (cause != result.unmeasured.end() ? ": " + cause->second : "");
  }
  for (const char* name :
       {token_rate_key, utilization_key, first_token_key, prefill_rate_key, decode_rate_key}) {
    if (!values[name].empty()) {
      const Interval interval = mean_interval(values[name]);
      result.metrics[name] = interval.mean;
      if (interval.ci95) {
        result.metrics_ci95[name] = *interval.ci95;
      }
    }
  }
  std::map<std::string, Histogram> pooled;
  for (Repeat& repeat : result.repeats) {
    for (const auto& [name, histogram] : repeat.token_histograms) {
      repeat.metrics[name] = quantile(histogram, 0.99);
      add_counts(pooled[name], histogram);
    }
  }
  for (const auto& [name, histogram] : pooled) {
    result.metrics[name] = quantile(histogram, 0.99);
  }
}

// Of the steps of all these repeats together. Exact as long as they list every step.
double step_quantile(std::span<const Repeat> repeats, double share) {
  const std::vector<double> listed = listed_step_seconds(repeats);
  if (std::ssize(listed) == total_steps(repeats)) {
    return quantile(listed, share);
  }
  Histogram histogram;
  for (const Repeat& repeat : repeats) {
    add_counts(histogram, repeat.step_histogram);
  }
  return quantile(histogram, share);
}

// Gives each repeat its own, and the case those of all steps.
void add_latencies(CaseResult& result) {
  for (const auto& [name, share] : {std::pair{p50_latency_key, 0.5}, {p99_latency_key, 0.99}}) {
    std::vector<double> own;
    own.reserve(result.repeats.size());
    for (Repeat& repeat : result.repeats) {
      own.push_back(repeat.metrics[name] = step_quantile({&repeat, 1}, share));
    }
    result.metrics[name] = step_quantile(result.repeats, share);
    if (const auto ci95 = interval_around(result.metrics[name], own).ci95) {
      result.metrics_ci95[name] = *ci95;
    }
  }
  if (const int64_t steps = total_steps(result.repeats); steps < 100) {
    result.notes.push_back("the p99 latency is little more than the slowest of " +
                           counted(steps, "step") + "; raise measure.steps for a real one");
  }
}

// What only a case that is ok has.
void add_rates(CaseResult& result) {
  const Repeats& repeats = result.repeats;
  std::vector<double> rates;
  std::vector<double> layer_seconds(result.layers.size());
  double seconds = 0;
  for (const Repeat& repeat : repeats) {
    rates.push_back(static_cast<double>(repeat.samples) / repeat.seconds);
    seconds += repeat.seconds;
    if (repeat.layer_seconds.size() != layer_seconds.size()) {
      layer_seconds.clear();
    }
    for (size_t i = 0; i < layer_seconds.size(); ++i) {
      layer_seconds[i] += repeat.layer_seconds[i] / static_cast<double>(repeats.size());
    }
  }
  const auto at = [&](double share) { return step_quantile(repeats, share); };
  const double step_seconds = seconds / static_cast<double>(total_steps(repeats));
  const Interval rate = mean_interval(rates);
  result.samples_per_second = rate;
  result.step_seconds = {step_seconds, at(0.5), at(0.95), at(0.99)};
  result.metrics = metrics_of(repeats);
  result.load_seconds = means_of(repeats, &Repeat::load_seconds);
  result.replicas = mean_replica_times(repeats);
  if (std::ranges::any_of(repeats, missed_target)) {
    result.notes.emplace_back("one repeat missed the target, and was dropped as the slowest");
  }
  // Shorter repeats wander by as much.
  const auto slowed = [](const Repeat& one) {
    return one.seconds >= 5 && number_at(one.metrics, slowdown_key) > 0.2;
  };
  if (std::ranges::all_of(repeats, slowed)) {
    result.notes.push_back(
        "steps took " + percent_text(result.metrics[slowdown_key]) +
        " longer at the end of a repeat than at its start; see the report's timeline");
  }
  add_achieved_flops(result, check_flop_counts(result, layer_seconds, step_seconds), rate.mean);
  if (result.sample_tokens || result.new_tokens) {
    add_token_metrics(result);
  }
  if (result.config.phase == PB_PHASE_INFER) {
    add_latencies(result);
  }
}

std::vector<LayerResult> planned_layers(const std::optional<Plan>& plan) {
  std::vector<LayerResult> layers;
  for (const pb::KernelInfo& one : plan.value_or(Plan()).kernels) {
    layers.push_back({one.layer, one.pass, one.implementation, one.flops,
                      one.executed_flops > 0 ? one.executed_flops : one.flops, one.bytes});
  }
  return layers;
}

// For each GPU, or on the CPU for each thread, since there the replicas divide the cores.
double unit_rate(const CaseResult& result) {
  return result.samples_per_second.value_or(Interval()).mean / result.config.replicas /
         (result.peak_memory_bytes.device ? 1 : result.config.threads);
}

// The same case with one replica: best with the same batch for each, or else the same batch in all.
const CaseResult* twin_of(const CaseResult& result, const std::vector<CaseResult>& cases) {
  const auto series = [](Properties settings) {
    settings["replicas"] = settings["threads"] = settings["batch_size"] = settings["devices"] = "";
    return settings;
  };
  const CaseResult* best = nullptr;
  int best_score = 1;
  for (const CaseResult& other : cases) {
    const Case& its = other.config;
    const int score = 4 * int{its.batch_size == result.config.batch_size} +
                      2 * int{its.batch_size == result.config.samples_per_step()} +
                      int{its.threads == result.config.threads};
    if (other.status == Status::ok && its.replicas == 1 && score > best_score &&
        series(other.settings) == series(result.settings)) {
      best = &other;
      best_score = score;
    }
  }
  return best;
}

}  // namespace

void summarize(CaseResult& result, const Machine& machine) {
  result = {result.config,
            result.status,
            result.error,
            result.device,
            result.artifacts,
            result.plan,
            result.tuned,
            result.data_fingerprints,
            std::move(result.repeats)};
  result.settings = settings_of(result.config);
  result.verified = result.status == Status::wrong ? std::optional(false) : std::nullopt;
  result.layers = planned_layers(result.plan);
  if (const std::optional<Plan>& plan = result.plan) {
    result.parameters = plan->parameters;
    result.forward_macs = plan->forward_macs;
    const auto if_any = [](int64_t count) {
      return count > 0 ? std::optional(count) : std::nullopt;
    };
    result.sample_tokens = if_any(plan->sample_tokens);
    result.new_tokens = if_any(plan->new_tokens);
    result.planned_memory_bytes = plan->memory_bytes;
    DataDescription& data = result.data.emplace(plan->samples);
    data.fingerprints = result.data_fingerprints;
    for (const pb::TensorInfo& field : plan->fields) {
      data.shapes[field.name] = field.shape;
    }
  }
  if (result.repeats.empty()) {
    return;
  }
  add_findings(result, machine);
  if (result.status == Status::ok) {
    add_rates(result);
  }
  std::vector<std::string>& unchecked = result.verification.unchecked;
  for (const std::string& part : unchecked) {
    result.notes.push_back("not verified: " + part);
  }
  if (!result.config.verify) {
    unchecked.emplace_back("everything: 'verify' is false");
  }
  if (!unchecked.empty() && result.verified == true) {
    result.verified.reset();
  }
}

void set_scaling_efficiencies(std::vector<CaseResult>& cases) {
  for (CaseResult& result : cases) {
    if (result.status == Status::ok && result.config.replicas > 1) {
      result.metrics.erase("scaling_efficiency");
      if (const CaseResult* twin = twin_of(result, cases)) {
        result.metrics["scaling_efficiency"] = unit_rate(result) / unit_rate(*twin);
      }
    }
  }
}

bool was_disturbed(const CaseResult& result, const Repeat& repeat, const Machine& machine) {
  const Repeat counters{.seconds = repeat.seconds, .disturbance = repeat.disturbance};
  return !disturbance_notes(machine, threads_here(result, repeat.replicas, machine), {counters})
              .empty();
}

bool missed_target(const Repeat& repeat) {
  return repeat.unmeasured.contains(target_seconds_key);
}

const Repeat& reported_repeat(const Repeats& repeats) {
  return *std::find_if_not(repeats.begin(), repeats.end() - 1, missed_target);
}

std::vector<double> listed_step_seconds(std::span<const Repeat> repeats) {
  std::vector<double> all;
  for (const Repeat& repeat : repeats) {
    all.insert(all.end(), repeat.step_seconds.begin(), repeat.step_seconds.end());
  }
  return all;
}

int64_t total_steps(std::span<const Repeat> repeats) {
  return std::transform_reduce(repeats.begin(), repeats.end(), int64_t{0}, std::plus(),
                               std::mem_fn(&Repeat::steps));
}

FlopCounts check_flop_counts(const CaseResult& result, const std::vector<double>& layer_seconds,
                             double step_seconds) {
  // The roof is measured too, so a step at full speed may pass it by a little. One kernel's time is
  // less certain still, and a library may use Winograd unannounced.
  constexpr double step_margin = 1.1;
  constexpr double kernel_margin = 4;
  // Several times the fastest of 2026: a core with a matrix unit, and a GPU in 16 bits.
  const std::string& backend = result.config.device.backend;
  const double ceiling =
      backend == "cpu" || backend == "reference" ? 2e13 * result.config.threads : 2e16;
  const double peak = result.roof ? result.roof->flops_per_second : ceiling;
  FlopCounts counts{planned_layers(result.plan)};
  const auto doubt = [&](const std::string& claimant, double rate) {
    counts.doubt =
        claimant + " claims " + number_text(rate / 1e9) + " GFLOP/s, " +
        (counts.impossible ? "which no such device reaches; correct its count of multiply-adds"
                           : "and the device's measured peak is " + number_text(peak / 1e9));
  };
  double step_flops = 0;
  for (size_t i = 0; i < counts.layers.size(); ++i) {
    LayerResult& layer = counts.layers[i];
    layer.seconds = layer_seconds.empty() ? std::nullopt : std::optional(layer_seconds[i]);
    const double flops = layer.executed_flops.value_or(0);
    const double rate = flops / (layer.seconds > 0 ? layer_seconds[i] : step_seconds);
    step_flops += flops;
    if (rate > std::min(kernel_margin * peak, ceiling)) {
      if (!counts.impossible) {
        counts.impossible = rate > ceiling;
        doubt("layer '" + layer.name + "'", rate);
      }
      layer.executed_flops = layer.flops = 0;
    }
  }
  if (counts.doubt.empty() && result.roof && step_flops / step_seconds > step_margin * peak) {
    doubt("a step", step_flops / step_seconds);
  }
  return counts;
}

}  // namespace plugbench

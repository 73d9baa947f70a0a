#include "core/tools/compare/metrics.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/text/refusal.hpp"
#include "core/base/text/suggestion.hpp"
#include "core/host/results/summary.hpp"
#include "core/tools/compare/pairing.hpp"

namespace plugbench {
namespace {

std::vector<Metric> host_metrics() {
  using enum Direction;
  using enum Metric::Kind;
  return {{sample_rate_key, higher, rate},          {token_rate_key, higher, rate},
          {prefill_rate_key, higher, rate},         {decode_rate_key, higher, rate},
          {target_seconds_key, lower, seconds},     {p50_latency_key, lower, seconds},
          {p99_latency_key, lower, seconds},        {first_token_key, lower, seconds},
          {first_token_p99_key, lower, seconds},    {output_token_p99_key, lower, seconds},
          {peak_memory_key, lower, bytes},          {target_samples_key, lower, other_cost},
          {"joules_per_sample", lower, other_cost}, {loss_key, lower, quality}};
}

double value_of_repeat(const std::string& name, const Repeat& repeat, bool on_device) {
  if (name == sample_rate_key) {
    return static_cast<double>(repeat.samples) / repeat.seconds;
  }
  if (name == peak_memory_key) {
    const auto peak = on_device ? repeat.peak_memory_bytes.device : repeat.peak_memory_bytes.host;
    return peak ? static_cast<double>(*peak) : NAN;
  }
  const std::optional<double> stored = number_at(repeat.metrics, name);
  const bool lists_all_steps = repeat.steps > 0 && std::ssize(repeat.step_seconds) == repeat.steps;
  if (!stored && lists_all_steps && (name == p50_latency_key || name == p99_latency_key)) {
    return quantile(repeat.step_seconds, name == p50_latency_key ? 0.5 : 0.99);
  }
  return stored && std::isfinite(*stored) ? *stored : NAN;
}

// Updates, counted from 0.
struct Window {
  int64_t first = 0;
  int64_t end = 0;

  [[nodiscard]] int64_t size() const { return std::max<int64_t>(0, end - first); }
  [[nodiscard]] Window overlap(const Window& other) const {
    return {std::max(first, other.first), std::min(end, other.end)};
  }
  [[nodiscard]] Window last_quarter() const { return {end - (size() + 3) / 4, end}; }
};

Window listed_updates(const Repeat& repeat) {
  const int64_t first = std::min(repeat.warmup_steps, INT64_MAX / 2);
  return {first, first + std::ssize(repeat.losses)};
}

bool lists(const Repeat& repeat, const Window& window) {
  return window.size() > 0 && listed_updates(repeat).overlap(window).size() == window.size();
}

// What all repeats list, unless some lie apart: then what most list, or what the last two cases do.
Window best_window(Cases cases) {
  std::vector<int64_t> firsts;
  std::vector<int64_t> ends;
  for (const CaseResult* result : cases) {
    for (const Repeat& repeat : result->repeats) {
      if (!repeat.losses.empty()) {
        firsts.push_back(listed_updates(repeat).first);
        ends.push_back(listed_updates(repeat).end);
      }
    }
  }
  if (firsts.empty()) {
    return {};
  }
  std::ranges::sort(firsts, std::greater());
  std::ranges::sort(ends);
  Window of_a_pair;
  for (const Repeat& one : cases.back()->repeats) {
    for (const Repeat& other : cases[cases.size() - std::min<size_t>(2, cases.size())]->repeats) {
      of_a_pair = std::ranges::max(of_a_pair, listed_updates(one).overlap(listed_updates(other)),
                                   {}, &Window::size);
    }
  }
  const size_t few = firsts.size() / 5;
  return std::ranges::max({Window{firsts[0], ends[0]}.last_quarter(),
                           Window{firsts[few], ends[few]}.last_quarter(), of_a_pair.last_quarter()},
                          {}, [&](const Window& window) {
                            const auto has_it = [&](const CaseResult* result) {
                              return std::ranges::any_of(result->repeats, [&](auto& repeat) {
                                return lists(repeat, window);
                              });
                            };
                            return has_it(cases.back()) ? std::ranges::count_if(cases, has_it) : 0;
                          });
}

}  // namespace

std::optional<Metric> find_metric(const std::string& name, const Directions& declared) {
  const std::vector<Metric> own = host_metrics();
  if (const auto found = std::ranges::find(own, name, &Metric::name); found != own.end()) {
    return *found;
  }
  if (const auto found = declared.find(name); found != declared.end()) {
    return Metric{name, found->second, Metric::Kind::quality};
  }
  for (const auto& [usual, better] : {std::pair{"_accuracy", Direction::higher},
                                      {"_psnr", Direction::higher},
                                      {"_cross_entropy", Direction::lower},
                                      {"_perplexity", Direction::lower}}) {
    if (("_" + name).ends_with(usual)) {
      return Metric{name, better, Metric::Kind::quality};
    }
  }
  return std::nullopt;
}

Metric require_metric(const std::string& name, const Results& run) {
  Directions declared;
  std::set<std::string> reported{sample_rate_key, peak_memory_key};
  for (const CaseResult& result : run.cases) {
    declared.insert(result.metric_directions.begin(), result.metric_directions.end());
    for (const Repeat& repeat : result.repeats) {
      for (const auto& [key, value] : repeat.metrics) {
        reported.insert(key);
      }
    }
  }
  const std::optional<Metric> metric = find_metric(name, declared);
  const auto has_it = [&](const CaseResult& result) {
    return std::ranges::any_of(result.repeats, [&](const Repeat& repeat) {
      // Percentiles come once a case has all its repeats, and the next may reach its target.
      const bool is_to_come = name == p50_latency_key || name == p99_latency_key ||
                              repeat.token_histograms.contains(name) ||
                              name.ends_with("_to_target");
      return (result.status == Status::pending && is_to_come) ||
             !std::isnan(value_of_repeat(name, repeat, false));
    });
  };
  // A case that failed may be the one that would have had it, and its failure comes first.
  const bool has_failure = std::ranges::any_of(run.cases, [](const CaseResult& result) {
    return result.status != Status::ok &&
           (result.status != Status::pending || result.repeats.empty());
  });
  if (metric && (has_failure || std::ranges::any_of(run.cases, has_it))) {
    return *metric;
  }
  if (metric) {
    throw Refusal(printable("no case can be compared by this metric: none in " + run_name(run) +
                            " has " + name +
                            (name.ends_with("_to_target") ? "; set measure.until" : "")));
  }
  if (reported.contains(name)) {
    throw Refusal("the metric " + in_quotes(name) +
                  " has no direction, so nothing says which values are better; a plugin gives it "
                  "as in report.metric(name, value, PB_HIGHER_IS_BETTER)");
  }
  if (has_failure &&
      std::ranges::none_of(run.cases, [](auto& one) { return !one.repeats.empty(); })) {
    return {name, Direction::higher, Metric::Kind::quality};
  }
  std::erase_if(reported, [&](const std::string& key) { return !find_metric(key, declared); });
  std::ranges::for_each(host_metrics(), [&](const Metric& own) { reported.insert(own.name); });
  throw Refusal("unknown metric " + in_quotes(name) +
                suggestion(name, {reported.begin(), reported.end()}));
}

MetricValues metric_values(const std::string& name, Cases cases) {
  if (name == loss_key) {
    return matched_losses(cases).values;
  }
  const bool on_device = std::ranges::all_of(cases, [](const CaseResult* result) {
    return result->peak_memory_bytes.device.value_or(0) > 0;
  });
  MetricValues all;
  for (const CaseResult* result : cases) {
    std::vector<double>& values = all.emplace_back();
    for (const Repeat& repeat : result->repeats) {
      values.push_back(value_of_repeat(name, repeat, on_device));
    }
  }
  return all;
}

// One batch's loss is mostly noise, so this is a mean over many updates.
MatchedLosses matched_losses(Cases cases) {
  const Window window = best_window(cases);
  const auto has_it = [&](const CaseResult* result) {
    return std::ranges::any_of(result->repeats,
                               [&](auto& repeat) { return lists(repeat, window); });
  };
  MatchedLosses matched{.is_matched =
                            std::ranges::count_if(cases, has_it) > 1 && has_it(cases.back())};
  for (const CaseResult* result : cases) {
    std::vector<double>& values = matched.values.emplace_back();
    for (const Repeat& repeat : result->repeats) {
      const Window own = matched.is_matched ? window : listed_updates(repeat).last_quarter();
      if (!lists(repeat, own)) {
        values.push_back(NAN);
        continue;
      }
      const Estimate loss = estimate_mean(
          std::span(repeat.losses).subspan(own.first - repeat.warmup_steps, own.size()));
      values.push_back(std::isfinite(loss.variance) ? loss.mean : NAN);
      if (result != cases.back() && matched.noise == 0) {
        matched.noise = std::fmax(0, std::sqrt(loss.variance));
      }
    }
  }
  return matched;
}

}  // namespace plugbench

#include "core/tools/views/columns.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/text/number.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"
#include "core/host/results/summary.hpp"

namespace plugbench {
namespace {

std::optional<double> step_seconds(const CaseResult& one) {
  return one.step_seconds ? std::optional(one.step_seconds->mean) : std::nullopt;
}

// A resident batch is never loaded, so there is nothing to wait for.
std::optional<double> input_wait(const CaseResult& one) {
  return one.load_seconds.empty() ? std::nullopt : number_at(one.metrics, "input_wait_fraction");
}

std::optional<double> latency_of(const CaseResult& one, double StepSeconds::* percentile) {
  const double seconds = one.step_seconds.value_or(StepSeconds()).*percentile;
  return one.config.phase == PB_PHASE_INFER && seconds > 0 ? std::optional(seconds) : std::nullopt;
}

std::string billions_text(double amount) {
  return number_text(amount / 1e9);
}

}  // namespace

std::string text_at(const Properties& texts, const std::string& key) {
  const auto found = texts.find(key);
  return found == texts.end() ? "" : found->second;
}

std::string rate_text(double rate) {
  if (rate < 1 || rate >= 10) {
    return number_text(rate);
  }
  const std::string text = number_text(std::round(100 * rate) / 100);
  return text.substr(0, text.size() - 1);
}

std::string time_text(double seconds) {
  std::string text = duration_text(seconds);
  return text.ends_with("us") ? text.replace(text.size() - 2, 1, "µ") : text;
}

std::string size_text(double bytes) {
  return bytes_text(static_cast<uint64_t>(std::clamp(bytes, 0.0, 1e19)));
}

std::string margin_text(const CaseResult& result) {
  const Interval rate = result.samples_per_second.value_or(Interval());
  return rate.ci95 ? "±" + percent_text((*rate.ci95)[1] / rate.mean - 1) : "";
}

std::string margin_text(const CaseResult& result, const std::string& metric) {
  const auto ci95 = result.metrics_ci95.find(metric);
  const double mean = number_at(result.metrics, metric).value_or(0);
  return ci95 != result.metrics_ci95.end() && mean > 0
             ? "±" + percent_text(ci95->second[1] / mean - 1)
             : "";
}

std::string prefixed_text(double amount, const std::string& unit) {
  constexpr std::array prefixes{" n", " µ", " m", " ", " k", " M", " G", " T", " P"};
  size_t prefix = 3;
  for (; amount >= 1000 && prefix + 1 < prefixes.size(); ++prefix) {
    amount /= 1000;
  }
  for (; amount > 0 && amount < 1 && prefix > 0; --prefix) {
    amount *= 1000;
  }
  return number_text(amount) + prefixes.at(prefix) + unit;
}

std::string success_text(int64_t total, int64_t verified) {
  const std::string ran = total == 1   ? "The case ran"
                          : total == 2 ? "Both cases ran"
                                       : "All " + count_text(total) + " cases ran";
  if (verified == total) {
    return ran + (total == 1 ? " and was verified." : " and were verified.");
  }
  return ran +
         (verified == 0 ? ", not verified." : "; " + count_text(verified) + " of them verified.");
}

std::optional<double> p50_latency(const CaseResult& result) {
  return latency_of(result, &StepSeconds::p50);
}

std::optional<double> p99_latency(const CaseResult& result) {
  return latency_of(result, &StepSeconds::p99);
}

Properties shared_settings(std::span<const Results> runs) {
  Properties shared = runs[0].cases.at(0).settings;
  for (const Results& run : runs) {
    for (const CaseResult& one : run.cases) {
      std::erase_if(shared, [&](auto& it) { return text_at(one.settings, it.first) != it.second; });
    }
  }
  return shared;
}

std::vector<ResultColumn> result_columns(std::span<const Results> runs) {
  using enum ResultColumn::Topic;
  constexpr double notable_wait = 0.01;
  const auto metric = [](const std::string& name) {
    return [name](const CaseResult& one) { return number_at(one.metrics, name); };
  };
  const auto with_interval = [&](const char* name, const ResultColumn::Format& in_terminal,
                                 const ResultColumn::Format& in_report) {
    return ResultColumn{tokens, metric(name), in_terminal, in_report, name};
  };
  bool waits = false;
  std::vector<std::string> qualities{"loss"};
  for (const Results& run : runs) {
    for (const CaseResult& one : run.cases) {
      waits = waits || input_wait(one) >= notable_wait;
      if (one.repeats.empty() || reported_repeat(one.repeats).evaluations.empty()) {
        continue;
      }
      for (const auto& [name, value] : reported_repeat(one.repeats).evaluations.back().metrics) {
        if (name != "mean_loss" && std::ranges::count(qualities, name) == 0) {
          qualities.push_back(name);
        }
      }
    }
  }
  std::vector<ResultColumn> all{
      with_interval(token_rate_key, {"tokens/s", number_text}, {"tokens/s", rate_text}),
      with_interval(utilization_key, {"MFU", percent_text}, {"MFU", percent_text}),
      with_interval(prefill_rate_key, {"prefill tok/s", number_text},
                    {"prefill tokens/s", rate_text}),
      with_interval(decode_rate_key, {"decode tok/s", number_text}, {"decode tokens/s", rate_text}),
      with_interval(first_token_key, {"first token", duration_text}, {"first token", time_text}),
      {speed, metric(target_seconds_key), {"to target", duration_text}, {"to target", time_text}},
      {speed,
       metric(target_samples_key),
       {"samples", [](double mean) { return count_text(std::llround(mean)); }},
       {"samples to target", number_text}},
      {speed, step_seconds, {"step", duration_text}, {"step", time_text}},
      {speed,
       metric(first_token_p99_key),
       {"p99 TTFT", duration_text},
       {"p99 first token", time_text}},
      {speed,
       metric(output_token_p99_key),
       {"p99 TPOT", duration_text},
       {"p99 output token", time_text}},
      {speed,
       &CaseResult::achieved_flops,
       {"GFLOP/s", billions_text},
       {"compute", [](double rate) { return prefixed_text(rate, "FLOP/s"); }}},
      {speed, metric("scaling_efficiency"), {"scaling", percent_text}},
      {latency,
       p50_latency,
       {"p50 latency", duration_text},
       {"p50 latency", time_text},
       p50_latency_key},
      {latency,
       p99_latency,
       {"p99 latency", duration_text},
       {"p99 latency", time_text},
       p99_latency_key},
      {cost, metric("communication_seconds"), {"exchange", duration_text}, {"exchange", time_text}},
      {cost, metric("communication_hidden_fraction"), {"hidden", percent_text}},
      {cost,
       metric("bus_bytes_per_second"),
       {"bus GB/s", billions_text},
       {"bus", [](double rate) { return prefixed_text(rate, "B/s"); }}},
      {cost,
       metric("joules_per_sample"),
       {"J/sample", number_text},
       {"energy/sample", [](double joules) { return prefixed_text(joules, "J"); }}},
      {cost,
       [waits](auto& one) { return waits ? input_wait(one) : std::nullopt; },
       {"input wait", percent_text}},
      {cost, [](auto& one) { return one.peak_memory_bytes.host; }, {"memory", size_text}},
      {cost, [](auto& one) { return one.peak_memory_bytes.device; }, {"on device", size_text}},
      {quality, metric("bits_per_weight"), {"bits", number_text}, {"bits/weight", number_text}},
      {quality, metric("kl_divergence"), {"KL", number_text}, {"KL divergence", number_text}},
      {quality,
       metric("same_top_token_fraction"),
       {"same top", percent_text},
       {"same top token", percent_text}},
      {quality, metric("output_error"), {"output error", percent_text}}};
  for (const std::string& name : qualities) {
    all.push_back({quality, metric(name), {name, number_text}});
  }
  return all;
}

void RemarkList::add(const std::string& status, const std::string& text,
                     const std::string& subject) {
  const bool merges = status.empty() && !subject.empty();
  std::vector<std::string> around(1);
  std::vector<std::pair<double, std::string>> numbers;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find(' ', start), text.size());
    const std::string word = text.substr(start, end - start);
    const auto number = parse_real(replaced(replaced(word, ",", ""), "%", ""));
    if (merges && number && !word.ends_with(',')) {
      numbers.emplace_back(*number, word);
      around.push_back(text.substr(end, 1));
    } else {
      around.back() += word + text.substr(end, 1);
    }
  }
  const auto [place, added] = places_.emplace(std::pair(status, around), entries_.size());
  Entry& entry = added ? entries_.emplace_back(status, around) : entries_[place->second];
  entry.numbers.resize(numbers.size());
  for (size_t i = 0; i < numbers.size(); ++i) {
    entry.numbers[i].insert(numbers[i]);
  }
  if (!subject.empty() && (entry.subjects.empty() || entry.subjects.back() != subject)) {
    entry.subjects.push_back(subject);
  }
}

std::vector<Remark> RemarkList::all() const {
  std::vector<Remark> all;
  for (const Entry& entry : entries_) {
    Remark& merged = all.emplace_back(entry.status, entry.around[0], entry.subjects);
    for (size_t i = 0; i < entry.numbers.size(); ++i) {
      const auto& met = entry.numbers[i];
      merged.text += met.begin()->second + (met.size() > 1 ? "–" + met.rbegin()->second : "") +
                     entry.around[i + 1];
    }
  }
  return all;
}

}  // namespace plugbench

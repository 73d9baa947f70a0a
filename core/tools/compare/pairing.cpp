// Decides which cases are compared with which: those of two runs by their ids, or those of one run
// along a swept key.
#include "core/tools/compare/pairing.hpp"

#include <algorithm>

#include "core/base/text/refusal.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/suggestion.hpp"

namespace plugbench {
namespace {

// Every id of any run: those of the baselines first, in their order.
std::vector<Pairing> pair_by_id(std::span<const Results> baselines, const Results& candidate) {
  Pairing blank{.candidate = {&candidate}};
  for (const Results& baseline : baselines) {
    blank.baselines.push_back({&baseline});
  }
  std::vector<Pairing> pairings;
  std::map<std::string, size_t> indices;
  const auto pairing_of = [&](const CaseResult& result) -> Pairing& {
    const auto [index, is_new] = indices.try_emplace(result.config.id, pairings.size());
    if (is_new) {
      pairings.emplace_back(blank).id = result.config.id;
    }
    return pairings[index->second];
  };
  for (size_t i = 0; i < baselines.size(); ++i) {
    for (const CaseResult& result : baselines[i].cases) {
      pairing_of(result).baselines[i].result = &result;
    }
  }
  for (const CaseResult& result : candidate.cases) {
    pairing_of(result).candidate.result = &result;
  }
  return pairings;
}

std::optional<std::string> value_of(const CaseResult& result, const std::string& key) {
  for (const auto& [swept, value] : result.config.swept) {
    if (swept == key) {
      return value;
    }
  }
  const auto found = result.settings.find(key);
  return found != result.settings.end() ? std::optional(found->second) : std::nullopt;
}

// What tells a case from others once the key is left out: the rest of its id, or else, for cases
// that were listed one by one, the rest of its settings.
Properties apart_from(const std::string& key, const CaseResult& result) {
  std::string id = result.config.id + " ";
  const std::string part = " " + key + "=" + value_of(result, key).value_or("");
  if (const size_t at = id.rfind(part + " "); at != std::string::npos) {
    return {{"", id.erase(at, part.size())}};
  }
  Properties settings = result.settings;
  settings.erase(key);
  return settings;
}

// The cases of each group differ in the key alone.
std::vector<std::vector<Side>> groups_along(const std::string& key, const Results& run) {
  std::vector<std::vector<Side>> groups;
  std::map<Properties, size_t> indices;
  std::set<std::string> swept;
  bool varies = false;
  for (const CaseResult& result : run.cases) {
    const auto [index, is_new] = indices.try_emplace(apart_from(key, result), groups.size());
    std::vector<Side>& group = is_new ? groups.emplace_back() : groups[index->second];
    group.push_back({&run, &result});
    varies = varies || value_of(result, key) != value_of(*group.front().result, key);
    for (const auto& [name, value] : result.config.swept) {
      swept.insert(name);
    }
  }
  if (!varies) {
    refuse(
        place_in({run.file.string()}),
        "no two cases differ in " + in_quotes(key) + " alone" +
            (swept.contains(key) || swept.empty() ? "; run a sweep over two or more values of it"
                                                  : suggestion(key, {swept.begin(), swept.end()})));
  }
  return groups;
}

// The reference of a group, which a few slow cases cannot move. It is the better of the two in the
// middle, so that half may be slow and still be named. Null where fewer than two have the metric.
const Side* median_of(const std::vector<Side>& group, const Metric& metric) {
  std::vector<const Side*> sound;
  std::vector<const CaseResult*> cases;
  for (const Side& side : group) {
    if (side.is_ok()) {
      sound.push_back(&side);
      cases.push_back(side.result);
    }
  }
  std::vector<std::pair<double, const Side*>> costs;
  for (size_t index = 0; const std::vector<double>& logs : log_costs(metric, cases)) {
    if (const std::optional<Estimate> cost = estimate_cost(metric, logs)) {
      costs.emplace_back(cost->mean, sound[index]);
    }
    ++index;
  }
  std::ranges::sort(costs);
  return costs.size() < 2 ? nullptr : costs[(costs.size() - 1) / 2].second;
}

std::string identity_of(const CaseResult& result, const std::string& key) {
  std::vector<std::string> parts;
  for (const char* property : {"name", "uuid", "pci_address"}) {
    if (key == "device" && result.device.contains(property)) {
      parts.push_back(result.device.at(property));
    }
  }
  return key + "=" + value_of(result, key).value_or("") +
         (parts.empty() ? "" : " (" + joined(parts) + ")");
}

// Leaves out what identifies the case, such as a GPU's UUID, which always differs.
void add_outlier_differences(const Pairing& pairing, Comparison& comparison) {
  for (Difference& one : case_differences({pairing})) {
    const bool identifies = one.area == "device" ? one.key == "uuid" || one.key == "pci_address"
                                                 : one.key == comparison.across;
    if (!identifies) {
      one.cases = {pairing.id};
      comparison.differences.push_back(std::move(one));
    }
  }
}

}  // namespace

Comparison compare_runs(std::span<const Results> baselines, const Results& candidate,
                        const CompareOptions& options, std::span<const Rounds> rounds) {
  Comparison comparison{.options = options, .candidate = run_name(candidate)};
  require_comparable(candidate);
  for (const Results& baseline : baselines) {
    require_comparable(baseline);
    require_common_case(baseline, candidate, options.metric);
    comparison.baselines.push_back(run_name(baseline));
  }
  comparison.metric = require_metric(options.metric, candidate);
  std::vector<Pairing> pairings = pair_by_id(baselines, candidate);
  for (size_t i = 0; i < rounds.size(); ++i) {
    pairings.at(i).rounds = rounds[i];
  }
  judge(pairings, comparison);
  comparison.differences = case_differences(pairings);
  std::ranges::move(environment_differences(baselines, candidate),
                    std::back_inserter(comparison.differences));
  return comparison;
}

Comparison compare_within_run(const Results& run, const std::string& key,
                              const CompareOptions& options) {
  require_comparable(run);
  Comparison comparison{.options = options,
                        .metric = require_metric(options.metric, run),
                        .candidate = run_name(run),
                        .across = key};
  if (const std::optional<Condition> condition = condition_of(key)) {
    comparison.options.varied.insert(*condition);
  }
  std::vector<Pairing> pairings;
  for (const std::vector<Side>& group : groups_along(key, run)) {
    const Side* median = median_of(group, comparison.metric);
    for (const Side& side : group) {
      pairings.push_back({side.result->config.id, {}, side, &side == median});
      if (median != nullptr && &side != median) {
        pairings.back().baselines = {*median};
      }
    }
  }
  judge(pairings, comparison);
  for (size_t i = 0; i < pairings.size(); ++i) {
    CaseComparison& one = comparison.cases[i];
    one.identity = identity_of(*pairings[i].candidate.result, key);
    if (one.change) {
      one.against = pairings[i].baselines.front().result->config.id;
    }
    if (one.verdict == Verdict::slower || one.verdict == Verdict::worse ||
        one.verdict == Verdict::faster) {
      add_outlier_differences(pairings[i], comparison);
    }
  }
  return comparison;
}

}  // namespace plugbench

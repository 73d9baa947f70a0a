// Matches the kernels of two sides, and finds the layers that became slower.
#include <algorithm>
#include <cmath>

#include "core/base/text/block_names.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/compare/pairing.hpp"

namespace plugbench {
namespace {

using Layers = std::vector<LayerResult>;
using KernelTimes = std::vector<std::vector<double>>;  // for each repeat, the time of each kernel

constexpr double layer_confidence = 0.95;
constexpr double least_share = 0.05;  // of the step's added time, for a layer to be named
constexpr double shortest_seconds = 1e-9;

// The kernels that both sides have under one layer and pass.
struct KernelGroup {
  LayerChange change;
  std::array<std::vector<size_t>, 2> kernels;  // of the baseline and of the candidate

  [[nodiscard]] bool on_both_sides() const { return !kernels[0].empty() && !kernels[1].empty(); }
  [[nodiscard]] bool changed() const {
    return !on_both_sides() || change.baseline_implementation != change.candidate_implementation;
  }
};

struct Matching {
  std::vector<KernelGroup> groups;
  std::array<std::vector<size_t>, 2> group_of;  // for each kernel of each side
};

Matching match_by_name(const std::array<const Layers*, 2>& sides) {
  Matching matching;
  std::map<std::pair<std::string, std::string>, size_t> indices;
  for (const size_t side : {1, 0}) {
    for (const LayerResult& layer : *sides.at(side)) {
      const auto [index, is_new] = indices.try_emplace({layer.name, layer.pass}, indices.size());
      if (is_new) {
        matching.groups.push_back({{.name = layer.name, .pass = layer.pass}});
      }
      KernelGroup& group = matching.groups[index->second];
      std::string& implementation =
          side == 0 ? group.change.baseline_implementation : group.change.candidate_implementation;
      implementation.append(implementation.empty() ? "" : "; ").append(layer.implementation);
      group.kernels.at(side).push_back(matching.group_of.at(side).size());
      matching.group_of.at(side).push_back(index->second);
    }
  }
  return matching;
}

// A kernel that only one side runs was fused, on the other, into a neighbour whose implementation
// changed with it. An activation joins the kernel before it, and its gradient the one after it.
KernelGroup* fused_into(Matching& matching, size_t side, size_t kernel) {
  const std::vector<size_t>& order = matching.group_of.at(side);
  const ptrdiff_t likely = matching.groups[order[kernel]].change.pass == "backward" ? 1 : -1;
  for (const ptrdiff_t step : {likely, -likely}) {
    for (auto at = static_cast<ptrdiff_t>(kernel); at >= 0 && at < std::ssize(order); at += step) {
      if (KernelGroup& neighbour = matching.groups[order[at]]; neighbour.on_both_sides()) {
        if (neighbour.changed()) {
          return &neighbour;
        }
        break;
      }
    }
  }
  return nullptr;
}

std::vector<KernelGroup> match_kernels(const Pairing& pairing) {
  const Layers& baseline = pairing.baselines.back().result->layers;
  const Layers& candidate = pairing.candidate.result->layers;
  if (baseline.empty() || candidate.empty()) {
    return {};
  }
  Matching matching = match_by_name({&baseline, &candidate});
  for (KernelGroup& group : matching.groups) {
    const size_t side = group.kernels[0].empty() ? 1 : 0;
    std::vector<size_t>& kernels = group.kernels.at(side);
    if (KernelGroup* fused =
            group.on_both_sides() ? nullptr : fused_into(matching, side, kernels.front())) {
      const LayerChange& own = group.change;
      fused->change.fused_with.push_back(own.name == fused->change.name ? own.pass : own.name);
      fused->kernels.at(side).insert(fused->kernels.at(side).end(), kernels.begin(), kernels.end());
      kernels.clear();
    }
  }
  std::erase_if(matching.groups, [](const KernelGroup& group) {
    return group.kernels[0].empty() && group.kernels[1].empty();
  });
  return std::move(matching.groups);
}

bool same_kernel(const LayerResult& one, const LayerResult& other) {
  return one.name == other.name && one.pass == other.pass &&
         one.implementation == other.implementation;
}

KernelTimes kernel_times(const std::vector<Side>& sides) {
  KernelTimes profiles;
  for (const Side& side : sides) {
    if (std::ranges::equal(side.result->layers, sides.back().result->layers, same_kernel)) {
      for (const Repeat& repeat : side.result->repeats) {
        if (!repeat.layer_seconds.empty()) {
          profiles.push_back(repeat.layer_seconds);
        }
      }
    }
  }
  return profiles;
}

// On logarithms, so that one interrupted kernel in a short profile weighs little.
Estimate log_seconds(const KernelTimes& profiles, const std::vector<size_t>& kernels) {
  std::vector<double> logs;
  for (const std::vector<double>& profile : profiles) {
    double seconds = 0;
    for (const size_t kernel : kernels) {
      seconds += profile.at(kernel);
    }
    logs.push_back(std::log(std::max(seconds, shortest_seconds)));
  }
  return estimate_mean(logs);
}

// Gives each group its times. Returns those that are shown to be slower, by `least_seconds` or
// more.
std::vector<LayerChange> find_causes(std::vector<KernelGroup>& groups, const KernelTimes& before,
                                     const KernelTimes& after, double least_seconds) {
  std::vector<LayerChange> causes;
  Metrics added_by_layer;
  for (KernelGroup& group : groups) {
    const std::array baseline{log_seconds(before, group.kernels[0])};
    const Estimate candidate = log_seconds(after, group.kernels[1]);
    LayerChange& change = group.change;
    change.baseline_seconds = group.kernels[0].empty() ? 0 : std::exp(baseline[0].mean);
    change.candidate_seconds = group.kernels[1].empty() ? 0 : std::exp(candidate.mean);
    added_by_layer[change.name] += change.added_seconds();
    if (difference(baseline, candidate) >
        half_width(baseline, candidate, layer_confidence).value_or(0)) {
      causes.push_back(change);
    }
  }
  // Work that only moved between the passes of a layer, as a fused update does, is no cause.
  std::erase_if(causes, [&](const LayerChange& change) {
    return least_seconds <= 0 ||
           std::min(change.added_seconds(), added_by_layer[change.name]) < least_seconds;
  });
  return causes;
}

// A kernel that is slower in each of many equal blocks, or of many layers that are numbered
// through, stands out only in their sum. Leaves out the layers of which some block is `named`
// already.
std::vector<KernelGroup> sum_blocks(const std::vector<KernelGroup>& groups,
                                    const std::vector<LayerChange>& named) {
  const auto in_block = [](const std::string& name) { return without_block_number(name) != name; };
  const auto shared_name = [&](const std::string& name) {
    return in_block(name) ? without_block_number(name) : without_layer_count(name);
  };
  const auto kind = [&](const LayerChange& change) {
    return std::array{shared_name(change.name), change.pass, change.baseline_implementation,
                      change.candidate_implementation};
  };
  std::map<std::array<std::string, 4>, std::vector<const KernelGroup*>> blocks;
  for (const KernelGroup& group : groups) {
    blocks[kind(group.change)].push_back(&group);
  }
  for (const LayerChange& change : named) {
    blocks.erase(kind(change));
  }
  std::vector<KernelGroup> sums;
  for (const auto& [shared, members] : blocks) {
    if (members.size() < 2) {
      continue;
    }
    KernelGroup& sum = sums.emplace_back(KernelGroup{members[0]->change});
    const bool blocks_named = in_block(sum.change.name);
    sum.change.name = blocks_named ? name_of_blocks(sum.change.name, std::ssize(members))
                                   : shared[0] + " (" + counted(std::ssize(members), "layer") + ")";
    std::ranges::transform(sum.change.fused_with, sum.change.fused_with.begin(),
                           [&](const std::string& name) {
                             return blocks_named ? without_block_number(name) : shared_name(name);
                           });
    for (const KernelGroup* member : members) {
      for (const size_t side : {0, 1}) {
        std::ranges::copy(member->kernels.at(side), std::back_inserter(sum.kernels.at(side)));
      }
    }
  }
  return sums;
}

double step_seconds(const std::vector<Side>& sides) {
  std::vector<double> logs;
  for (const Side& side : sides) {
    for (const Repeat& repeat : side.result->repeats) {
      const double steps = repeat.steps > 0
                               ? static_cast<double>(repeat.steps)
                               : static_cast<double>(repeat.samples) /
                                     static_cast<double>(side.result->config.samples_per_step());
      logs.push_back(std::log(repeat.seconds / steps));
    }
  }
  return std::exp(estimate_mean(logs).mean);
}

double added_by_stage(const CaseResult& result, const CaseComparison& stage) {
  const int64_t tokens =
      stage.id == "prefill" ? result.sample_tokens.value_or(0) : result.new_tokens.value_or(1) - 1;
  return static_cast<double>(tokens) * static_cast<double>(result.config.samples_per_step()) *
         (1 / stage.candidate.value_or(1) - 1 / stage.baseline.value_or(1));
}

}  // namespace

Slowdown explain_slowdown(const Pairing& pairing, const CaseComparison* stage) {
  const KernelTimes before = kernel_times(pairing.baselines);
  const KernelTimes after = kernel_times({pairing.candidate});
  Slowdown slowdown{step_seconds({pairing.candidate}) - step_seconds(pairing.baselines)};
  if (stage != nullptr) {
    slowdown = {.step_added_seconds = added_by_stage(*pairing.candidate.result, *stage),
                .stage = stage->id};
  }
  if (before.empty() || after.empty()) {
    return slowdown;
  }
  std::vector<KernelGroup> groups = match_kernels(pairing);
  std::erase_if(groups, [stage](const KernelGroup& group) {
    return stage != nullptr && group.change.pass != stage->id;
  });
  const double least = least_share * slowdown.step_added_seconds;
  slowdown.layers = find_causes(groups, before, after, least);
  double added_by_all = 0;
  for (const KernelGroup& group : groups) {
    added_by_all += group.change.added_seconds();
  }
  slowdown.layers_added_seconds = added_by_all;
  std::vector<KernelGroup> sums = sum_blocks(groups, slowdown.layers);
  std::ranges::move(find_causes(sums, before, after, least), std::back_inserter(slowdown.layers));
  std::ranges::stable_sort(slowdown.layers, std::greater(), &LayerChange::added_seconds);
  return slowdown;
}

std::vector<LayerChange> implementations_changed(const Pairing& pairing) {
  std::vector<LayerChange> changes;
  for (KernelGroup& group : match_kernels(pairing)) {
    if (group.changed()) {
      changes.push_back(std::move(group.change));
    }
  }
  return changes;
}

}  // namespace plugbench

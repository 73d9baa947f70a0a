#include "core/compare/blame.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/stats/welch.hpp"

namespace plugbench {
namespace {

using Layers = std::vector<StoredLayer>;
using Profiles = std::vector<std::vector<double>>;  // for each repeat, the time of each kernel

constexpr double confidence = 0.95;
constexpr double least_share = 0.05;  // of what the step gained
constexpr double shortest_seconds = 1e-9;

struct Group {
  LayerChange change;
  std::array<std::vector<size_t>, 2> kernels;  // of the baseline and of the candidate

  [[nodiscard]] bool is_shared() const { return !kernels[0].empty() && !kernels[1].empty(); }
  [[nodiscard]] bool changed() const {
    return !is_shared() || change.baseline_implementation != change.candidate_implementation;
  }
};

struct Matching {
  std::vector<Group> groups;
  std::array<std::vector<size_t>, 2> group_of;  // for each kernel
};

Matching match_by_name(const std::array<const Layers*, 2>& sides) {
  Matching matching;
  std::map<std::pair<std::string, std::string>, size_t> places;
  for (const size_t side : {1, 0}) {
    for (const StoredLayer& layer : *sides.at(side)) {
      const auto [place, is_new] = places.try_emplace({layer.name, layer.pass}, places.size());
      if (is_new) {
        matching.groups.push_back({{.name = layer.name, .pass = layer.pass}});
      }
      Group& group = matching.groups[place->second];
      std::string& implementation =
          side == 0 ? group.change.baseline_implementation : group.change.candidate_implementation;
      implementation.append(implementation.empty() ? "" : "; ").append(layer.implementation);
      group.kernels.at(side).push_back(matching.group_of.at(side).size());
      matching.group_of.at(side).push_back(place->second);
    }
  }
  return matching;
}

// A kernel that only one side runs was fused, on the other, into a neighbour whose implementation
// changed with it. An activation joins the kernel before it, and its gradient the one after it.
Group* fused_into(Matching& matching, size_t side, size_t kernel) {
  const std::vector<size_t>& order = matching.group_of.at(side);
  const ptrdiff_t likely = matching.groups[order[kernel]].change.pass == "backward" ? 1 : -1;
  for (const ptrdiff_t step : {likely, -likely}) {
    for (auto at = static_cast<ptrdiff_t>(kernel); at >= 0 && at < std::ssize(order); at += step) {
      if (Group& neighbour = matching.groups[order[at]]; neighbour.is_shared()) {
        if (neighbour.changed()) {
          return &neighbour;
        }
        break;
      }
    }
  }
  return nullptr;
}

std::vector<Group> match_kernels(const Pairing& pairing) {
  const Layers& baseline = pairing.baselines.back().stored->layers;
  const Layers& candidate = pairing.candidate.stored->layers;
  if (baseline.empty() || candidate.empty()) {
    return {};
  }
  Matching matching = match_by_name({&baseline, &candidate});
  for (Group& group : matching.groups) {
    const size_t side = group.kernels[0].empty() ? 1 : 0;
    std::vector<size_t>& kernels = group.kernels.at(side);
    if (Group* host = group.is_shared() ? nullptr : fused_into(matching, side, kernels.front())) {
      const LayerChange& lone = group.change;
      host->change.fused_with.push_back(lone.name == host->change.name ? lone.pass : lone.name);
      host->kernels.at(side).insert(host->kernels.at(side).end(), kernels.begin(), kernels.end());
      kernels.clear();
    }
  }
  std::erase_if(matching.groups, [](const Group& group) {
    return group.kernels[0].empty() && group.kernels[1].empty();
  });
  return std::move(matching.groups);
}

bool same_kernel(const StoredLayer& one, const StoredLayer& other) {
  return one.name == other.name && one.pass == other.pass &&
         one.implementation == other.implementation;
}

Profiles profiles_of(const std::vector<Side>& sides) {
  Profiles profiles;
  for (const Side& side : sides) {
    if (std::ranges::equal(side.stored->layers, sides.back().stored->layers, same_kernel)) {
      for (const StoredRepeat& repeat : side.stored->repeats) {
        if (!repeat.layer_seconds.empty()) {
          profiles.push_back(repeat.layer_seconds);
        }
      }
    }
  }
  return profiles;
}

// On logarithms, so that one interrupted kernel in a short profile weighs little.
Estimate log_seconds(const Profiles& profiles, const std::vector<size_t>& kernels) {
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

double step_seconds(const std::vector<Side>& sides) {
  std::vector<double> logs;
  for (const Side& side : sides) {
    for (const StoredRepeat& repeat : side.stored->repeats) {
      const double steps =
          repeat.steps > 0
              ? static_cast<double>(repeat.steps)
              : static_cast<double>(repeat.samples) /
                    static_cast<double>(side.stored->batch_size * side.stored->replicas);
      logs.push_back(std::log(repeat.seconds / steps));
    }
  }
  return std::exp(estimate_mean(logs).mean);
}

}  // namespace

Blame blame_layers(const Pairing& pairing) {
  const Profiles before = profiles_of(pairing.baselines);
  const Profiles after = profiles_of({pairing.candidate});
  Blame blame{
      .profiled = !before.empty() && !after.empty(),
      .step_added_seconds = step_seconds({pairing.candidate}) - step_seconds(pairing.baselines)};
  if (!blame.profiled) {
    return blame;
  }
  std::map<std::string, double> added_by_layer;
  for (Group& group : match_kernels(pairing)) {
    const std::array baseline{log_seconds(before, group.kernels[0])};
    const Estimate candidate = log_seconds(after, group.kernels[1]);
    LayerChange& change = group.change;
    change.baseline_seconds = group.kernels[0].empty() ? 0 : std::exp(baseline[0].mean);
    change.candidate_seconds = group.kernels[1].empty() ? 0 : std::exp(candidate.mean);
    blame.layers_added_seconds += change.added_seconds();
    added_by_layer[change.name] += change.added_seconds();
    if (difference(baseline, candidate) > half_width(baseline, candidate, confidence).value_or(0)) {
      blame.layers.push_back(std::move(change));
    }
  }
  // Work that only moved between the passes of a layer, as a fused update does, is no cause.
  const double least = least_share * blame.step_added_seconds;
  std::erase_if(blame.layers, [&](const LayerChange& change) {
    return least <= 0 || std::min(change.added_seconds(), added_by_layer[change.name]) < least;
  });
  std::ranges::stable_sort(blame.layers, std::greater(), &LayerChange::added_seconds);
  return blame;
}

std::vector<LayerChange> implementations_changed(const Pairing& pairing) {
  std::vector<LayerChange> changes;
  for (Group& group : match_kernels(pairing)) {
    if (group.changed()) {
      changes.push_back(std::move(group.change));
    }
  }
  return changes;
}

}  // namespace plugbench

#include "core/report/profile.hpp"

#include <algorithm>
#include <cmath>

namespace plugbench {
namespace {

constexpr double notable_gap = 0.05;

}  // namespace

LayerProfile profile_layer(const pb::KernelInfo& kernel, double seconds,
                           const std::optional<Roof>& roof) {
  LayerProfile layer{kernel, seconds};
  if (!roof || seconds <= 0 || (kernel.flops <= 0 && kernel.bytes <= 0)) {
    return layer;
  }
  const double compute_seconds = executed_flops(kernel) / roof->flops_per_second;
  const double memory_seconds = kernel.bytes / roof->bytes_per_second;
  // The roof is measured too, so a kernel that streams at full speed may pass it by a little.
  constexpr double beyond_doubt = 1.1;
  if (memory_seconds > std::max(compute_seconds, beyond_doubt * seconds)) {
    layer.bound = "cache";
    return layer;
  }
  layer.bound = compute_seconds >= memory_seconds ? "compute" : "memory";
  layer.share_of_roof = std::max(compute_seconds, memory_seconds) / seconds;
  return layer;
}

std::optional<Profile> profile_of(const CaseResult& result) {
  if (result.status != Status::ok || !result.plan) {
    return std::nullopt;
  }
  const Repeat& repeat = result.repeats.back().measured;
  const std::vector<pb::KernelInfo>& kernels = result.plan->kernels;
  if (!repeat.unprofiled_step_seconds || repeat.layer_seconds.size() != kernels.size()) {
    return std::nullopt;
  }
  Profile profile{result.config.id, repeat.roof};
  profile.step_seconds = *repeat.unprofiled_step_seconds;
  for (size_t i = 0; i < kernels.size(); ++i) {
    profile.layers.push_back(profile_layer(kernels[i], repeat.layer_seconds[i], repeat.roof));
    profile.layers_seconds += repeat.layer_seconds[i];
  }
  if (const auto reason = repeat.unmeasured.find("roof"); reason != repeat.unmeasured.end()) {
    profile.notes.push_back("no roofline: " + reason->second);
  }
  if (std::abs(profile.layers_seconds / profile.step_seconds - 1) > notable_gap) {
    profile.notes.emplace_back(
        "the layers are more than 5% off the unprofiled step: the machine was busy, or the kernels "
        "are so short that timing them one by one shows");
  }
  return profile;
}

}  // namespace plugbench

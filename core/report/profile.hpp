// A case's kernels, each set against the device's roofline.
#pragma once

#include "core/report/results.hpp"

namespace plugbench {

// What a fast algorithm really computes, which may be less than the direct count.
inline double executed_flops(const pb::KernelInfo& kernel) {
  return kernel.executed_flops > 0 ? kernel.executed_flops : kernel.flops;
}

struct LayerProfile {
  pb::KernelInfo kernel;
  double seconds = 0;
  // "compute" or "memory", whichever allows the less; "cache" for a kernel that outran the memory.
  // Empty with no roof, or with no work to count.
  std::string bound;
  // The least time that the roof allows, over `seconds`. No roof is measured for the caches.
  std::optional<double> share_of_roof;
};

LayerProfile profile_layer(const pb::KernelInfo& kernel, double seconds,
                           const std::optional<Roof>& roof);

struct Profile {
  std::string id;
  std::optional<Roof> roof;
  std::vector<LayerProfile> layers;
  double layers_seconds = 0;  // their sum
  double step_seconds = 0;    // of the plain steps that took turns with the profiled ones
  std::vector<std::string> notes;
};

// None unless the case ended ok, with a long profile.
std::optional<Profile> profile_of(const CaseResult& result);

}  // namespace plugbench

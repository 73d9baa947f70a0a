// `plugbench profile`: the time of each layer and pass, against the device's roofline.
#pragma once

#include <memory>

#include "core/host/supervisor/supervisor.hpp"

namespace plugbench {

// Starts from pending_results. Writes results.json and profile.json to `out` (by default a new
// folder), and prints the profiles once it has destroyed `progress`. Returns whether every case was
// profiled.
bool profile_cases(Results& results, const RunContext& context,
                   const std::optional<std::filesystem::path>& out,
                   std::unique_ptr<Observer> progress);

// These structs mirror profile.json; docs/guide/profiling.md says what each key holds.
struct LayerProfile {
  std::string name;
  std::string pass;
  double seconds = 0;
  double flops = 0;
  double executed_flops = 0;  // fewer than `flops` for a fast algorithm
  double bytes = 0;
  std::string implementation;
  // "compute" or "memory", whichever limits it more; "cache" for a kernel that outran the memory.
  // None with no roof, or with no work to count.
  std::optional<std::string> bound;
  // The least time that the roof allows, over `seconds`. No roof is measured for the caches.
  std::optional<double> share_of_roof;
};

// "prefill" or "decode".
struct StageProfile {
  std::string name;
  double seconds = 0;         // its part of `step_seconds`
  double layers_seconds = 0;  // the sum over its layers
};

// Decoding against the memory's roofs. It is one replica's, as they are.
struct DecodeProfile {
  double bytes_per_token = 0;  // a batch shares what it reads
  double bytes_per_second = 0;
  std::optional<double> share_of_bandwidth;
  std::optional<double> share_of_read_bandwidth;
};

struct Profile {
  std::string id;
  double step_seconds = 0;    // of the plain steps that took turns with the profiled ones
  double layers_seconds = 0;  // the sum over `layers`
  std::optional<double> peak_flops;
  std::optional<double> peak_bytes_per_second;
  std::vector<std::string> notes;
  std::vector<LayerProfile> layers;
  // The rest is for generation.
  std::optional<double> peak_read_bytes_per_second;
  std::vector<StageProfile> stages;
  std::optional<DecodeProfile> decode;
};

// None unless the case ended ok, with a long profile.
std::optional<Profile> profile_of(const CaseResult& result);

LayerProfile profile_layer(const LayerResult& kernel, double seconds,
                           const std::optional<Roof>& roof);

// For a terminal. A note that several cases share comes once, at the end.
std::string profiles_text(const std::vector<Profile>& profiles);

}  // namespace plugbench

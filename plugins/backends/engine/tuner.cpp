#include "plugins/backends/engine/tuner.hpp"

#include <algorithm>
#include <optional>

#include "plugins/backends/engine/scratch.hpp"

namespace engine {
namespace {

// Below this, the differences between candidates are noise.
constexpr double least_flops = 1e7;
// A later candidate must win by this much, so that a near tie goes the same way in every run.
constexpr double margin = 0.97;

// Calls take(name, kernel) for each candidate that builds, until it returns false.
template <class Take>
void build_each(const Candidates& candidates, const Take& take) {
  std::string refusal = "the back end has no kernel for it";
  bool built = false;
  for (const Candidate& candidate : candidates) {
    std::optional<Kernel> kernel;
    try {
      kernel = candidate.build();
    } catch (const pb::Error& error) {
      if (error.status() != PB_UNSUPPORTED) {
        throw;
      }
      refusal = error.what();
      continue;
    }
    built = true;
    if (!take(candidate.name, std::move(*kernel))) {
      break;
    }
  }
  if (!built) {
    throw pb::Unsupported(refusal);
  }
}

}  // namespace

Kernel choose(Device& device, const Step& step, const Candidates& candidates,
              const std::string& key, Choices& choices) {
  if (const auto made = choices.made.find(key); made != choices.made.end()) {
    const auto found = std::ranges::find(candidates, made->second, &Candidate::name);
    if (found == candidates.end()) {
      throw pb::Error("tuning chose '" + made->second + "', which is not on offer now");
    }
    return found->build();
  }
  Kernel chosen;
  if (choices.tuning && candidates.size() > 1 && step.flops >= least_flops) {
    Scratch scratch(device, step.operands);
    double best = Scratch::never;
    build_each(candidates, [&](const std::string& name, Kernel kernel) {
      if (const double seconds = scratch.seconds_of(kernel, best);
          !chosen.run || seconds < margin * best) {
        best = seconds;
        chosen = std::move(kernel);
        choices.made[key] = name;
      }
      return true;
    });
    return chosen;
  }
  const auto every = choices.made.find("*");
  int to_pass = every != choices.made.end() ? std::stoi(every->second) : 0;
  build_each(candidates, [&](const std::string& /*name*/, Kernel kernel) {
    chosen = std::move(kernel);
    return to_pass-- > 0;
  });
  return chosen;
}

}  // namespace engine

#include "plugins/backends/runtime/tuner.hpp"

#include <algorithm>
#include <cmath>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/runtime/attempts.hpp"
#include "plugins/backends/runtime/scratch.hpp"

namespace engine {
namespace {

// Below this, a CPU's differences between candidates are noise. A GPU's are not: a small layer is
// where a library's first choice is most often a kernel with tiles far too large for it.
constexpr double least_cpu_flops = 1e7;
// A later candidate must win by this much, so that a near tie goes the same way in every run.
constexpr double margin = 0.97;

Kernel with_failures(Kernel kernel, const std::string& failed) {
  if (!failed.empty()) {
    kernel.warning += (kernel.warning.empty() ? "" : "; ") + ("left out for failing: " + failed);
  }
  return kernel;
}

Kernel as_tuned(const Candidates& candidates, const std::string& key, const Choices& choices) {
  const std::string& name = choices.made.at(key);
  const auto found = std::ranges::find(candidates, name, &Candidate::name);
  if (found == candidates.end()) {
    throw pb::Error("tuning chose '" + name + "', which is not on offer now");
  }
  const auto failed = choices.made.find("failed " + key);
  return with_failures(found->build(), failed != choices.made.end() ? failed->second : "");
}

// A CPU's candidates rank alike at any batch that is long enough to keep all threads busy, to
// outlast the timer's noise, and to dwarf the work on the weights. So they are timed at that one. A
// GPU's library picks its kernels by the whole shape, and its runs are short.
Call trial_of(const Call& call, const PbContext& context) {
  constexpr double flops_for_each_thread = 2e9;
  constexpr double flops_in_a_byte = 40;  // about as long as it takes to move
  constexpr double flops_for_each_weight_byte = 1000;
  if (context.device.type != PB_DEVICE_CPU || call.op->batch_axes == nullptr) {
    return call;
  }
  const auto [axes, least] = call.op->batch_axes(call);
  Call trial = call;
  std::vector<std::pair<Tensor*, int>> batched;
  double work = 2 * call.op->macs(call);
  double weight_bytes = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    Tensor& operand =
        i < call.inputs.size() ? trial.inputs[i] : trial.results[i - call.inputs.size()];
    if (operand && axes[i] >= 0) {
      batched.emplace_back(&operand, axes[i]);
      work += flops_in_a_byte * static_cast<double>(operand.bytes());
    } else {
      weight_bytes += static_cast<double>(operand.bytes());
    }
  }
  const auto batch = static_cast<double>(batched[0].first->shape[batched[0].second]);
  const double enough = std::max(flops_for_each_thread * context.thread_count,
                                 flops_for_each_weight_byte * weight_bytes);
  const double length = std::max(
      {std::ceil(batch * enough / work), static_cast<double>(least), 2.0 * context.thread_count});
  for (const auto& [operand, axis] : batched) {
    // The batch is the outermost axis in memory, or the operand has strides of its own.
    operand->shape[axis] = static_cast<int64_t>(std::min(batch, length));
  }
  return trial;
}

// A single integer, such as the number of cached keys, may decide how much work there is. It gets
// the largest value that the op allows.
void set_counts(const Call& call, Scratch& scratch) {
  std::vector<Range> ranges(call.inputs.size());
  if (call.op->ranges != nullptr) {
    call.op->ranges(call, ranges);
  }
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (const Tensor& input = call.inputs[i]; input.type == pb::int64 && input.count() == 1) {
      scratch.set(input, std::llround(ranges[i].most) - 1);
    }
  }
}

// Adds its choice among `offered` to `choices`.
void time_candidates(Device& device, const Call& call, const Settings& settings,
                     const Candidates& offered, const std::string& key, Choices& choices) {
  const Call trial = trial_of(call, device.context());
  Scratch scratch(device, trial.operands());
  set_counts(trial, scratch);
  Attempts attempts(device);
  double best = Scratch::never;
  for (const Candidate& candidate : device.candidates(trial, settings)) {
    if (std::ranges::find(offered, candidate.name, &Candidate::name) == offered.end()) {
      continue;
    }
    attempts.attempt(candidate.name, [&] {
      if (const double seconds = scratch.seconds_of(candidate.build(), best);
          !choices.made.contains(key) || seconds < margin * best) {
        best = seconds;
        choices.made[key] = candidate.name;
      }
    });
  }
  if (!choices.made.contains(key)) {
    throw attempts.error();
  }
  if (!attempts.declined().empty()) {
    choices.made["declined " + key] = attempts.declined();
  }
  if (!attempts.failed().empty()) {
    choices.made["failed " + key] = attempts.failed();
  }
}

// The first that builds from `start` on, or else the last before it.
Kernel nearest_that_builds(Device& device, Candidates candidates, size_t start) {
  const auto before = static_cast<ptrdiff_t>(std::min(start, candidates.size()));
  std::reverse(std::rotate(candidates.begin(), candidates.begin() + before, candidates.end()),
               candidates.end());
  Attempts attempts(device);
  Kernel kernel;
  for (const Candidate& candidate : candidates) {
    if (attempts.attempt(candidate.name, [&] { kernel = candidate.build(); })) {
      return with_failures(std::move(kernel), attempts.failed());
    }
  }
  throw attempts.error();
}

}  // namespace

Kernel choose(Device& device, const Call& call, const Settings& settings, Choices& choices) {
  if (!device.has_kernel(call, settings)) {
    throw pb::Unsupported("this device has no kernel for " + call.signature());
  }
  const Candidates candidates = device.candidates(call, settings);
  const std::string key =
      (settings.phase == PB_PHASE_TRAIN ? "train " : "infer ") + call.signature();
  const bool worth_timing =
      device.context().device.type != PB_DEVICE_CPU ||
      (call.op->macs != nullptr && 2 * call.op->macs(call) >= least_cpu_flops);
  if (choices.tuning && candidates.size() > 1 && worth_timing && !choices.made.contains(key)) {
    time_candidates(device, call, settings, candidates, key, choices);
  }
  if (choices.made.contains(key)) {
    return as_tuned(candidates, key, choices);
  }
  const auto every = choices.made.find("*");
  return nearest_that_builds(device, candidates,
                             every != choices.made.end() ? std::stoul(every->second) : 0);
}

}  // namespace engine

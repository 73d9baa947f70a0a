#include "core/tools/health/soak_checks.hpp"

#include <algorithm>
#include <format>

#include "core/tools/views/columns.hpp"

namespace plugbench::health {

// Wide layers keep the arithmetic units busy, and so draw the most power. A GPU's takes about 4 GB.
std::string usual_soak(const DeviceFacts& device, int32_t threads,
                       const std::vector<Check>& checks) {
  if (device.cores) {
    return std::format(
        "name: soak\n"
        "model: {{type: gpt2, layers: 2, width: 512, heads: 8, vocabulary: 2048, sequence_length: "
        "128}}\n"
        "batch_size: {}\n",
        std::max(4, threads));
  }
  const bool has_bf16 = std::ranges::any_of(checks, [&](const Check& check) {
    return check.device == device.device && check.variant == "bf16";
  });
  return std::format(
      "name: soak\n"
      "model: {{type: gpt2, layers: 3, width: 1536, heads: 12, vocabulary: 4096, sequence_length: "
      "256}}\n"
      "batch_size: 32\nprecision: {}\n",
      has_bf16 ? "bf16" : "fp16");
}

std::vector<Check> soak_checks(const CaseResult& result, bool is_usual, DeviceFacts& device) {
  Check soak{.name = "soak",
             .variant = std::format("{} {} in {}", result.config.model.type,
                                    text_at(result.settings, "phase"),
                                    text_at(result.settings, "precision")),
             .device = device.device,
             .unit = "samples/s"};
  // Another size of the same model is other work.
  if (!is_usual && result.parameters) {
    soak.variant +=
        std::format(", {} parameters, batch {}", *result.parameters, result.config.batch_size);
  }
  if (!result.samples_per_second || result.repeats.empty()) {
    const bool cannot_run = result.status == Status::unsupported || result.status == Status::oom ||
                            result.status == Status::pending;
    soak.verdict = result.status == Status::wrong || (is_usual && !cannot_run)
                       ? Verdict::faulty
                       : Verdict::inconclusive;
    soak.reason = name_of(result.status) + ": " + result.error;
    return {soak};
  }
  const Repeat& repeat = result.repeats.front();
  device.timeline = repeat.timeline;
  soak.value = result.samples_per_second->mean;
  if (repeat.disturbance.other_device_processes > 0) {
    soak.verdict = Verdict::inconclusive;
    soak.reason = soak.disturbance = "other processes were using the device";
  }
  Check slowdown = soak;
  slowdown.name = slowdown_key;
  slowdown.variant = "";
  slowdown.unit = "share";
  slowdown.value = number_at(result.metrics, slowdown_key);
  if (!slowdown.value) {
    slowdown.verdict = Verdict::inconclusive;
    slowdown.reason = "the soak had too few steps; raise --seconds";
  }
  if (result.verified != true && soak.verdict == Verdict::healthy) {
    soak.verdict = Verdict::inconclusive;
    soak.reason = "its steps agree with each other, but were not verified";
    for (const std::string& part : result.verification.unchecked) {
      soak.reason += "; " + part;
    }
  }
  return {soak, slowdown};
}

}  // namespace plugbench::health

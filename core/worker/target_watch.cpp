#include "core/worker/target_watch.hpp"

#include <cmath>
#include <format>

namespace plugbench {
namespace {

double metric_named(const std::string& name, const Metrics& metrics) {
  // The training loss stands in where the evaluator reports none.
  const auto found = metrics.find(name == "loss" && !metrics.contains(name) ? "mean_loss" : name);
  if (found != metrics.end()) {
    return found->second;
  }
  std::string known = "loss";
  for (const auto& [other, value] : metrics) {
    known += other == "loss" || other == "mean_loss" ? "" : ", " + other;
  }
  throw pb::Error("measure.until: no metric is named '" + name + "'; choose from " + known);
}

}  // namespace

void TargetWatch::add(const Evaluation& evaluation, double seconds, int64_t samples) {
  const double found = metric_named(target_.metric, evaluation.metrics);
  const double best = best_.value_or(found);
  best_ = target_.at_least ? std::fmax(best, found) : std::fmin(best, found);
  if (target_.met_by(found)) {
    arrival_ = {{"seconds_to_target", seconds},
                {"samples_to_target", static_cast<double>(samples)}};
  }
}

void TargetWatch::add_to(Repeat& repeat) const {
  repeat.metrics.insert(arrival_.begin(), arrival_.end());
  if (!reached()) {
    repeat.unmeasured["samples_to_target"] = repeat.unmeasured["seconds_to_target"] = std::format(
        "the best {} by step {} was {:.6g}, and the target is at {} {}", target_.metric,
        repeat.steps, best_.value_or(NAN), target_.at_least ? "least" : "most", target_.value);
  }
}

}  // namespace plugbench

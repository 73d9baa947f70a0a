#include "core/experiment/combinations.hpp"

#include <array>
#include <set>
#include <utility>

#include "core/experiment/names.hpp"

namespace plugbench {
namespace {

using Values = pb::Options::Map;
using Origins = std::map<std::string, Origin>;

void check_schedule(Values& values, const Origins& origins) {
  const std::string prefix = "optimizer.schedule.";
  const std::string type_key = prefix + "type";
  const bool typed = values.contains(type_key);
  const std::string type = typed ? std::get<std::string>(values.at(type_key)) : "constant";
  constexpr std::array<std::pair<const char*, const char*>, 4> owners{{{"step_size", "step"},
                                                                       {"gamma", "step"},
                                                                       {"total_steps", "cosine"},
                                                                       {"final_factor", "cosine"}}};
  for (const auto& [option, owner] : owners) {
    const std::string key = prefix + option;
    if (type == owner || !values.contains(key)) {
      continue;
    }
    if (!typed || origins.at(key).rank >= origins.at(type_key).rank) {
      refuse(origins.at(key).place, in_quotes(key) + " is for a schedule of the type " +
                                        in_quotes(owner) + ", and this one is " + in_quotes(type));
    }
    values.erase(key);
  }
  if (type == "step" && !values.contains(prefix + "step_size")) {
    refuse(origins.at(type_key).place,
           "a schedule of the type 'step' needs 'optimizer.schedule.step_size', the number of "
           "updates after which the learning rate drops");
  }
  const auto total = values.find(prefix + "total_steps");
  const auto warm_up = values.find(prefix + "warmup_steps");
  if (total != values.end() && warm_up != values.end() &&
      std::get<int64_t>(total->second) <= std::get<int64_t>(warm_up->second)) {
    refuse(origins.at(total->first).place, in_quotes(total->first) + " includes " +
                                               in_quotes(warm_up->first) + ", so make it larger");
  }
}

void check_target(const Values& values, const Origins& origins) {
  const std::string metric = "measure.until.metric";
  const std::string bound =
      values.contains("measure.until.at_most") ? "measure.until.at_most" : "measure.until.at_least";
  if (!values.contains(metric) && !values.contains(bound)) {
    return;
  }
  const Place& place = origins.at(values.contains(metric) ? metric : bound).place;
  if (!values.contains(metric) || !values.contains(bound)) {
    refuse(place,
           "'measure.until' needs 'metric' and one of 'at_least' and 'at_most', as in "
           "{metric: accuracy, at_least: 0.97}");
  }
  if (std::get<std::string>(values.at("phase")) != "train") {
    refuse(place, "'measure.until' needs 'phase: train', since inference learns nothing");
  }
  if (!std::get<bool>(values.at("measure.evaluate")) &&
      std::get<std::string>(values.at(metric)) != "loss") {
    refuse(place, "'measure.until' needs 'measure.evaluate: true', for any metric but 'loss'");
  }
}

void check_devices(const Values& values, const Origins& origins) {
  const bool picks = values.contains("devices");
  if (picks) {
    const auto& devices = std::get<std::vector<int64_t>>(values.at("devices"));
    if (devices.empty() || std::set(devices.begin(), devices.end()).size() != devices.size()) {
      refuse(origins.at("devices").place,
             "'devices' must name a different GPU for each replica, as in [0, 2]");
    }
  }
  const auto& device = std::get<std::string>(values.at("device"));
  if ((picks || std::get<int64_t>(values.at("replicas")) > 1) &&
      (device == all_gpus || device_named(device).index)) {
    refuse(origins.at(picks ? "devices" : "replicas").place,
           in_quotes("device: " + device) + " gives a case one GPU, so it cannot go with " +
               (picks ? "'devices'" : "'replicas' above 1") +
               "; write 'device: cuda', and pick the GPUs as in 'devices: [0, 2]'");
  }
}

}  // namespace

void check_combinations(Values& values, const Origins& origins) {
  check_schedule(values, origins);
  check_target(values, origins);
  check_devices(values, origins);
}

}  // namespace plugbench

#include "core/experiment/typed_case.hpp"

#include "core/experiment/host_keys.hpp"
#include "core/experiment/names.hpp"
#include "core/experiment/pins.hpp"

namespace plugbench {
namespace {

template <class T>
std::optional<T> if_set(const pb::Options::Map& values, std::string_view key) {
  const auto found = values.find(key);
  return found == values.end() ? std::nullopt : std::optional<T>(std::get<T>(found->second));
}

ComponentChoice component(const pb::Options::Map& values, const std::string& kind) {
  const std::string prefix = kind + ".";
  const std::string type_key = prefix + "type";
  ComponentChoice choice{.type = std::get<std::string>(values.at(type_key))};
  for (const auto& [key, value] : values) {
    if (key.starts_with(prefix) && key != type_key && !is_pin_key(key) &&
        find_option(host_keys(), key) == nullptr) {
      choice.options.set(key.substr(prefix.size()), value);
    }
  }
  return choice;
}

std::map<std::string, std::string> pins(const pb::Options::Map& values) {
  std::map<std::string, std::string> found;
  for (const auto& [key, value] : values) {
    if (is_pin_key(key)) {
      found[split_key(key).first] = std::get<std::string>(value);
    }
  }
  return found;
}

Schedule schedule(const pb::Options::Map& values) {
  const auto take = [&]<class T>(const std::string& option, T& member) {
    member = if_set<T>(values, "optimizer.schedule." + option).value_or(member);
  };
  Schedule read;
  std::string type = name_of(decay_names, read.type);
  take("type", type);
  read.type = value_named(decay_names, type);
  take("warmup_steps", read.warmup_steps);
  take("step_size", read.step_size);
  take("gamma", read.gamma);
  take("final_factor", read.final_factor);
  read.total_steps = if_set<int64_t>(values, "optimizer.schedule.total_steps");
  return read;
}

std::optional<Target> target(const pb::Options::Map& values) {
  const auto metric = if_set<std::string>(values, "measure.until.metric");
  if (!metric) {
    return std::nullopt;
  }
  const bool at_least = values.contains("measure.until.at_least");
  const char* bound = at_least ? "measure.until.at_least" : "measure.until.at_most";
  return Target{*metric, at_least, std::get<double>(values.at(bound))};
}

}  // namespace

Case typed_case(const pb::Options::Map& values) {
  const auto flag = [&](const char* key) { return std::get<bool>(values.at(key)); };
  const auto integer = [&](const char* key) { return std::get<int64_t>(values.at(key)); };
  const auto real = [&](const char* key) { return std::get<double>(values.at(key)); };
  const auto text = [&](const char* key) { return std::get<std::string>(values.at(key)); };
  return {
      .model = component(values, "model"),
      .dataset = component(values, "dataset"),
      .optimizer = component(values, "optimizer"),
      .clip_norm = if_set<double>(values, "optimizer.clip_norm"),
      .schedule = schedule(values),
      .batch_size = integer("batch_size"),
      .threads = static_cast<int32_t>(integer("threads")),
      .device = device_named(text("device")),
      .precision = value_named(precision_names, text("precision")),
      .phase = value_named(phase_names, text("phase")),
      .layout = value_named(layout_names, text("layout")),
      .replicas = static_cast<int32_t>(integer("replicas")),
      .devices = if_set<std::vector<int64_t>>(values, "devices").value_or(std::vector<int64_t>()),
      .seed = static_cast<uint64_t>(integer("seed")),
      .fusion = flag("fusion"),
      .cuda_graph = flag("cuda_graph"),
      .fast_algorithms = value_named(algorithm_names, text("algorithms")),
      .verify = flag("verify"),
      .trace = flag("trace"),
      .pipeline = {.mode = value_named(load_mode_names, text("pipeline.mode")),
                   .workers = integer("pipeline.workers"),
                   .depth = integer("pipeline.depth"),
                   .shuffle = flag("pipeline.shuffle")},
      .measure = {.repeats = integer("measure.repeats"),
                  .warmup_steps = if_set<int64_t>(values, "measure.warmup_steps"),
                  .seconds = if_set<double>(values, "measure.seconds"),
                  .steps = if_set<int64_t>(values, "measure.steps"),
                  .epochs = if_set<int64_t>(values, "measure.epochs"),
                  .until = target(values),
                  .evaluate = flag("measure.evaluate"),
                  .eval_every = if_set<int64_t>(values, "measure.eval_every"),
                  .log_every = if_set<int64_t>(values, "measure.log_every"),
                  .cooldown_seconds = real("measure.cooldown_seconds"),
                  .timeout_seconds = real("measure.timeout_seconds")},
      .weights = {.load = if_set<std::string>(values, "weights.load"),
                  .save = if_set<std::string>(values, "weights.save")},
      .pins = pins(values),
  };
}

}  // namespace plugbench

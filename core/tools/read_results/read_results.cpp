// The structs of results.hpp are unpacked as they are. This file holds only the places where the
// format differs from them, and the limits on values that their types do not express.
#include "core/tools/read_results/read_results.hpp"

#include <algorithm>
#include <format>

#include "core/base/formats/json_tree.hpp"
#include "core/base/text/refusal.hpp"
#include "core/host/results/results_file.hpp"

namespace plugbench {
namespace {

void flatten(ParsedJson& json) {
  json = flattened(json);
}

// Checks a case, and brings it into the shape of its struct. See for_each_match for the patterns.
void prepare_case(ParsedJson& json) {
  for_each_match(json, "id!|status!", [](const ParsedJson&) {});
  for_each_match(json, "layers.[].name!|pass!", [](const ParsedJson&) {});
  for (const char* pattern :
       {"parameters|forward_macs|achieved_flops", "step_seconds|setup_seconds|load_seconds.*",
        "roof.flops_per_second|bytes_per_second|read_bytes_per_second",
        "metrics.seconds_to_target|samples_to_target",
        "layers.[].flops|executed_flops|bytes|seconds",
        "repeats.[].steps|samples!|seconds!|warmup_steps",
        "repeats.[].setup_seconds|load_seconds.*",
        "repeats.[].metrics.seconds_to_target|samples_to_target",
        "repeats.[].step_seconds|layer_seconds.[]",
        "repeats.[].timeline.[].seconds!|samples_per_second!",
        "repeats.[].evaluations.[].step!|epoch|seconds!"}) {
    for_each_match(json, pattern, require_amount);
  }
  for (const char* pattern : {"samples_per_second.ci95", "metrics_ci95.*"}) {
    for_each_match(json, pattern, [](const ParsedJson& ends) {
      require_json(ends.is_array() && ends.size() == 2 && ends[0].is_number() && ends[0] <= ends[1],
                   "a lower and an upper end");
    });
  }
  for_each_match(json, "sample_tokens|new_tokens", require_positive);
  if (json["status"] == "ok") {
    for_each_match(json, "samples_per_second!.mean!", require_positive);
    for_each_match(json, "repeats.[].steps|samples|seconds", require_positive);
    for_each_match(json, "verified", [](const ParsedJson& verified) {
      require_json(verified != false, "possible for a case that is ok");
    });
  }
  // Views copy artifacts into files that get passed on, so a path must not lead anywhere else.
  for_each_match(json, "artifacts.*", [](const ParsedJson& text) {
    std::filesystem::path path;
    unpack(text, path);
    require_json(path.is_relative() && std::ranges::find(path, "..") == path.end() &&
                     path.native().find('\0') == std::string::npos,
                 "a path inside the run's folder");
  });
  for_each_match(json, "repeats.[].layer_seconds", [&](const ParsedJson& times) {
    require_json(times.empty() || times.size() == json["layers"].size(),
                 "a list with one time for each layer");
  });
  for_each_match(json, "repeats.[].evaluations.[]", [](ParsedJson& evaluation) {
    Metrics metrics;
    unpack(evaluation, metrics);
    erase_keys(metrics, {"step", "epoch", "seconds"});
    evaluation["metrics"] = metrics;
  });
  for_each_match(json, "repeats.[]", [](ParsedJson& one) { erase_keys(one, unstored_of_repeat); });
  for_each_match(json, "repeats.[].properties", flatten);
  for_each_match(json, "device|swept", flatten);
  erase_keys(json, unstored_of_case);
}

// Of a config, only what every version has is read into the struct.
void read_config(ParsedJson& json, CaseResult& result) {
  result.settings = flattened(json);
  for_each_match(json, "batch_size!|replicas", require_positive);
  unpack_key(json, "batch_size", result.config.batch_size);
  unpack_key(json, "replicas", result.config.replicas);
  for_each_match(json, "model!.type!", [&](auto& type) { unpack(type, result.config.model.type); });
  for_each_match(json, "phase!", [&](const ParsedJson& phase) {
    require_json(phase == "train" || phase == "infer" || phase == "generate",
                 "train, infer or generate");
    result.config.phase = value_named(phase_names, phase.get<std::string>());
  });
}

// In format 1 `disturbances` is optional, and a note alone must be enough to withhold a pass.
bool is_disturbance_note(std::string_view note) {
  constexpr std::array openings{"the hypervisor took", "the control group's", "other processes",
                                "the CPU grew too hot", "the device lowered its clocks"};
  return std::ranges::any_of(openings, [&](const char* start) { return note.starts_with(start); });
}

CaseResult read_case(ParsedJson& json) {
  CaseResult result;
  prepare_case(json);
  for_each_match(json, "config!", [&](ParsedJson& config) { read_config(config, result); });
  json.erase("config");
  unpack(json, result);
  Case& config = result.config;
  unpack_key(json, "id", config.id);
  // A JSON object keeps no order, but the id ends in each swept key, in order.
  for (const auto& [key, value] : json["swept"].items()) {
    config.swept.emplace_back(key, value);
  }
  std::ranges::stable_sort(config.swept, {},
                           [&](const auto& key) { return config.id.rfind(" " + key.first + "="); });
  if (result.disturbances.empty()) {
    std::ranges::copy_if(result.notes, back_inserter(result.disturbances), is_disturbance_note);
  }
  if (result.status != Status::ok) {
    result.samples_per_second.reset();
  } else if (!result.verification.unchecked.empty()) {
    result.verified.reset();
  }
  if (result.roof && std::min(result.roof->flops_per_second, result.roof->bytes_per_second) <= 0) {
    result.roof.reset();
  }
  for (int64_t steps = 0; const Repeat& repeat : result.repeats) {
    if (__builtin_add_overflow(steps, repeat.steps, &steps)) {
      throw JsonError("is not a possible number of steps", "repeats");
    }
  }
  return result;
}

void read_environment(ParsedJson& json, Environment& environment) {
  for_each_match(json, "variables|libraries", flatten);
  for_each_match(json, "gpus.[]", flatten);
  unpack_key(json, "variables", environment.machine.variables);
  unpack_key(json, "gpus", environment.gpus);
  unpack_key(json, "libraries", environment.libraries);
  unpack_key(json, "plugins", environment.plugins);
  erase_keys(json, {"variables", "gpus", "libraries", "plugins"});
  environment.facts = flattened(json);
}

}  // namespace

Results read_results(const std::filesystem::path& path) {
  std::error_code ignored;
  Results results{.file = is_directory(path, ignored) ? path / "results.json" : path};
  const Place place = place_in({results.file.string()});
  try {
    ParsedJson json = read_json_file(results.file);
    int64_t format = 0;
    for_each_match(json, "format!", require_positive);
    unpack_key(json, "format", format);
    if (format > results_format) {
      refuse(place, std::format("these results are of format {}, and this plugbench reads up to "
                                "{}; use a newer plugbench",
                                format, results_format));
    }
    for_each_match(json, "environment",
                   [&](auto& it) { read_environment(it, results.environment); });
    for_each_match(json, "cases!.[]", [&](auto& it) { results.cases.push_back(read_case(it)); });
    if (results.cases.empty()) {
      throw JsonError("is not a list of cases", "cases");
    }
    erase_keys(json, {"file", "environment", "cases"});
    unpack(json, results);
  } catch (const JsonError& damage) {
    refuse(place, std::string("the results are damaged: ") + damage.what() +
                      "; restore the file, or run the experiment again");
  } catch (const std::system_error& fault) {
    refuse(place, "cannot read the results: " + fault.code().message() +
                      "; give the folder that `plugbench run` wrote");
  }
  return results;
}

}  // namespace plugbench

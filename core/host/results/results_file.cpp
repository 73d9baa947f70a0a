// The structs of results.hpp are packed as they are. This file holds only the places where the
// format differs from them.
#include "core/host/results/results_file.hpp"

#include <algorithm>

#include "core/base/formats/json_tree.hpp"
#include "core/base/text/strings.hpp"
#include "core/host/results/summary.hpp"

namespace plugbench {
namespace {

// For a case or a repeat.
void finish_figures(Json& json) {
  for (const char* name :
       {"joules_per_sample", target_samples_key, target_seconds_key, utilization_key,
        prefill_rate_key, decode_rate_key, output_token_p99_key, slowdown_key}) {
    if (json["unmeasured"].contains(name)) {
      json["metrics"].emplace(name, nullptr);
    }
  }
  for (size_t rank = 0; Json& replica : json["replicas"]) {
    replica["rank"] = rank++;
  }
}

void finish_repeat(Json& json) {
  erase_keys(json, unstored_of_repeat);
  erase_keys(json["disturbance"], unstored_of_disturbance);
  finish_figures(json);
  json["layer_seconds"] = json["layer_seconds"].empty() ? Json() : json["layer_seconds"];
  // Where nothing can be read, these would be most of the file.
  for (Json& point : json["timeline"]) {
    if (std::ranges::all_of(point["sensors"], &Json::is_null)) {
      point.erase("sensors");
    }
  }
  for (Json& evaluation : json["evaluations"]) {
    const Json metrics = evaluation["metrics"];
    evaluation.erase("metrics");
    for (const auto& [name, value] : metrics.items()) {
      // A plugin's metric must not displace one of the evaluation's own keys.
      evaluation[evaluation.contains(name) ? "metric_" + name : name] = value;
    }
  }
}

Json machine_json(const Machine& machine) {
  Json json{{"plugbench", PLUGBENCH_VERSION}, {"usable_cores", usable_cores(machine)}};
  json.update(pack(machine));
  json["governor"] = machine.governor.empty() ? Json() : json["governor"];
  json["cgroup"].erase("throttled_seconds");
  return json;
}

}  // namespace

std::string name_of(Status status) {
  return boost::describe::enum_to_string(status, "");
}

std::string case_text(const CaseResult& result) {
  Json json = pack(result);
  erase_keys(json, unstored_of_case);
  finish_figures(json);
  std::ranges::for_each(json["repeats"], finish_repeat);
  json["config"] = config_to_json(result.config);
  json["error"] = result.error.empty() ? Json() : json["error"];
  const auto& swept = result.config.swept;
  Json stored{{"id", result.config.id}, {"swept", Json::object_t(swept.begin(), swept.end())}};
  Json repeats = std::move(json["repeats"]);  // they are long, so they go last
  json.erase("repeats");
  stored.update(json);
  stored["repeats"] = std::move(repeats);
  return compact_json_text(stored, 4);
}

std::string results_text(const Results& results) {
  std::vector<std::string> cases(results.cases.size());
  std::ranges::transform(results.cases, cases.begin(), case_text);
  Json environment = machine_json(results.environment.machine);
  environment.update(pack(results.environment));
  erase_keys(environment, {"machine", "facts"});
  std::string text = compact_json_text({{"format", results_format},
                                        {"name", results.name},
                                        {"started", results.started},
                                        {"quick", results.quick},
                                        {"notes", results.notes},
                                        {"environment", environment}});
  text.resize(text.rfind('\n'));  // reopens the object
  return text + ",\n  \"cases\": [\n    " + joined(cases, ",\n    ") + "\n  ]\n}\n";
}

Environment environment_of(const Machine& machine) {
  Json facts = machine_json(machine);
  facts.erase("variables");
  return {machine, flattened(facts)};
}

Properties settings_of(const Case& config) {
  return flattened(config_to_json(config));
}

}  // namespace plugbench

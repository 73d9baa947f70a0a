// A comparison as JSON. docs/reference/results.md says what each key holds.
#include "core/tools/compare/comparison.hpp"

namespace plugbench {
namespace {

template <class T>
Json null_if_empty(const T& value) {
  return value.empty() ? Json() : Json(value);
}

Json layers_json(const std::vector<LayerChange>& layers, bool timed) {
  Json list = Json::array();
  for (const LayerChange& layer : layers) {
    list.push_back({{"name", layer.name},
                    {"pass", layer.pass},
                    {"fused_with", layer.fused_with},
                    {"base_implementation", null_if_empty(layer.baseline_implementation)},
                    {"new_implementation", null_if_empty(layer.candidate_implementation)}});
    if (timed) {
      list.back()["base_seconds"] = layer.baseline_seconds;
      list.back()["new_seconds"] = layer.candidate_seconds;
    }
  }
  return list;
}

Json slowdown_json(const Slowdown& slowdown) {
  return {{"step_added_seconds", slowdown.step_added_seconds},
          {"layers_added_seconds", pack(slowdown.layers_added_seconds)},
          {"layers", layers_json(slowdown.layers, true)},
          {"stage", null_if_empty(slowdown.stage)}};
}

// For stages, and for metrics of quality.
Json parts_json(const std::vector<CaseComparison>& stages) {
  Json list = Json::array();
  for (const CaseComparison& stage : stages) {
    list.push_back({{"name", stage.id},
                    {"verdict", name_of(stage.verdict)},
                    {"base", pack(stage.baseline)},
                    {"new", pack(stage.candidate)},
                    {"change", pack(stage.change)},
                    {"interval", pack(stage.interval)},
                    {"threshold", stage.threshold},
                    {"detectable_change", pack(stage.detectable)},
                    {"repeats_needed", pack(stage.repeats_needed)}});
  }
  return list;
}

Json case_json(const CaseComparison& one) {
  return {{"id", one.id},
          {"verdict", name_of(one.verdict)},
          {"reason", null_if_empty(one.reason)},
          {"base", pack(one.baseline)},
          {"new", pack(one.candidate)},
          {"change", pack(one.change)},
          {"interval", pack(one.interval)},
          {"detectable_change", pack(one.detectable)},
          {"repeats_needed", pack(one.repeats_needed)},
          {"rounds", one.rounds ? Json(one.rounds->count) : Json()},
          {"rounds_used", one.rounds ? Json(one.rounds->used.size()) : Json()},
          {"stages", parts_json(one.stages)},
          {"quality", parts_json(one.quality)},
          {"outlying_baselines", one.outlying_baselines},
          {"blame", one.slowdown ? slowdown_json(*one.slowdown) : Json()},
          {"implementations_changed", layers_json(one.implementations_changed, false)},
          {"base_verified", pack(one.baseline_verified)},
          {"new_verified", pack(one.candidate_verified)},
          {"unchecked", one.unchecked},
          {"disturbances", one.disturbances},
          {"notes", one.notes},
          {"identity", null_if_empty(one.identity)},
          {"against", null_if_empty(one.against)}};
}

}  // namespace

Json differences_json(const std::vector<Difference>& differences) {
  Json list = Json::array();
  for (const Difference& one : differences) {
    list.push_back({{"area", one.area},
                    {"key", one.key},
                    {"base", null_if_empty(one.baseline)},
                    {"new", null_if_empty(one.candidate)},
                    {"cases", null_if_empty(one.cases)}});
  }
  return list;
}

std::string comparison_json(const Comparison& comparison) {
  Json json{{"format", 1},
            {"exit_code", exit_code_of(comparison)},
            {"baselines", comparison.baselines},
            {"new", comparison.candidate},
            {"across", null_if_empty(comparison.across)},
            {"metric", comparison.metric.name},
            {"threshold", comparison.options.threshold},
            {"quality_threshold", comparison.options.quality_threshold},
            {"confidence", comparison.confidence},
            {"cases", Json::array()},
            {"differences", differences_json(comparison.differences)},
            {"warnings", comparison.warnings}};
  for (const CaseComparison& one : comparison.cases) {
    json["cases"].push_back(case_json(one));
  }
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

bool is_comparison_json(std::string_view content) {
  return content.starts_with("{\n  \"format\": 1,\n  \"exit_code\": ");
}

}  // namespace plugbench

// A trend as JSON. docs/reference/results.md says what each key holds.
#include "core/base/formats/json_tree.hpp"
#include "core/tools/trend/views.hpp"

namespace plugbench::trend {
namespace {

Json change_json(const Change& change, const Trend& trend) {
  return {{"kind", change.is_step ? "step" : "creep"},
          {"since", trend.runs[change.first].name},
          {"since_started", trend.runs[change.first].started},
          {"until", trend.runs[change.last].name},
          {"change", change.change},
          {"differences", differences_json(change.differences)}};
}

Json course_json(const Course& course, const Trend& trend) {
  Json changes = Json::array();
  for (const Change& change : course.changes) {
    changes.push_back(change_json(change, trend));
  }
  return {{"metric", course.metric.name},      {"verdict", name_of(course.verdict)},
          {"threshold", course.threshold},     {"before", pack(course.before)},
          {"now", pack(course.now)},           {"change", pack(course.change)},
          {"interval", pack(course.interval)}, {"changes", changes},
          {"points", pack(course.points)}};
}

Json case_json(const CaseTrend& one, const Trend& trend) {
  Json json{{"id", one.id},
            {"verdict", name_of(one.verdict)},
            {"reason", one.reason.empty() ? Json() : Json(one.reason)}};
  const Course& deciding = one.courses[one.deciding];
  const Json cause =
      deciding.cause ? change_json(deciding.changes[*deciding.cause], trend) : Json::object();
  for (const char* key : {"kind", "since", "since_started", "differences"}) {
    json[key] = cause.value(key, Json());
  }
  json["metric"] = deciding.metric.name;
  json["change"] = pack(deciding.change);
  json["interval"] = pack(deciding.interval);
  json["notes"] = one.notes;
  for (const Course& course : one.courses) {
    json["metrics"].push_back(course_json(course, trend));
  }
  return json;
}

}  // namespace

std::string trend_json(const Trend& trend) {
  Json json{{"format", 1},
            {"command", "trend"},
            {"exit_code", exit_code_of(trend)},
            {"metric", trend.options.metric},
            {"threshold", trend.options.threshold},
            {"warnings", trend.warnings},
            {"runs", pack(trend.runs)}};
  for (const CaseTrend& one : trend.cases) {
    json["cases"].push_back(case_json(one, trend));
  }
  return compact_json_text(json) + "\n";
}

bool is_trend_json(std::string_view content) {
  return content.starts_with("{\n  \"format\": 1,\n  \"command\": \"trend\",\n");
}

}  // namespace plugbench::trend

#include "core/report/diagnosis_views.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/experiment/printable.hpp"
#include "core/report/layout.hpp"
#include "core/report/units.hpp"

namespace plugbench {
namespace {

using Json = nlohmann::ordered_json;

double wait_of(const Diagnosis& diagnosis) {
  return diagnosis.evidence.configured.value_or(Trial{}).wait_fraction;
}

std::string trials_table(const Evidence& evidence) {
  std::vector<Row> rows;
  const auto add = [&](const std::string& name, double seconds, const std::string& wait) {
    rows.push_back({name, duration_text(seconds),
                    number_text(static_cast<double>(evidence.batch_size) / seconds), wait});
  };
  const auto add_trial = [&](const std::string& name, const Trial& trial) {
    add(name + ", " + (trial.workers == 0 ? "direct" : counted(trial.workers, "worker")),
        trial.step_seconds, percent_text(trial.wait_fraction));
  };
  add("model alone, on resident data", evidence.resident_step_seconds, "");
  if (evidence.configured) {
    add("loader alone, a batch at a time", evidence.load_seconds(), "");
    add_trial("both", *evidence.configured);
  }
  for (const Trial& check : evidence.checks) {
    add_trial("check", check);
  }
  return table_text({{"trial"},
                     {"batch", Align::right},
                     {"samples/s", Align::right},
                     {"input wait", Align::right}},
                    rows, 2);
}

std::string stages_table(const Evidence& evidence) {
  std::vector<std::pair<std::string, double>> stages(evidence.stage_seconds.begin(),
                                                     evidence.stage_seconds.end());
  std::ranges::stable_sort(stages, std::greater<>(), &std::pair<std::string, double>::second);
  std::vector<Row> rows;
  rows.reserve(stages.size());
  for (const auto& [name, seconds] : stages) {
    rows.push_back({name, duration_text(seconds), percent_text(seconds / evidence.load_seconds())});
  }
  return table_text({{"stage"}, {"batch", Align::right}, {"share", Align::right}}, rows, 2);
}

Json trial_json(const Trial& trial) {
  Json json;
  json["workers"] = trial.workers;
  json["step_seconds"] = trial.step_seconds;
  json["input_wait_fraction"] = trial.wait_fraction;
  return json;
}

Json case_json(const Diagnosis& diagnosis) {
  const Evidence& evidence = diagnosis.evidence;
  Json json;
  json["id"] = evidence.id;
  json["input_bound"] = diagnosis.input_bound;
  json["slowest_stage"] = diagnosis.slowest_stage ? Json(*diagnosis.slowest_stage) : Json();
  json["workers_needed"] = diagnosis.workers_needed;
  json["cured"] = diagnosis.cured ? Json(*diagnosis.cured) : Json();
  json["verdict"] = diagnosis.verdict;
  json["notes"] = diagnosis.notes;
  json["resident_step_seconds"] = evidence.resident_step_seconds;
  json["load_seconds"] = evidence.stage_seconds;
  json["load_cpu_seconds"] = evidence.configured ? Json(evidence.load_cpu_seconds) : Json();
  json["configured"] = evidence.configured ? trial_json(*evidence.configured) : Json();
  json["checks"] = Json::array();
  for (const Trial& check : evidence.checks) {
    json["checks"].push_back(trial_json(check));
  }
  return json;
}

}  // namespace

std::string diagnosis_text(const Diagnosis& diagnosis) {
  const Evidence& evidence = diagnosis.evidence;
  std::string text = paragraph("", evidence.id) + "\n" + trials_table(evidence) + "\n";
  if (!evidence.stage_seconds.empty()) {
    text += stages_table(evidence) + "\n";
  }
  for (const std::string& note : diagnosis.notes) {
    text += paragraph("note: ", note) + "\n";
  }
  return text + printable(diagnosis.verdict) + "\n";
}

std::string diagnosis_json(const std::vector<Diagnosis>& diagnoses) {
  Json json;
  json["format"] = 1;
  json.update(case_json(*std::ranges::max_element(diagnoses, {}, wait_of)));
  for (const Diagnosis& diagnosis : diagnoses) {
    json["cases"].push_back(case_json(diagnosis));
  }
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace plugbench

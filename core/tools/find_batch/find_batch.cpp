#include "core/tools/find_batch/find_batch.hpp"

#include <algorithm>
#include <format>

#include "core/base/system/process/console.hpp"
#include "core/base/text/number.hpp"
#include "core/base/text/refusal.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/terminal.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/short_run/short_run.hpp"
#include "core/tools/views/results_table.hpp"
#include "core/tools/views/views.hpp"

namespace plugbench {
namespace {

constexpr const char* file_name = "batch.json";
constexpr double trial_seconds = 0.5;

// A sweep over the batch size is one case here.
void merge_batch_sweeps(std::vector<CaseResult>& cases) {
  std::set<std::string> ids;
  std::vector<CaseResult> merged;
  for (CaseResult& result : cases) {
    Case& config = result.config;
    if (std::erase_if(config.swept, [](const auto& one) { return one.first == "batch_size"; }) >
        0) {
      const size_t start = config.id.rfind(" batch_size=");
      if (start != std::string::npos) {
        config.id.erase(start, config.id.find(' ', start + 1) - start);
      }
    }
    if (ids.insert(config.id).second) {
      merged.push_back(std::move(result));
    }
  }
  cases = std::move(merged);
}

BatchTrial trial_of(const CaseResult& result, bool full) {
  const StepSeconds step = result.step_seconds.value_or(StepSeconds());
  return {result.config.batch_size,
          full,
          result.status == Status::ok ? "" : name_of(result.status) + ": " + result.error,
          result.status == Status::oom,
          result.samples_per_second.value_or(Interval()).mean,
          step.p50,
          step.p99,
          static_cast<double>(result.peak_memory_bytes.host.value_or(0))};
}

// Gives one case of a run fresh processes at any batch size. Only its last full measurement stays.
class CaseRunner final : public BatchRunner {
 public:
  CaseRunner(Results& results, size_t index, Supervisor& supervisor, const RunContext& context,
             const OutputFolder& output, Observer& observer)
      : result_(results.cases[index]),
        index_(index),
        config_(result_.config),
        supervisor_(supervisor),
        context_(context),
        observer_(observer),
        scratch_(output.path()) {}

  BatchPlan plan(int64_t batch_size) override {
    Results planned;
    CaseResult& result = planned.cases.emplace_back(config_);
    result.config.batch_size = batch_size;
    plan_cases(planned, context_, observer_);
    const Plan plan = result.plan.value_or(Plan());
    return {result.error, result.status == Status::oom, static_cast<double>(plan.host_bytes),
            static_cast<double>(plan.available_host_bytes),
            plan.has_own_memory ? static_cast<double>(plan.memory_bytes) /
                                      std::max(1.0, static_cast<double>(plan.available_bytes))
                                : 0};
  }

  BatchTrial run(int64_t batch_size, bool full) override {
    return full ? measure(batch_size) : try_briefly(batch_size);
  }

 private:
  // Its one case never runs, and the trials are variants of it.
  [[nodiscard]] Results first_trials() const {
    Results trials;
    trials.cases.emplace_back(config_);
    shorten_cases(trials);
    return trials;
  }

  BatchTrial try_briefly(int64_t batch_size) {
    Case config = trials_.cases.front().config;
    config.id += " batch_size=" + std::to_string(batch_size);
    config.batch_size = batch_size;
    config.verify = config.trace = false;
    config.measure.seconds =
        std::min(config.measure.seconds.value_or(trial_seconds), trial_seconds);
    const size_t index = trial_supervisor_.add_variant(0, config);
    trial_supervisor_.tune(index);
    trial_supervisor_.repeat(index);
    return trial_of(trials_.cases[index], false);
  }

  BatchTrial measure(int64_t batch_size) {
    result_ = {.config = config_, .device = result_.device};
    result_.config.batch_size = batch_size;
    supervisor_.set_config(index_, Case(result_.config));
    supervisor_.tune(index_);
    while (result_.status == Status::pending) {
      supervisor_.repeat(index_);
    }
    supervisor_.trace(index_);
    return trial_of(result_, true);
  }

  CaseResult& result_;
  size_t index_;
  Case config_;
  Supervisor& supervisor_;
  const RunContext& context_;
  Observer& observer_;
  ScratchFolder scratch_;
  OutputFolder trial_output_{scratch_.path(), ""};
  Results trials_ = first_trials();
  Supervisor trial_supervisor_{trials_, context_, trial_output_, observer_};
};

Json answer_json(const std::string& id, const BatchAnswer& answer) {
  Json json{{"id", id}};
  json.update(pack(answer));
  json["error"] = answer.error.empty() ? Json() : json["error"];
  for (const char* key : {"samples_per_second", "p50_latency", "p99_latency"}) {
    const Json figure = answer.best_batch ? json["trials"].back()[key] : Json();
    json[key] = figure;
  }
  return json;
}

std::string limits_sentence(const BatchAnswer& answer) {
  constexpr std::array largest{"more would not fit into the memory",
                               "the model or its data takes no more", "--max-batch allows no more"};
  constexpr std::array search{"", " Larger batches than were tried are over the latency budget.",
                              " The search ended once the rate had stopped rising.",
                              " The search ended once a step took over 10 s."};
  return std::format("The largest batch {}, and {}.{}", answer.largest_ran ? "ran" : "is predicted",
                     largest.at(static_cast<size_t>(answer.largest_limited_by)),
                     search.at(static_cast<size_t>(answer.search_limited_by)));
}

std::string answer_text(const std::string& id, const BatchAnswer& answer) {
  std::vector<BatchTrial> trials = answer.trials;
  std::ranges::stable_sort(trials, {}, &BatchTrial::batch_size);
  std::vector<Row> rows;
  for (const BatchTrial& trial : trials) {
    const bool ran = trial.error.empty();
    rows.push_back({count_text(trial.batch_size), ran ? number_text(trial.samples_per_second) : "",
                    ran ? duration_text(trial.p50_latency) : "",
                    ran ? duration_text(trial.p99_latency) : "",
                    !ran         ? clipped(trial.error, 200)
                    : trial.full ? "in full"
                                 : ""});
  }
  std::string text = rows.empty() ? ""
                                  : paragraph("", printable(id) + ", trials:") +
                                        table_text({{"batch", Align::right},
                                                    {"samples/s", Align::right},
                                                    {"p50 latency", Align::right},
                                                    {"p99 latency", Align::right},
                                                    {""}},
                                                   rows, 2);
  if (answer.largest_batch) {
    text += wrapped("", limits_sentence(answer), 0);
  }
  return text + (answer.error.empty() ? "" : wrapped(printable(id) + ": ", answer.error, 2)) + "\n";
}

Row answer_row(const std::string& id, const BatchAnswer& answer) {
  Row row{id, answer.largest_batch ? count_text(*answer.largest_batch) : "none", "none", "", ""};
  if (answer.best_batch) {
    row[2] = count_text(*answer.best_batch);
    row[3] = number_text(answer.trials.back().samples_per_second);
    row[4] = duration_text(answer.trials.back().p99_latency);
  }
  return row;
}

}  // namespace

// A bare number could mean seconds or milliseconds.
double parse_latency(const std::string& typed) {
  const std::string text = lower_case(trimmed(typed));
  for (const auto& [unit, seconds] :
       {std::pair<std::string_view, double>{"ms", 1e-3}, {"us", 1e-6}, {"µs", 1e-6}, {"s", 1}}) {
    const std::optional<double> count =
        text.ends_with(unit) ? parse_real(trimmed(text.substr(0, text.size() - unit.size())))
                             : std::nullopt;
    if (count && *count > 0) {
      return *count * seconds;
    }
  }
  throw Refusal("--latency takes a time above 0 with its unit, such as 50ms, 0.2s or 500us, not " +
                in_quotes(typed));
}

bool find_batches(Results& results, const RunContext& context, const BatchLimits& limits,
                  const std::optional<std::filesystem::path>& out,
                  std::unique_ptr<Observer> progress) {
  require_no_findings(out, file_name);
  if (out) {
    check_run_report(*out);
  }
  merge_batch_sweeps(results.cases);
  OutputFolder output(out, results.name);
  Json cases;
  std::string text;
  std::vector<Row> rows;
  bool all_found = true;
  {
    Supervisor supervisor(results, context, output, *progress);
    supervisor.check_early(1);
    for (size_t index = 0; index < results.cases.size(); ++index) {
      CaseResult& result = results.cases[index];
      BatchAnswer answer{.error = result.error};
      // The experiment's own batch may be what is too large.
      if (result.status == Status::pending || result.status == Status::oom) {
        CaseRunner runner(results, index, supervisor, context, output, *progress);
        answer = search_batches(runner, result.config.batch_size, limits);
      }
      if (result.status == Status::pending) {
        supervisor.give_up(index, answer.error);
      }
      all_found = all_found && answer.best_batch;
      cases.push_back(answer_json(result.config.id, answer));
      cases.back()["latency_budget"] = pack(limits.latency_seconds);
      write_findings(output, file_name, cases, 0);
      text += answer_text(result.config.id, answer);
      rows.push_back(answer_row(result.config.id, answer));
    }
  }
  progress.reset();
  print_message("\n");
  std::erase_if(results.cases,
                [](const CaseResult& result) { return result.status != Status::ok; });
  const std::string remarks = remarks_text(results);
  print_result(text + remarks.substr(remarks.starts_with('\n') ? 1 : 0) +
               (remarks.empty() ? "" : "\n") +
               paragraph("Answers: ", (output.path() / file_name).string()) +
               paragraph("Report: ", write_run_report(output.path()).string()) + "\n" +
               table_text({{"case"},
                           {"largest batch", Align::right},
                           {"best batch", Align::right},
                           {"samples/s", Align::right},
                           {"p99 latency", Align::right}},
                          rows));
  return all_found;
}

}  // namespace plugbench

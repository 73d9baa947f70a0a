#include "core/tools/describe_file/describe_file.hpp"

#include <algorithm>
#include <cmath>
#include <format>

#include "core/base/system/process/console.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/terminal.hpp"
#include "core/base/text/units.hpp"
#include "core/host/experiment_schema/redaction.hpp"
#include "core/host/results/results_file.hpp"
#include "core/host/supervisor/supervisor.hpp"
#include "core/tools/load_experiment/file_questions.hpp"
#include "core/tools/load_experiment/implied_experiment.hpp"
#include "core/tools/short_run/short_run.hpp"

namespace plugbench {
namespace {

constexpr const char* file_name = "description.json";

using Section = pb::FileSummary::Section;

// Planning takes a moment, and its notes are not about the file.
struct SilentObserver final : Observer {
  void note(const std::string& /*sentence*/) override {}
  void started(const Results& /*results*/, size_t /*index*/, Task /*task*/) override {}
  void heard(const Record& /*record*/) override {}
  void tick() override {}
  void finished() override {}
};

// A table's columns are as wide as their cells, so one endless name would push all others aside.
std::string with_short_words(const std::string& cell) {
  constexpr size_t most_columns = 100;
  std::vector<std::string> words = split(cell, " ");
  for (std::string& word : words) {
    word = clipped(word.substr(0, 8 * most_columns), most_columns);
  }
  return joined(words, " ");
}

std::string section_text(Section section) {
  std::vector<Column> columns;
  for (Row& row : section.rows) {
    columns.resize(std::max(columns.size(), row.size()), {"", Align::right});
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = with_short_words(row[i]);
      if (i == 0 || row[i].find_first_not_of("0123456789,") != std::string::npos) {
        columns[i].align = Align::left;
      }
    }
  }
  const std::string table = columns.empty() ? "  none\n" : table_text(columns, section.rows, 2);
  return "\n" + wrapped("", with_short_words(section.title), 2) + table;
}

// As the kernels of a step count them, so in training with the backward pass.
double flops_per_sample(const Case& config, const Plan& plan) {
  double flops = 0;
  for (const pb::KernelInfo& kernel : plan.kernels) {
    flops += kernel.flops;
  }
  return flops / static_cast<double>(config.batch_size);
}

Section plan_section(const CaseResult& result, const Plan& plan) {
  const Case& config = result.config;
  const Properties& settings = result.settings;
  Section section{std::format("Planned: {} on {}, in {}", settings.at("phase"),
                              settings.at("device"), settings.at("precision")),
                  {{"batch", count_text(config.batch_size)}}};
  for (const pb::TensorInfo& field : plan.fields) {
    pb::Shape shape = field.shape;
    shape.insert(shape.begin(), config.batch_size);
    section.rows.push_back({"input", field.name + " " + pb::to_string(shape)});
  }
  for (const pb::TensorInfo& output : plan.outputs) {
    section.rows.push_back({"output", output.name + " " + pb::to_string(output.shape)});
  }
  section.rows.push_back({"parameters", count_text(plan.parameters)});
  if (const double flops = flops_per_sample(config, plan); flops > 0 && flops < 1e18) {
    section.rows.push_back({"FLOPs per sample", count_text(std::llround(flops))});
  }
  section.rows.push_back({"MACs per sample", count_text(plan.forward_macs)});
  section.rows.push_back({"kernels", count_text(std::ssize(plan.kernels))});
  section.rows.push_back({"memory", bytes_text(plan.memory_bytes)});
  return section;
}

Json description_json(const CaseResult& result, const pb::FileSummary& summary) {
  const bool runs = result.status == Status::pending;
  Json json{{"config", config_to_json(result.config)},
            {"sections", pack(summary.sections)},
            {"status", runs ? "ready" : name_of(result.status)},
            {"error", runs ? Json() : Json(result.error)},
            {"plan", Json()}};
  if (const std::optional<Plan>& plan = result.plan) {
    json["plan"] = {{"parameters", plan->parameters},
                    {"forward_macs", plan->forward_macs},
                    {"flops_per_sample", flops_per_sample(result.config, *plan)},
                    {"memory_bytes", plan->memory_bytes},
                    {"outputs", Json::object()}};
    for (const pb::TensorInfo& output : plan->outputs) {
      json["plan"]["outputs"][output.name] = output.shape;
    }
  }
  return json;
}

// Ends the case if the model already knows that it cannot run.
pb::FileSummary ask_for_summary(CaseResult& result, const Registry& registry,
                                const Search& search) {
  const ComponentChoice& choice = result.config.model;
  const ComponentInfo& model = *registry.find(PB_KIND_MODEL, choice.type);
  FileAnswer answer =
      ask_model(FileQuestion::summarize, model, paths_of(model, choice.options.all()), search);
  const bool failed =
      answer.kind == FileAnswer::Kind::unusable || answer.kind == FileAnswer::Kind::broken;
  if (failed || !answer.summary.objection.empty()) {
    result.status = failed ? Status::failed : Status::unsupported;
    result.error =
        Redactor(result.config).redacted(failed ? answer.failure() : answer.summary.objection);
  }
  return std::move(answer.summary);
}

void require_model_file(const std::filesystem::path& path) {
  if (std::error_code ignored; !may_be_a_model(path)) {
    throw NoModelTakesIt(
        printable(path.string()) +
        (exists(path, ignored)
             ? " is no model's file; for an experiment, use `plugbench run --dry-run`"
             : ": there is no such file or folder"));
  }
}

}  // namespace

bool describe_file(const std::filesystem::path& path, Overrides overrides, const Search& search,
                   const std::optional<std::filesystem::path>& out) {
  require_model_file(path);
  require_no_findings(out, file_name);
  const auto sets_device = [](const std::string& one) { return one.starts_with("device="); };
  if (std::ranges::none_of(overrides.set, sets_device)) {
    overrides.set.emplace_back("device=cpu");
  }
  PendingRun pending(path, overrides, {}, search);
  std::optional<OutputFolder> output;
  if (out) {
    output.emplace(out, pending.results.name);
  }
  pending.results.cases.resize(1);
  CaseResult& result = pending.results.cases.front();
  const pb::FileSummary summary = ask_for_summary(result, pending.loaded.registry, search);
  std::string text = paragraph(
      "", path.string() + ", read by " + title_of(PB_KIND_MODEL, result.config.model.type));
  for (const Section& section : summary.sections) {
    text += section_text(section);
  }
  print_result(text);

  if (SilentObserver observer; result.status == Status::pending) {
    plan_cases(pending.results, pending.context, observer);
  }
  const bool runs = result.status == Status::pending;
  text = result.plan ? section_text(plan_section(result, *result.plan)) : "";
  text += runs ? "" : "\n" + paragraph("It cannot run: ", result.error);
  if (output) {
    const Json cases = Json::array({description_json(result, summary)});
    text +=
        "\n" + paragraph("Description: ", write_findings(*output, file_name, cases, 0).string());
  }
  print_result(text);
  return runs;
}

}  // namespace plugbench

#include "core/tools/load_experiment/load_experiment.hpp"

#include <chrono>
#include <format>

#include "core/host/experiment/resolve.hpp"
#include "core/host/experiment_schema/redaction.hpp"
#include "core/host/results/results_file.hpp"
#include "core/host/supervisor/devices.hpp"
#include "core/host/supervisor/supervisor.hpp"
#include "core/tools/load_experiment/file_questions.hpp"
#include "core/tools/load_experiment/implied_experiment.hpp"
#include "core/tools/load_experiment/pins.hpp"

namespace plugbench {
namespace {

// Asks each model once about each of its files, and enters their companions in the registry.
class FileInspector {
 public:
  FileInspector(Registry& registry, const Search& search)
      : registry_(&registry), search_(&search) {}

  Layer operator()(const Resolved& resolved) {
    const ComponentInfo& model = *resolved.components.at(PB_KIND_MODEL);
    const auto pin = resolved.values.find("model.sha256");
    if (pin != resolved.values.end() && value_to_text(pin->second) != model.sha256) {
      return {};  // the case is about to be refused, and its model must not run
    }
    const ModelPaths paths = paths_of(model, resolved.values, "model.");
    const auto [known, is_new] = defaults_.try_emplace({model.name, paths});
    if (is_new) {
      known->second = inspect(model, paths, resolved);
    }
    return known->second;
  }

 private:
  // A file that is unusable gives no defaults. Its cases then fail as their workers open it.
  Layer inspect(const ComponentInfo& model, const ModelPaths& paths, const Resolved& resolved) {
    const FileAnswer answer = ask_model(FileQuestion::inspect, model, paths, *search_);
    if (answer.kind == FileAnswer::Kind::broken) {
      const Redactor redactor(Case{.written_paths = resolved.written_paths});
      registry_->notes.push_back("the defaults that depend on a model's file are not applied: " +
                                 redactor.redacted(answer.failure()));
    }
    Layer defaults;
    if (answer.kind != FileAnswer::Kind::taken) {
      return defaults;
    }
    if (!answer.companions.empty()) {
      registry_->companions[paths.at(answer.option)].assign(answer.companions.begin(),
                                                            answer.companions.end());
    }
    const NodePointer keys = answer.keys(*registry_);
    for (const Entry& entry : keys->entries) {
      add_model_default(defaults, entry);
    }
    return defaults;
  }

  Registry* registry_;
  const Search* search_;
  std::map<std::pair<std::string, ModelPaths>, Layer> defaults_;
};

}  // namespace

LoadedExperiment load_experiment(const std::filesystem::path& file, Overrides overrides,
                                 const Search& search) {
  const bool is_implied = may_be_a_model(file);
  if (is_implied) {
    // Until a model has been asked, only the command line has pins.
    overrides.implied = parse_yaml("{}", place_in({file.string()}));
  }
  // A pipe can be read only once.
  if (std::error_code ignored; is_implied || std::filesystem::is_regular_file(file, ignored)) {
    require_pinned_files(read_pins(file, overrides), search);
  }
  LoadedExperiment loaded{discover(search), read_machine()};
  if (is_implied) {
    overrides.implied = implied_experiment(file, loaded.registry, search);
  }
  overrides.file_defaults = FileInspector(loaded.registry, search);
  overrides.default_threads = default_threads(loaded.machine);
  overrides.replicas_share_threads = !loaded.machine.variables.contains("OMP_NUM_THREADS");
  overrides.gpus = [&] {
    const Signals signals;
    const RunContext context{loaded.registry, loaded.machine, signals};
    return Devices(context).gpus();
  };
  try {
    loaded.experiment = read_experiment(file, overrides, loaded.registry.components);
  } catch (const UnknownComponent& refusal) {
    throw Refusal(refusal.what() + loaded.registry.broken_hint());
  }
  return loaded;
}

Results pending_results(const Experiment& experiment, bool quick, const RunContext& context) {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  Results results{.name = experiment.name,
                  .started = std::format("{:%FT%TZ}", now),
                  .quick = quick,
                  .notes = context.registry.notes,
                  .environment = environment_of(context.machine)};
  // One of them may have been meant to shadow a component that now runs in its place.
  for (const PluginFile& plugin : context.registry.files) {
    if (plugin.refused) {
      results.notes.push_back(plugin.path.string() + ": " + plugin.broken);
    }
  }
  if (quick) {
    results.notes.emplace_back("--quick: a short run, unfit for comparisons");
  }
  for (const Case& config : experiment.cases) {
    results.cases.push_back({config});
  }
  return results;
}

PendingRun::PendingRun(const std::filesystem::path& file, const Overrides& overrides,
                       const Launching& launching, const Search& search)
    : loaded(load_experiment(file, overrides, search)),
      context{loaded.registry, loaded.machine, signals, launching},
      results(pending_results(loaded.experiment, overrides.quick, context)) {}

}  // namespace plugbench

// The life of a process that runs one check: `PROGRAM internal-check PARENT_ID JOB KIND CHECK`.
#include "core/process/child.hpp"

#include <fcntl.h>

#include <algorithm>

#include "core/check/check.hpp"
#include "core/check/checks.hpp"
#include "core/check/witness.hpp"
#include "core/experiment/experiment.hpp"
#include "core/registry/registry.hpp"

namespace plugbench {
namespace check {
namespace {

// With a null `raw` where the job has no file for it.
Component load(const char* kind, const std::string& name, const std::filesystem::path& file) {
  Component component{title_of(kind, name), file};
  if (!file.empty()) {
    announce("while " + file.string() + " was loaded");
    component.raw = find_component(open_plugin(file), kind, name);
    if (component.raw == nullptr) {
      throw std::runtime_error(file.string() + " no longer holds " + component.name);
    }
  }
  return component;
}

Finding run_check(const std::filesystem::path& job_file, const std::string& kind,
                  const std::string& name) {
  const Job job = read_job(job_file);
  Subject subject{job.config, {}, job_file.parent_path()};
  const Case& config = subject.config;
  Components& components = subject.components;
  components.backend = load(PB_KIND_BACKEND, config.device.backend, job.backend_file);
  components.model = load(PB_KIND_MODEL, config.model.type, job.model_file);
  components.dataset = load(PB_KIND_DATASET, config.dataset.type, job.dataset_file);
  components.optimizer = load(PB_KIND_OPTIMIZER, config.optimizer.type, job.optimizer_file);

  const std::span<const Check> checks =
      checks_of(kind, components.model.raw != nullptr &&
                          find_interface(*components.model.raw, PB_NETWORK_ID) != nullptr);
  const auto found = std::ranges::find(checks, name, &Check::name);
  if (found == checks.end()) {
    throw std::runtime_error("there is no check '" + name + "' of a " + kind);
  }
  return found->run(subject);
}

Finding finding_of(const pb::Error& error, const std::string& kind) {
  switch (error.status()) {
    case PB_UNSUPPORTED:
    case PB_OUT_OF_MEMORY:
    case PB_NOT_FOUND: return not_run(error.what());
    default:
      return failed(
          error.what(),
          kind == PB_KIND_DATASET
              ? "if its files are at fault, give it sound ones with --set; it must answer "
                "absent ones with PB_NOT_FOUND (pb::NotFound), and mark an option that "
                "it needs as required"
              : "it must work with its defaults: mend what the message says, or mark an "
                "option that it needs as required");
  }
}

}  // namespace

std::span<const Check> checks_of(std::string_view kind, bool is_network) {
  if (kind == PB_KIND_MODEL) {
    return is_network ? network_checks() : whole_model_checks();
  }
  if (kind == PB_KIND_DATASET) {
    return dataset_checks();
  }
  return kind == PB_KIND_OPTIMIZER ? optimizer_checks() : std::span<const Check>();
}

}  // namespace check

int check_main(const std::vector<std::string>& words) {
  if (words.size() != 5 || fcntl(check::answer_descriptor, F_SETFD, FD_CLOEXEC) != 0) {
    throw Refusal("this command is the program's own; use 'plugbench plugin check FILE'");
  }
  die_with_parent(std::stoi(words[1]));
  try {
    check::conclude(check::run_check(words[2], words[3], words[4]));
  } catch (const pb::Error& error) {
    check::conclude(check::finding_of(error, words[3]));
  } catch (const std::exception& error) {
    check::fail(error.what(), "check it again, and do not rebuild it meanwhile");
  }
}

}  // namespace plugbench

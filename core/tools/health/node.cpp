#include "core/tools/health/node.hpp"

#include <cpuid.h>

#include <algorithm>
#include <format>
#include <list>

#include "core/base/system/machine/affinity.hpp"
#include "core/base/system/machine/sensors.hpp"
#include "core/base/text/file_name.hpp"
#include "core/base/text/refusal.hpp"
#include "core/base/text/units.hpp"
#include "core/host/supervisor/devices.hpp"
#include "core/tools/health/duties.hpp"
#include "core/tools/health/other_work.hpp"
#include "core/tools/health/soak_checks.hpp"
#include "core/tools/load_experiment/load_experiment.hpp"
#include "core/tools/read_results/read_results.hpp"
#include "core/tools/views/columns.hpp"

namespace plugbench::health {
namespace {

bool has_hypervisor() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx >> 31U) != 0;
}

namespace fs = std::filesystem;

// A GPU, or a socket.
struct Part {
  DeviceFacts facts;
  Assignment assignment;
  std::vector<int32_t> cpus;  // a socket's

  [[nodiscard]] bool is_gpu() const { return cpus.empty(); }
};

// What makes any experiment the soak of one device.
std::vector<std::string> soak_settings(const Request& request) {
  return {"measure.soak=true", "measure.repeats=1", "verify=true", "trace=false",
          std::format("measure.seconds={}", soak_share * request.seconds),
          // Tuning gives no sign of life.
          std::format("measure.timeout_seconds={}", 3 * request.timeout_seconds)};
}

class NodeRun {
 public:
  NodeRun(const Request& request, const RunContext& context, fs::path folder,
          const std::function<void(const std::string&)>& on_tick)
      : request_(request), context_(context), folder_(std::move(folder)), on_tick_(on_tick) {}

  NodeFindings run() {
    const Machine& machine = context_.machine;
    found_.node = {
        .name = machine.host, .host = machine.host, .cpu = machine.cpu, .system = machine.system};
    on_tick_("finding the devices");
    find_parts();
    std::list<Messenger> watchers = start_watchers();
    const auto host_counts = [&] {
      return std::array{memory_errors("ce"), memory_errors("ue"),
                        read_counters(machine).thermal_throttlings};
    };
    const auto before = host_counts();
    // A GPU's process keeps a core busy, so the sockets wait for them.
    for (const bool gpus : {true, false}) {
      check_parts(Duty::compute, "checking products and memory",
                  [&](const Part& part) { return part.is_gpu() == gpus; });
    }
    // One at a time, since GPUs share their way to the host.
    for (const Part& each : parts_) {
      check_parts(Duty::transfer, "checking transfers",
                  [&](const Part& part) { return part.is_gpu() && &part == &each; });
    }
    check_allreduces();
    soak();
    for (Messenger& watcher : watchers) {
      watcher.stop();
      collect(watcher, {.name = "counters", .device = whole_node});
    }
    add_host_counts(before, host_counts());
    for (Part& part : parts_) {
      found_.node.devices.push_back(std::move(part.facts));
    }
    return std::move(found_);
  }

 private:
  [[nodiscard]] bool wants(const std::string& backend) const {
    return request_.backends.empty() || std::ranges::count(request_.backends, backend) > 0;
  }

  void add_part(const std::string& backend, int32_t index, const std::string& name,
                const Properties& description) {
    parts_.push_back({{.device = name, .model = text_at(description, "name")},
                      {.request = request_,
                       .backend = backend,
                       .backend_file = context_.registry.find(PB_KIND_BACKEND, backend)->file,
                       .devices = {index},
                       .device_name = name}});
  }

  void add_sockets(const Properties& description) {
    const Machine& machine = context_.machine;
    const int32_t cores = std::min(default_threads(machine), usable_cores(machine));
    const auto packages = by_package(machine.allowed_cpus);
    for (const auto& [package, cpus] : packages) {
      add_part("cpu", 0, packages.size() > 1 ? std::format("cpu:{}", package) : "cpu", description);
      Part& part = parts_.back();
      part.cpus = cpus;
      part.assignment.processes = static_cast<int32_t>(packages.size());
      part.facts.cores = part.assignment.threads =
          std::max(1, static_cast<int32_t>(cores * cpus.size() / machine.allowed_cpus.size()));
      part.facts.instruction_set = text_at(description, "instruction_set");
      part.facts.is_virtual = has_hypervisor();
    }
    found_.checks.push_back(
        {.name = "cores", .device = whole_node, .value = cores, .unit = "cores"});
    if (cores < machine.online_cpus) {
      found_.node.notes.push_back(
          std::format("only {} of its {} CPUs were checked, since an affinity, a quota or "
                      "OMP_NUM_THREADS allows no more",
                      cores, machine.online_cpus));
    }
  }

  void find_parts() {
    Devices devices(context_, scratch_.path());
    static_cast<void>(devices.gpus());  // which surveys every back end
    for (const auto& [backend, outcome] : devices.surveyed()) {
      if (!wants(fs::path(backend).stem())) {
        continue;
      }
      const DeviceSurvey survey =
          outcome.survey.value_or(DeviceSurvey{.unavailable = outcome.error});
      if (!outcome.survey && outcome.status != Status::unsupported) {
        found_.checks.push_back({.name = "driver",
                                 .variant = backend,
                                 .device = whole_node,
                                 .verdict = Verdict::faulty,
                                 .reason = outcome.error});
      } else if (survey.devices.empty() && !request_.backends.empty()) {
        found_.checks.push_back({.name = "driver",
                                 .variant = backend,
                                 .device = whole_node,
                                 .verdict = Verdict::inconclusive,
                                 .reason = survey.unavailable});
      } else if (survey.devices.empty()) {
        found_.node.notes.push_back(backend + " has no device to check: " + survey.unavailable);
      } else if (backend == "cpu") {
        add_sockets(survey.devices.front());
      }
      for (int32_t i = 0; survey.accelerator && i < std::ssize(survey.devices); ++i) {
        add_part(backend, i, name_of(DeviceChoice{backend, i}), survey.devices[i]);
        for (int32_t peer = i + 1; peer < std::ssize(survey.devices); ++peer) {
          parts_.back().assignment.devices.push_back(peer);
        }
        ++gpus_;
      }
    }
    if (request_.backends != std::vector<std::string>{"cpu"}) {
      found_.checks.push_back(
          {.name = "gpus", .device = whole_node, .value = gpus_, .unit = "GPUs"});
    }
    if (parts_.empty()) {
      found_.checks.push_back({.name = "devices",
                               .device = whole_node,
                               .verdict = Verdict::inconclusive,
                               .reason = "there is no device to check"});
    }
  }

  // The first GPU of each back end, whose assignment lists them all.
  [[nodiscard]] std::vector<Assignment> gpu_backends() const {
    std::vector<Assignment> all;
    for (const Part& part : parts_) {
      if (part.is_gpu() && part.assignment.devices.front() == 0) {
        all.push_back(part.assignment);
      }
    }
    return all;
  }

  fs::path next_log() { return scratch_.path() / std::to_string(logs_++); }

  std::list<Messenger> start_watchers() {
    std::list<Messenger> watchers;
    for (Assignment assignment : gpu_backends()) {
      assignment.duty = Duty::watch;
      Messenger& watcher = watchers.emplace_back(assignment, next_log());
      while (!watcher.poll(request_.timeout_seconds) && watcher.stage().empty()) {
        on_tick_("reading the counters");
        context_.signals.wait(0.05);
      }
    }
    return watchers;
  }

  // Runs what `start` starts, and has `finish` add their checks. Then says of those that are timed
  // whether other work disturbed them.
  void run_stage(const std::string& stage, double timeout_seconds,
                 const std::function<void(std::list<Messenger>&)>& start,
                 const std::function<void(size_t index, const Messenger&)>& finish) {
    const Counters before = read_counters(context_.machine);
    const std::clock_t clock_before = std::clock();
    const Stopwatch stopwatch;
    std::list<Messenger> children;
    start(children);
    bool was_suspended = false;
    while (std::ranges::count_if(
               children, [&](Messenger& child) { return !child.poll(timeout_seconds); }) > 0) {
      on_tick_(stage);
      was_suspended = context_.signals.wait(0.25) || was_suspended;
    }
    const Counters after = read_counters(context_.machine);
    double own_seconds = static_cast<double>(std::clock() - clock_before) / CLOCKS_PER_SEC;
    const size_t first = found_.checks.size();
    for (size_t index = 0; const Messenger& child : children) {
      own_seconds += child.cpu_seconds();
      finish(index++, child);
    }
    // The counters move in ticks of 10 ms, which would drown a shorter span.
    const double seconds = std::max(stopwatch.seconds(), 2.0);
    const auto cpus = static_cast<double>(context_.machine.allowed_cpus.size());
    const OtherWork others{cpus, (after.busy_seconds - before.busy_seconds - own_seconds) / seconds,
                           (after.steal_seconds - before.steal_seconds) / seconds / cpus,
                           was_suspended};
    for (Check& check : std::span(found_.checks).subspan(first)) {
      const bool on_gpu = !check.device.starts_with("cpu") && !check.variant.ends_with("processes");
      others.mark(check, on_gpu);
    }
  }

  // A child that gives no whole answer is a check that failed.
  void collect(const Messenger& child, Check failed, Part* part = nullptr) {
    for (const Message& message : child.messages) {
      std::ranges::copy(message.checks, std::back_inserter(found_.checks));
      std::ranges::copy(message.notes, std::back_inserter(found_.node.notes));
      if (part != nullptr) {
        part->facts.attributes.insert(message.attributes.begin(), message.attributes.end());
      }
    }
    if (!child.has_finished()) {
      // What never got as far as the hardware says nothing of it.
      const bool began = !child.stage().empty() && child.stage() != "joining the others";
      failed.verdict = began ? Verdict::faulty : Verdict::inconclusive;
      failed.reason = "its process " + child.failure();
      found_.checks.push_back(failed);
    }
  }

  void check_parts(Duty duty, const std::string& stage,
                   const std::function<bool(const Part&)>& takes) {
    std::vector<Part*> taken;
    run_stage(
        stage, request_.timeout_seconds + patterns_share * request_.seconds,
        [&](std::list<Messenger>& children) {
          for (Part& part : parts_) {
            if (takes(part)) {
              part.assignment.duty = duty;
              children.emplace_back(part.assignment, next_log(), part.cpus);
              taken.push_back(&part);
            }
          }
        },
        [&](size_t index, const Messenger& child) {
          collect(child, {.name = name_of(duty), .device = taken[index]->facts.device},
                  taken[index]);
        });
  }

  void check_allreduces() {
    std::vector<std::pair<Assignment, int32_t>> teams;
    for (const Assignment& gpus : gpu_backends()) {
      if (gpus.devices.size() > 1) {
        teams.emplace_back(gpus, gpus.devices.size());
      }
    }
    if (const auto sockets = std::ssize(parts_) - gpus_;
        sockets > 0 && usable_cores(context_.machine) > 1) {
      teams.emplace_back(Assignment{.request = request_}, std::max<int64_t>(sockets, 2));
    }
    const ComponentInfo* collective = context_.registry.find(PB_KIND_COLLECTIVE, collective_name);
    if (collective == nullptr && !teams.empty()) {
      found_.node.notes.emplace_back(
          "all-reduce was not checked, since there is no plugin for MPI");
      return;
    }
    for (auto& [member, processes] : teams) {
      member.duty = Duty::allreduce;
      member.collective_file = collective->file;
      const Assignment launch{.collective_file = collective->file,
                              .command = command_for(member),
                              .processes = processes};
      run_stage(
          "checking all-reduce", request_.timeout_seconds,
          [&](std::list<Messenger>& children) { children.emplace_back(launch, next_log()); },
          [&](size_t /*index*/, const Messenger& child) {
            collect(child, {.name = "allreduce", .device = whole_node});
          });
    }
  }

  [[nodiscard]] fs::path soak_folder(const Part& part) const {
    return folder_ / ("soak-" + safe_name(part.facts.device));
  }

  // `plugbench run`, which leaves a report too.
  Assignment soak_of(const Part& part) {
    // Each GPU's process needs a core.
    const int32_t sockets = part.assignment.processes;
    const int32_t threads =
        part.is_gpu() ? 1 : std::max(1, part.assignment.threads - (gpus_ + sockets - 1) / sockets);
    const fs::path file = request_.soak_file.value_or(next_log().replace_extension(".yaml"));
    if (!request_.soak_file) {
      replace_file(file, usual_soak(part.facts, threads, found_.checks), Durability::process_crash);
    }
    std::vector<std::string> words{this_program(), "run", file, "--out", soak_folder(part)};
    std::vector<std::string> settings = soak_settings(request_);
    settings.push_back("device=" + (part.is_gpu() ? part.facts.device : "cpu"));
    settings.push_back(std::format("threads={}", threads));
    for (const std::string& setting : settings) {
      words.insert(words.end(), {"--set", setting});
    }
    for (const std::string& folder : request_.plugin_dirs) {
      words.insert(words.end(), {"--plugin-dir", folder});
    }
    return {.threads = threads, .command = words};
  }

  void soak() {
    // It sends no message, and has a timeout of its own.
    run_stage(
        "soaking", 2 * request_.seconds + 10 * request_.timeout_seconds,
        [&](std::list<Messenger>& children) {
          for (const Part& part : parts_) {
            children.emplace_back(soak_of(part), next_log(), part.cpus);
          }
        },
        [&](size_t index, const Messenger& child) {
          DeviceFacts& device = parts_[index].facts;
          try {
            const Results results = read_results(soak_folder(parts_[index]));
            std::ranges::move(soak_checks(results.cases.front(), !request_.soak_file, device),
                              std::back_inserter(found_.checks));
          } catch (const Refusal&) {
            found_.checks.push_back({.name = "soak",
                                     .device = device.device,
                                     .verdict = Verdict::inconclusive,
                                     .reason = "its process " + child.failure()});
          }
        });
  }

  void add_host_counts(const std::array<std::optional<double>, 3>& before,
                       const std::array<std::optional<double>, 3>& after) {
    const std::array<Check, 3> blanks{
        {{.name = "ecc", .variant = "corrected", .unit = "errors"},
         {.name = "ecc", .variant = "uncorrected", .unit = "errors"},
         {.name = "throttling", .variant = "for heat", .unit = "times"}}};
    for (size_t i = 0; i < blanks.size(); ++i) {
      if (before.at(i) && after.at(i)) {
        Check& check = found_.checks.emplace_back(blanks.at(i));
        check.device = whole_node;
        check.value = after.at(i).value_or(0) - before.at(i).value_or(0);
      }
    }
    if (!before[0] || !before[2]) {
      found_.node.notes.push_back(std::format(
          "Linux does not count the host's {}{}{} here", before[0] ? "" : "memory errors",
          before[0] || before[2] ? "" : " or ", before[2] ? "" : "thermal throttling"));
    }
  }

  const Request& request_;
  const RunContext& context_;
  fs::path folder_;
  const std::function<void(const std::string&)>& on_tick_;
  ScratchFolder scratch_{folder_};
  int64_t logs_ = 0;
  std::vector<Part> parts_;
  int32_t gpus_ = 0;
  NodeFindings found_;
};

}  // namespace

void check_request(const Request& request, const Registry& registry) {
  for (const std::string& backend : request.backends) {
    if (backend == "reference" || registry.find(PB_KIND_BACKEND, backend) == nullptr) {
      throw Refusal("--device takes a back end that is installed, such as cpu or cuda, and not " +
                    in_quotes(backend) + "; CUDA_VISIBLE_DEVICES picks among GPUs");
    }
  }
  if (request.soak_file) {
    Overrides overrides{.set = soak_settings(request)};
    overrides.set.emplace_back("device=auto");
    const std::vector<Case> cases =
        load_experiment(*request.soak_file, overrides,
                        plugin_search(this_program(), request.plugin_dirs))
            .experiment.cases;
    if (cases.size() != 1 || cases[0].replicas != 1) {
      throw Refusal(
          "--soak takes an experiment of one case with one replica, which every device then runs");
    }
  }
}

NodeFindings check_node(const Request& request, const RunContext& context, const fs::path& folder,
                        const std::function<void(const std::string&)>& on_tick) {
  return NodeRun(request, context, folder, on_tick).run();
}

}  // namespace plugbench::health

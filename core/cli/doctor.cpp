#include <plugbench/draft/backend.h>

#include <algorithm>

#include "core/cli/commands.hpp"
#include "core/cli/console.hpp"
#include "core/report/units.hpp"
#include "core/run/devices.hpp"

namespace plugbench {
namespace {

std::string section(const char* title, const std::vector<Row>& rows) {
  return rows.empty() ? "" : std::string("\n") + title + "\n" + table_text({{}, {}}, rows, 2);
}

std::string machine_text(const Machine& machine) {
  const Cgroup& cgroup = machine.cgroup;
  std::vector<Row> rows{
      {"system", machine.system},
      {"cpu", machine.cpu},
      {"cores",
       count_text(machine.online_cpus) + " online, " +
           count_text(std::ssize(machine.allowed_cpus)) + " allowed, " +
           (cgroup.cpu_cores ? "a quota of " + exact_text(*cgroup.cpu_cores) : "no quota")},
      {"threads", count_text(default_threads(machine)) + " by default"},
      {"memory",
       bytes_text(machine.memory_bytes) +
           (cgroup.memory_bytes ? ", limited to " + bytes_text(*cgroup.memory_bytes) : "")}};
  if (!machine.governor.empty()) {
    rows.push_back({"governor", machine.governor});
  }
  for (const auto& [name, value] : machine.variables) {
    rows.push_back({name, value});
  }
  return section("Machine", rows);
}

void add_devices(const std::string& backend, const Survey& survey, std::vector<Row>& rows) {
  if (survey.devices.empty()) {
    rows.push_back({backend, "not available: " + survey.unavailable});
  }
  for (size_t i = 0; i < survey.devices.size(); ++i) {
    Properties device = survey.devices[i];
    rows.push_back(
        {survey.accelerator ? backend + ":" + std::to_string(i) : backend, device["name"]});
    device.erase("name");
    for (const auto& [name, value] : device) {
      rows.push_back({"", std::string(name).append(": ").append(value)});
    }
  }
}

// Adds to `notes` what would make one card slower than it should be.
void inspect_cards(const std::string& backend, const Survey& survey,
                   std::vector<std::string>& notes) {
  for (size_t i = 0; i < survey.devices.size(); ++i) {
    Properties card = survey.devices[i];
    if (card.contains("pci_width") && card.contains("pci_max_width") &&
        card["pci_width"] != card["pci_max_width"]) {
      notes.push_back(backend + ":" + std::to_string(i) + " has " + card["pci_width"] + " of its " +
                      card["pci_max_width"] + " PCIe lanes, at least while it is idle");
    }
  }
}

std::string devices_text(const Host& host, std::vector<std::string>& notes) {
  const ScratchFolder scratch(std::filesystem::temp_directory_path());
  Devices devices(host, scratch.path());
  const FoundDevice best = devices.find({});
  std::vector<Row> rows;
  Properties libraries;
  for (const auto& [backend, outcome] : devices.surveyed()) {
    if (const std::optional<Survey>& survey = outcome.survey) {
      add_devices(backend, *survey, rows);
      inspect_cards(backend, *survey, notes);
      libraries.insert(survey->libraries.begin(), survey->libraries.end());
    } else {
      rows.push_back({backend, name_of(outcome.status) + ": " + outcome.error});
    }
  }
  rows.push_back({"auto", best.status == Status::ok ? "takes " + name_of(best.device)
                                                    : "finds no device to take"});
  std::vector<Row> versions;
  for (const auto& [name, version] : libraries) {
    versions.push_back({name, version});
  }
  return section("Devices", rows) + section("Libraries", versions);
}

std::string plugins_text(const Search& search, const Registry& registry) {
  std::vector<Row> rows;
  for (const SearchFolder& folder : search.folders) {
    std::error_code ignored;
    const bool there = std::filesystem::is_directory(folder.path, ignored);
    rows.push_back({folder.origin, folder.path.string() + (there ? "" : " (absent)")});
  }
  return section("Plugin folders", rows) + registry_problems(registry);
}

std::string disturbances_text(const Host& host, const std::vector<std::string>& of_devices) {
  constexpr double watched_seconds = 0.6;
  const Machine& machine = host.machine;
  const Counters before = read_counters(machine);
  const double start = now_seconds();
  while (now_seconds() < start + watched_seconds) {
    host.signals.wait(start + watched_seconds - now_seconds());
  }
  std::vector<std::string> notes = disturbance_notes(
      machine, default_threads(machine),
      {disturbance_between(before, read_counters(machine), now_seconds() - start, 0)});
  if (!machine.governor.empty() && machine.governor != "performance") {
    notes.push_back("the '" + machine.governor +
                    "' governor moves the clock with the load; 'performance' is steadier");
  }
  const auto allowed = static_cast<double>(machine.allowed_cpus.size());
  if (machine.cgroup.cpu_cores.value_or(allowed) < allowed) {
    notes.emplace_back("the CPU quota is below the allowed cores, so extra threads get throttled");
  }
  notes.insert(notes.end(), of_devices.begin(), of_devices.end());
  std::string text = "\nWhat would disturb a measurement\n";
  for (const std::string& note : notes) {
    text += paragraph("  ", note);
  }
  return notes.empty() ? text + "  nothing was found\n" : text;
}

}  // namespace

int doctor_command(const Search& search) {
  const Registry registry = discover(search);
  const Machine machine = read_machine();
  const Signals signals;
  const Host host{search.program, registry, machine, signals};
  print_result("plugbench " PLUGBENCH_VERSION "\n" + machine_text(machine));
  std::vector<std::string> of_devices;
  print_result(devices_text(host, of_devices) + plugins_text(search, registry));
  print_result(disturbances_text(host, of_devices));
  return 0;
}

}  // namespace plugbench

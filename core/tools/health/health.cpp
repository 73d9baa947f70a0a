#include "core/tools/health/health.hpp"

#include <format>

#include "core/base/formats/json_tree.hpp"
#include "core/base/system/process/console.hpp"
#include "core/base/text/refusal.hpp"
#include "core/base/text/units.hpp"
#include "core/host/supervisor/output_folder.hpp"
#include "core/tools/health/fleet.hpp"
#include "core/tools/health/judge.hpp"
#include "core/tools/health/node.hpp"
#include "core/tools/health/views.hpp"

namespace plugbench::health {
namespace {

namespace fs = std::filesystem;

constexpr const char* junit_file_name = "health.xml";
constexpr const char* page_file_name = "health.html";

Findings read_accepted(const fs::path& given) {
  constexpr size_t most_bytes = size_t{1} << 30U;
  const fs::path file = fs::is_directory(given) ? given / json_file_name : given;
  const std::string prefix = "--against: " + printable(file.string());
  if (!fs::is_regular_file(file) || fs::file_size(file) > most_bytes) {
    throw Refusal(prefix +
                  " is no file of `plugbench health`; give the folder that one of its runs wrote");
  }
  Findings findings{.format = 0};
  try {
    const ParsedJson json = parse_json(read_file(file));
    unpack_key(json, "format", findings.format);
    if (findings.format > file_format) {
      throw Refusal(prefix + " is from a newer plugbench; upgrade this one");
    }
    unpack(json, findings);
  } catch (const JsonError& error) {
    throw Refusal(prefix + " is damaged: " + error.what());
  }
  if (findings.format < 1 || findings.checks.empty() || findings.nodes.empty()) {
    throw Refusal(prefix +
                  " holds no checks; give the folder that a run of `plugbench health` wrote");
  }
  return findings;
}

void require_unused(const std::optional<fs::path>& out) {
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(out.value_or(""), absent)) {
    const std::string name = entry.path().filename();
    if (name == json_file_name || name == junit_file_name || name == page_file_name ||
        name.starts_with("soak-")) {
      throw Refusal("this would overwrite " + printable(entry.path().string()) +
                    "; choose another folder with --out");
    }
  }
}

}  // namespace

int check_health(const Invocation& invocation) {
  const Request& request = invocation.request;
  Findings findings{.plugbench = PLUGBENCH_VERSION};
  std::vector<Findings> accepted;
  for (const std::string& folder : invocation.accepted_folders) {
    if (accepted.emplace_back(read_accepted(folder)).verdict != Verdict::healthy) {
      findings.notes.push_back(
          std::format("{} was {}, so only its healthy checks count as accepted", folder,
                      name_of(accepted.back().verdict)));
    }
  }
  const Registry registry = discover(plugin_search(this_program(), request.plugin_dirs));
  const Machine machine = read_machine();
  static_cast<void>(default_threads(machine));  // which refuses a senseless OMP_NUM_THREADS
  check_request(request, registry);
  require_unused(invocation.out);
  const OutputFolder output(invocation.out, "health");
  const Signals signals;
  const RunContext context{registry, machine, signals, invocation.launching};

  findings.started = std::format(
      "{:%FT%TZ}", std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()));
  const Stopwatch stopwatch;
  std::string shown;
  const auto show = [&](const std::string& stage) {
    if (std::exchange(shown, stage) != stage) {
      print_message(std::format("{:>5}  {}\n", clock_text(stopwatch.seconds()), stage));
    }
  };
  if (invocation.launching.host_file || !invocation.launching.command.empty()) {
    check_fleet(request, context, output.path(), show, findings);
  } else {
    NodeFindings found = check_node(request, context, output.path(), show);
    for (Check& check : found.checks) {
      check.node = found.node.name;
    }
    findings.nodes = {std::move(found.node)};
    findings.checks = std::move(found.checks);
  }
  findings.seconds = stopwatch.seconds();
  judge(findings, accepted);

  replace_file(output.path() / json_file_name, compact_json_text(pack(findings)) + "\n",
               Durability::power_loss);
  replace_file(output.path() / junit_file_name, findings_junit(findings), Durability::power_loss);
  replace_file(output.path() / page_file_name, findings_html(findings), Durability::power_loss);
  print_message("Report: " + printable((output.path() / page_file_name).string()) + "\n\n");
  print_result(findings_text(findings));
  constexpr std::array exit_codes{0, 4, 1, 3};
  return exit_codes.at(static_cast<size_t>(findings.verdict));
}

}  // namespace plugbench::health

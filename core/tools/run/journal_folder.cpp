#include "core/tools/run/journal_folder.hpp"

#include <algorithm>
#include <format>
#include <ranges>

#include "core/base/system/files/io.hpp"
#include "core/base/text/differences.hpp"
#include "core/base/text/file_name.hpp"
#include "core/base/text/units.hpp"
#include "core/host/results/results_file.hpp"
#include "core/tools/read_results/read_results.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

constexpr const char* head_name = "run.json";

bool lacks_a_survey(const Conditions& conditions) {
  return std::ranges::any_of(conditions.cases, [](const auto& one) { return one.second.empty(); });
}

Conditions conditions_of(const Results& results, const Placements& placements) {
  const Environment& environment = results.environment;
  Conditions found{{{"--quick", results.quick ? "on" : "off"},
                    {"the CPU", environment.machine.cpu},
                    {"the number of usable cores", count_text(usable_cores(environment.machine))}}};
  for (const auto& [name, value] : environment.machine.variables) {
    found.shared["the variable " + name] = value;
  }
  for (const auto& [name, version] : environment.libraries) {
    found.software["the version of " + printable(name)] = version;
  }
  // By the file's name, so that an installation may move.
  for (const UsedPlugin& plugin : environment.plugins) {
    std::string& hashes = found.software["the SHA-256 of the plugin " +
                                         printable(fs::path(plugin.path).filename().string())];
    hashes.append(hashes.empty() ? "" : " and ").append(plugin.sha256);
  }
  for (const CaseResult& result : results.cases) {
    Properties& own = found.cases.emplace_back(result.config.id, settings_of(result.config)).second;
    for (const std::string key : {"name", "uuid"}) {
      if (result.device.contains(key)) {
        own["the device's " + key] = result.device.at(key);
      }
    }
    if (placements[found.cases.size() - 1].survey_failed) {
      own.clear();
    }
  }
  return found;
}

// A phrase for each change. One that several cases share is given once.
std::vector<std::string> changes_between(const Conditions& before, const Conditions& now) {
  std::map<std::string, Properties> earlier(before.cases.begin(), before.cases.end());
  std::map<std::string, std::vector<std::string>> ids_by_change;
  for (const auto& [id, own] : now.cases) {
    if (const auto found = earlier.extract(id); !found) {
      ids_by_change["the experiment has gained a case"].push_back(id);
    } else if (!found.mapped().empty()) {
      for (const std::string& change : changed_values(found.mapped(), own)) {
        ids_by_change[change].push_back(id);
      }
    }
  }
  for (const auto& [id, own] : earlier) {
    ids_by_change["the experiment has lost a case"].push_back(id);
  }

  // A survey that failed named no libraries, and left its back end unused.
  const auto software_of = [](const Conditions& side, const Conditions& other) {
    Properties software = side.software;
    if (lacks_a_survey(side)) {
      software.insert(other.software.begin(), other.software.end());
    }
    return software;
  };
  std::vector<std::string> changes = changed_values(before.shared, now.shared);
  std::ranges::move(changed_values(software_of(before, now), software_of(now, before)),
                    std::back_inserter(changes));
  for (const auto& [change, ids] : ids_by_change) {
    const int64_t more = std::ssize(ids) - 1;
    changes.push_back(std::format("{} ({}{})", change, in_quotes(ids.front()),
                                  more > 0 ? " and " + count_text(more) + " more" : ""));
  }
  if (changes.empty() &&
      !std::ranges::equal(std::views::keys(before.cases), std::views::keys(now.cases))) {
    changes.emplace_back("the cases are in another order");
  }
  return changes;
}

void refuse_changes(const std::vector<std::string>& changes, const fs::path& folder) {
  constexpr size_t most_listed = 20;
  std::string list;
  for (size_t i = 0; i < std::min(changes.size(), most_listed + 1); ++i) {
    list += "\n  " + (i < most_listed ? printable(changes[i]) : "and more");
  }
  if (!list.empty()) {
    throw Refusal("cannot resume " + folder.string() + ", because since that run began:" + list +
                  "\nUndo that, or start again in another folder with --out.");
  }
}

[[noreturn]] void refuse_to_resume(const fs::path& file, const std::string& cause) {
  throw Refusal("cannot resume: " + file.string() + " " + cause +
                "; start again in another folder with --out");
}

[[noreturn]] void refuse_damaged(const fs::path& file) {
  refuse_to_resume(file, fs::exists(file) ? "is damaged" : "is missing");
}

JournalHead read_head(const fs::path& file) try {
  const JournalHead ours{.plugbench = PLUGBENCH_VERSION};
  JournalHead head = ours;
  const ParsedJson json = parse_exact(fs::is_regular_file(file) ? read_file(file) : "");
  unpack_key(json, "format", head.format);
  unpack_key(json, "plugbench", head.plugbench);
  if (head.format != ours.format || head.plugbench != ours.plugbench) {
    refuse_to_resume(
        file, std::format(R"(is from plugbench "{}" in format {}, and this is "{}" with format {})",
                          printable(head.plugbench), head.format, ours.plugbench, ours.format));
  }
  unpack(json, head);
  require_json(json.size() == boost::pfr::tuple_size_v<JournalHead> && !head.folders.empty() &&
                   head.folders.size() == head.conditions.cases.size() &&
                   std::ranges::all_of(head.folders, is_plain_name),
               "sound");
  return head;
} catch (const JsonError&) {
  refuse_damaged(file);
}

JournalEntry read_entry(const EntryLog& log, size_t number, size_t case_count) try {
  auto entry = decode_message<JournalEntry>(log.read(number).value_or(""));
  require_json(entry.index < case_count && is_plain_name(entry.stem), "sound");
  return entry;
} catch (const JsonError&) {
  refuse_damaged(log.file(number));
}

}  // namespace

JournalFolder::JournalFolder(const OutputFolder& output) : folder_(output.journal_folder()) {
  if (fs::exists(folder_ / head_name) || log_.size() > 0) {
    head_ = read_head(folder_ / head_name);
  }
  std::map<size_t, size_t> repeats;  // by case
  for (size_t number = 0; number < log_.size(); ++number) {
    const JournalEntry& entry =
        earlier_.emplace_back(read_entry(log_, number, head_.folders.size()));
    repeats[entry.index] += entry.task == Task::measure && entry.outcome.repeat ? 1 : 0;
  }
  // results.json is about to be made again from the entries.
  const fs::path file = output.results_file();
  const Results stored = fs::exists(fs::symlink_status(file)) ? read_results(file) : Results();
  for (size_t index = 0; index < stored.cases.size(); ++index) {
    if (stored.cases[index].repeats.size() > repeats[index] ||
        (head_.folders.empty() && stored.cases[index].status != Status::pending)) {
      refuse_to_resume(file, "holds results that " + folder_.string() + " has no record of");
    }
  }
}

bool JournalFolder::holds_a_run() const {
  return !head_.folders.empty() && (log_.size() > 0 || !lacks_a_survey(head_.conditions));
}

void JournalFolder::begin(const Results& results, const Placements& placements,
                          const InputFiles& inputs) {
  const auto folders = std::views::transform(placements, &Placement::folder);
  head_ = {.plugbench = PLUGBENCH_VERSION,
           .started = results.started,
           .host = results.environment.machine.host,
           .folders = {folders.begin(), folders.end()},
           .conditions = conditions_of(results, placements),
           .inputs = inputs.hashes()};
  write_head();
}

std::vector<JournalEntry> JournalFolder::resume(const Results& results, Placements& placements,
                                                InputFiles& inputs) {
  for (size_t index = 0; index < std::min(placements.size(), head_.folders.size()); ++index) {
    if (placements[index].survey_failed && !head_.conditions.cases[index].second.empty()) {
      throw std::runtime_error("cannot resume: " + results.cases[index].error);
    }
    placements[index].folder = head_.folders[index];
  }
  Conditions conditions = conditions_of(results, placements);
  refuse_changes(changes_between(head_.conditions, conditions), folder_.parent_path());
  refuse_changes(inputs.resume(head_.inputs), folder_.parent_path());
  head_.conditions = std::move(conditions);
  head_.inputs = inputs.hashes();
  return std::exchange(earlier_, {});
}

std::string JournalFolder::finish_resuming(Results& results) {
  std::string& host = results.environment.machine.host;
  if (any_pending(results)) {
    int64_t kept = 0;
    for (const CaseResult& result : results.cases) {
      kept += std::ssize(result.repeats);
    }
    head_.notes.push_back(std::format("resumed at {}{}, with {} from before", results.started,
                                      head_.host != host ? " on " + host : "",
                                      counted(kept, "repeat")));
    write_head();
  }
  results.started = head_.started;
  host = results.environment.facts["host"] = head_.host;
  results.notes.insert(results.notes.end(), head_.notes.begin(), head_.notes.end());
  return any_pending(results) ? head_.notes.back() : "no repeat is missing";
}

void JournalFolder::set_inputs(const InputFiles& inputs) {
  head_.inputs = inputs.hashes();
  write_head();
}

void JournalFolder::write_head() const {
  fs::create_directories(folder_);
  replace_file(folder_ / head_name, encode_message(head_) + "\n", Durability::power_loss);
}

}  // namespace plugbench

#include "core/tools/views/overview.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/base/text/number.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/units.hpp"

namespace plugbench {
namespace {

using Words = std::vector<std::string>;

void add_once(Words& words, const std::string& word) {
  if (!word.empty() && std::ranges::find(words, word) == words.end()) {
    words.push_back(word);
  }
}

// The folders' names, with as many of their parents as it takes to tell them apart.
Words names_of(std::span<const Results> runs) {
  constexpr size_t most_parts = 4;
  Words names(runs.size());
  for (size_t parts = 1; parts <= most_parts; ++parts) {
    for (size_t i = 0; i < runs.size(); ++i) {
      const std::filesystem::path file = std::filesystem::absolute(runs[i].file).lexically_normal();
      const auto place = file.filename() == "results.json" ? file.parent_path() : file;
      const Words all(place.begin(), place.end());
      const auto kept = static_cast<ptrdiff_t>(std::min(parts, all.size()));
      names[i] = joined({all.end() - kept, all.end()}, "/");
    }
    if (std::set(names.begin(), names.end()).size() == names.size()) {
      return names;
    }
  }
  for (size_t i = 0; i < runs.size(); ++i) {
    names[i] = "run " + std::to_string(i + 1);
  }
  return names;
}

std::optional<double> change_from(const CaseResult& first, const CaseResult& later) {
  const auto work = [](const CaseResult& one) {
    const Case& config = one.config;
    return std::tie(config.model.type, config.phase, config.batch_size, config.replicas,
                    one.forward_macs, one.sample_tokens, one.new_tokens);
  };
  if (work(first) != work(later) || !first.samples_per_second || !later.samples_per_second) {
    return std::nullopt;
  }
  return later.samples_per_second->mean / first.samples_per_second->mean - 1;
}

void gather_cases(Overview& overview) {
  std::map<std::string, size_t> first_with_id;
  for (size_t run = 0; run < overview.runs.size(); ++run) {
    for (const CaseResult& result : overview.runs[run].cases) {
      const size_t first =
          first_with_id.emplace(result.config.id, overview.cases.size()).first->second;
      RunCase one{&result, run, overview.cases.size() + 1, result.config.id};
      if (overview.runs.size() > 1) {
        one.name += " (" + overview.run_names[run] + ")";
      }
      if (run > 0 && first < overview.runs[0].cases.size()) {
        one.change = change_from(*overview.cases[first].result, result);
      }
      overview.cases.push_back(one);
    }
  }
  std::vector<std::vector<const RunCase*>> by_id(overview.cases.size());
  for (const RunCase& one : overview.cases) {
    by_id[first_with_id.at(one.result->config.id)].push_back(&one);
  }
  for (const auto& same_id : by_id) {
    for (const RunCase* one : same_id) {
      const Case& config = one->result->config;
      const std::string name =
          config.model.type + (config.phase == PB_PHASE_TRAIN   ? " training"
                               : config.phase == PB_PHASE_INFER ? " inference"
                                                                : " generation");
      auto group = std::ranges::find(overview.groups, name, &CaseGroup::name);
      if (group == overview.groups.end()) {
        group = overview.groups.insert(group, {name});
      }
      group->cases.push_back(*one);
    }
  }
}

void write_titles(Overview& overview) {
  overview.settings = shared_settings(overview.runs);
  Words names;
  Words& setting = overview.subtitle;
  std::string started = overview.runs[0].started;
  if (started.size() == 20 && started[10] == 'T' && started.ends_with('Z')) {
    started = started.substr(0, 10) + " " + started.substr(11, 5) + " UTC";
  }
  add_once(setting, overview.runs.size() > 1 ? counted(std::ssize(overview.runs), "run") : started);
  for (const Results& run : overview.runs) {
    add_once(names, run.name);
    for (const CaseResult& result : run.cases) {
      const std::string device = text_at(result.device, "name");
      if (std::ranges::any_of(run.environment.gpus,
                              [&](const auto& gpu) { return text_at(gpu, "name") == device; })) {
        add_once(setting, device);
      }
    }
    add_once(setting, text_at(run.environment.facts, "cpu"));
  }
  overview.title = subjects_text(names.empty() ? overview.run_names : names);
  add_once(setting, text_at(overview.settings, "device"));
  add_once(setting, text_at(overview.settings, "precision"));
  for (const auto& [key, noun] : {std::pair{"threads", "thread"}, {"measure.repeats", "repeat"}}) {
    if (const auto count = parse_integer(text_at(overview.settings, key))) {
      setting.push_back(counted(*count, noun));
    }
  }
}

void write_headline(Overview& overview) {
  std::map<std::string, int64_t> failed;
  int64_t verified = 0;
  int64_t rated = 0;
  int64_t single = 0;
  int64_t disturbed = 0;
  for (const RunCase& one : overview.cases) {
    if (one.result->samples_per_second) {
      ++rated;
      verified += one.result->verified.value_or(false) ? 1 : 0;
      single += one.ci95() ? 0 : 1;
      disturbed += one.result->disturbances.empty() ? 0 : 1;
    } else {
      ++failed[name_of(one.result->status)];
    }
  }
  const int64_t total = std::ssize(overview.cases);
  if (failed.empty()) {
    overview.headline = success_text(total, verified);
  } else {
    overview.state = failed.size() == 1 && failed.contains("pending") ? OverallState::unfinished
                                                                      : OverallState::bad;
    Words counts;
    for (const auto& [status, count] : failed) {
      counts.push_back(count_text(count) + " " + (status == "pending" ? "unfinished" : status));
    }
    overview.headline = count_text(total - rated) + " of " + counted(total, "case") +
                        (total - rated == 1 ? " has" : " have") + " no rate: " + joined(counts) +
                        ".";
  }
  if (disturbed > 0) {
    overview.warnings.push_back(counted(disturbed, "case") + (disturbed == 1 ? " was" : " were") +
                                " disturbed, and cannot be compared.");
  }
  if (std::ranges::any_of(overview.runs, &Results::quick)) {
    overview.warnings.emplace_back("Results from --quick are unfit for comparisons.");
  } else if (single > 0) {
    overview.warnings.push_back(counted(single, "rate") + (single == 1 ? " comes" : " come") +
                                " from one repeat, which gives no interval.");
  }
  const auto margin = [](const RunCase& one) {
    const auto interval = one.ci95();
    return interval ? (*interval)[1] / one.rate() - 1 : 0;
  };
  constexpr double wide_margin = 0.1;
  if (const auto widest = std::ranges::max_element(overview.cases, {}, margin);
      margin(*widest) > wide_margin) {
    overview.warnings.push_back("The repeats disagree: intervals reach " +
                                margin_text(*widest->result) +
                                ". More repeats or a quieter machine would narrow them.");
  }
}

void fill_columns(Overview& overview) {
  const auto add = [&](const std::string& heading, const auto& cell) {
    ValueColumn column{heading};
    for (const RunCase& one : overview.cases) {
      column.cells.push_back(one.result->samples_per_second ? cell(one) : "");
    }
    if (!std::ranges::all_of(column.cells, &std::string::empty)) {
      overview.columns.push_back(std::move(column));
    }
  };
  add("samples/s", [](const RunCase& one) { return rate_text(one.rate()); });
  add("95% CI", [](const RunCase& one) { return margin_text(*one.result); });
  add("change", [](const RunCase& one) {
    return one.change ? (*one.change < 0 ? "" : "+") + percent_text(*one.change) : "";
  });
  for (const ResultColumn& quantity : result_columns(overview.runs)) {
    add(quantity.in_report.heading, [&](const RunCase& one) {
      const std::optional<double> value = quantity.value(*one.result);
      const std::string margin = margin_text(*one.result, quantity.interval_metric);
      return value ? quantity.in_report.text(*value) + (margin.empty() ? "" : " " + margin) : "";
    });
  }
}

void gather_notes(Overview& overview) {
  RemarkList failures;
  RemarkList notes;
  for (size_t run = 0; run < overview.runs.size(); ++run) {
    for (const std::string& note : overview.runs[run].notes) {
      notes.add("", note, overview.runs.size() > 1 ? overview.run_names[run] : "");
    }
  }
  for (const RunCase& one : overview.cases) {
    const CaseResult& result = *one.result;
    if (!result.samples_per_second) {
      const bool stopped = result.status == Status::pending && result.error.empty();
      failures.add(name_of(result.status),
                   stopped
                       ? "the run had finished " + counted(std::ssize(result.repeats), "repeat") +
                             "; `plugbench run --resume` runs the rest"
                       : result.error,
                   one.name);
    }
    for (const std::string& note : notes_apart_from_unchecked(result)) {
      notes.add("", note, one.name);
    }
    for (const std::string& part : result.verification.unchecked) {
      notes.add("", "not checked: " + part, one.name);
    }
  }
  for (const RunCase& one : overview.cases) {
    for (const auto& [name, reason] : one.result->unmeasured) {
      if (one.result->samples_per_second) {
        notes.add("", joined({name, reason}, " was not measured: "), one.name);
      }
    }
  }
  overview.failures = failures.all();
  overview.notes = notes.all();
  for (Remark& note : overview.notes) {
    if (note.subjects.size() == overview.cases.size()) {
      note.subjects.clear();
    }
  }
}

// By section, which orders them, and name.
using EnvironmentValues = std::map<std::pair<int, std::string>, std::string>;

EnvironmentValues facts_of(const Results& run) {
  constexpr size_t hash_digits = 12;
  const Environment& environment = run.environment;
  EnvironmentValues facts;
  const auto add = [&](int section, const std::string& prefix, const Properties& texts) {
    for (const auto& [key, value] : texts) {
      const auto bytes = key.ends_with("_bytes") ? parse_real(value) : std::nullopt;
      std::string name = bytes ? key.substr(0, key.rfind('_')) : key;
      std::ranges::replace(name, '_', ' ');
      facts[{section, prefix + name}] = bytes ? size_text(*bytes) : value;
    }
  };
  facts[{0, "started"}] = run.started;
  add(1, "", environment.facts);
  for (size_t i = 0; i < environment.gpus.size(); ++i) {
    add(2, "GPU " + std::to_string(i) + " ", environment.gpus[i]);
  }
  add(3, "", environment.libraries);
  for (const auto& [name, value] : environment.machine.variables) {
    facts[{4, name}] = value;
  }
  for (const UsedPlugin& plugin : environment.plugins) {
    facts[{5, "plugin " + plugin.name}] =
        plugin.version + ", SHA-256 " + plugin.sha256.substr(0, hash_digits);
  }
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return facts;
}

void gather_environment(Overview& overview) {
  std::map<EnvironmentValues::key_type, Words> values;
  for (size_t run = 0; run < overview.runs.size(); ++run) {
    for (const auto& [key, value] : facts_of(overview.runs[run])) {
      values.try_emplace(key, overview.runs.size(), "none").first->second[run] = value;
    }
  }
  for (auto& [key, by_run] : values) {
    if (std::ranges::count(by_run, by_run[0]) == std::ssize(by_run)) {
      by_run.resize(1);
    }
    overview.environment.push_back({key.second, std::move(by_run)});
  }
}

}  // namespace

std::vector<std::string> RunCase::caveats() const {
  Words words;
  if (result->samples_per_second && !result->verified.value_or(false)) {
    words.emplace_back("not verified");
  }
  if (result->samples_per_second && !result->disturbances.empty()) {
    words.emplace_back("disturbed");
  }
  return words;
}

std::vector<const RunCase*> CaseGroup::ranked() const {
  std::vector<const RunCase*> rated;
  for (const RunCase& one : cases) {
    if (one.result->samples_per_second) {
      rated.push_back(&one);
    }
  }
  std::ranges::sort(rated, {},
                    [](const RunCase* one) { return std::pair(-one->rate(), one->number); });
  return rated;
}

Overview::Overview(std::span<const Results> all) : runs(all), run_names(names_of(all)) {
  gather_cases(*this);
  write_titles(*this);
  write_headline(*this);
  fill_columns(*this);
  gather_notes(*this);
  gather_environment(*this);
}

std::vector<std::string> notes_apart_from_unchecked(const CaseResult& result) {
  Words notes = result.notes;
  for (const std::string& part : result.verification.unchecked) {
    std::erase(notes, "not verified: " + part);
  }
  return notes;
}

std::string subjects_text(const std::vector<std::string>& subjects) {
  constexpr ptrdiff_t most_named = 3;
  if (std::ssize(subjects) <= most_named + 1) {
    return joined(subjects);
  }
  return joined({subjects.begin(), subjects.begin() + most_named}) + " and " +
         counted(std::ssize(subjects) - most_named, "other");
}

}  // namespace plugbench

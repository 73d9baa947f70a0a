#include "core/tools/views/results_table.hpp"

#include <algorithm>
#include <set>

#include "core/base/text/number.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/terminal.hpp"
#include "core/base/text/units.hpp"
#include "core/tools/views/block_sums.hpp"
#include "core/tools/views/columns.hpp"

namespace plugbench {
namespace {

// A table with a row for each case, led by its id.
class CaseTable {
 public:
  explicit CaseTable(const Results& results) : cases_(&results.cases), rows_(cases_->size()) {
    add({"case"}, [](const CaseResult& one) { return one.config.id; });
  }

  void add(const Column& column, const std::function<std::string(const CaseResult&)>& cell) {
    size_t widest = 0;
    for (size_t i = 0; i < rows_.size(); ++i) {
      widest = std::max(widest, display_width(rows_[i].emplace_back(cell((*cases_)[i]))));
    }
    width_ += widest == 0 ? 0 : std::max(widest, display_width(column.heading)) + gap;
    columns_.push_back(column);
  }

  [[nodiscard]] bool fits() const { return width_ <= terminal_columns + gap; }
  [[nodiscard]] size_t width() const { return width_; }
  [[nodiscard]] std::string text() const { return table_text(columns_, rows_); }

 private:
  static constexpr size_t gap = 2;

  const std::vector<CaseResult>* cases_;
  std::vector<Column> columns_;
  std::vector<Row> rows_;
  size_t width_ = 0;
};

// The main settings go in the title where all cases share them, and otherwise get a column.
struct MainSetting {
  std::string key;
  std::string heading;
  std::string noun;  // for a count
};

const std::vector<MainSetting>& main_settings() {
  static const std::vector<MainSetting> all{{"device", "device"},
                                            {"phase", "phase"},
                                            {"precision", "precision"},
                                            {"batch_size", "batch"},
                                            {"threads", "threads", "thread"},
                                            {"replicas", "replicas", "replica"},
                                            {"measure.repeats", "repeats", "repeat"}};
  return all;
}

bool is_in_id(const CaseResult& one, const std::string& key) {
  return one.config.id.find(" " + key + "=") != std::string::npos;
}

std::string title_text(const Results& results, const Properties& shared) {
  std::vector<std::string> parts;
  for (const auto& [key, heading, noun] : main_settings()) {
    const std::optional<int64_t> count = parse_integer(text_at(shared, key));
    if (count && (key != "replicas" || count > 1)) {
      parts.push_back(noun.empty() ? heading + " " + count_text(*count) : counted(*count, noun));
    } else if (!count && shared.contains(key)) {
      parts.push_back(shared.at(key));
    }
  }
  std::set<std::string> gpus;
  for (const CaseResult& one : results.cases) {
    if (one.device.contains("name") &&
        std::ranges::count(results.environment.gpus, one.device) > 0) {
      gpus.insert(one.device.at("name"));
    }
  }
  std::vector<std::string> hardware(gpus.begin(), gpus.end());
  hardware.push_back(text_at(results.environment.facts, "cpu"));
  return wrapped(results.name + ": ", joined(parts), 2) + wrapped("", joined(hardware), 2) + "\n";
}

void add_differing_settings(CaseTable& table, const Results& results, const Properties& shared) {
  for (const MainSetting& setting : main_settings()) {
    const auto named = [&](const CaseResult& one) { return is_in_id(one, setting.key); };
    if (!shared.contains(setting.key) && !std::ranges::all_of(results.cases, named)) {
      table.add({setting.heading, Align::right},
                [&](const CaseResult& one) { return text_at(one.settings, setting.key); });
    }
  }
}

// As `--set` takes them.
std::string assignments_text(const Properties& settings) {
  std::vector<std::string> words;
  for (const auto& [key, value] : settings) {
    words.push_back(joined({key, value}, "="));
  }
  return joined(words, " ");
}

std::string status_text(const CaseResult& one) {
  if (one.status == Status::pending && !one.repeats.empty()) {
    return "pending " + std::to_string(one.repeats.size()) + "/" +
           text_at(one.settings, "measure.repeats");
  }
  return name_of(one.status);
}

std::string verified_text(const CaseResult& one) {
  const bool judged = one.verified.has_value() || !one.verification.unchecked.empty();
  return one.verified == true ? "yes" : (judged ? "no" : "");
}

std::string subject_of(const std::vector<std::string>& ids, size_t case_count) {
  if (ids.size() == 1) {
    return ids[0];
  }
  if (ids.size() == case_count) {
    return "every case";
  }
  return ids[0] + " and " + (ids.size() == 2 ? ids[1] : counted(std::ssize(ids) - 1, "other"));
}

std::string times_text(const char* opening, const Metrics& seconds_by_name) {
  std::string times;
  for (const auto& [name, seconds] : seconds_by_name) {
    times.append(times.empty() ? "" : ", ").append(name + " ").append(duration_text(seconds));
  }
  return times.empty() ? "" : wrapped(opening, times, 6);
}

std::string replicas_text(const std::vector<ReplicaTimes>& replicas) {
  std::vector<Row> rows;
  rows.reserve(replicas.size());
  for (const ReplicaTimes& replica : replicas) {
    rows.push_back({std::to_string(rows.size()), replica.host,
                    replica.gpu ? std::to_string(*replica.gpu) : "",
                    duration_text(replica.step_seconds), duration_text(replica.waiting_seconds)});
  }
  return rows.empty() ? ""
                      : table_text({{"replica"},
                                    {"machine"},
                                    {"GPU"},
                                    {"own step", Align::right},
                                    {"waiting", Align::right}},
                                   rows, 2);
}

}  // namespace

std::string remarks_text(const Results& results) {
  RemarkList failures;
  RemarkList notes;
  for (const std::string& note : results.notes) {
    notes.add("", note, "");
  }
  for (const CaseResult& one : results.cases) {
    if (!one.error.empty()) {
      failures.add(name_of(one.status), one.error, one.config.id);
    }
    for (const std::string& note : one.notes) {
      notes.add("", note, one.config.id);
    }
  }
  const auto opening = [&](const Remark& remark) {
    const std::vector<std::string>& ids = remark.subjects;
    return ids.empty() ? "  " : "  " + subject_of(ids, results.cases.size()) + ": ";
  };
  std::string failed;
  for (const Remark& failure : failures.all()) {
    // An error keeps its own lines, so that it can be searched for.
    failed += paragraph(opening(failure), failure.status + ": " + failure.text);
  }
  std::string noted;
  for (const Remark& note : notes.all()) {
    noted += wrapped(opening(note), note.text, 6);
  }
  return (failed.empty() ? "" : "\nFailures\n" + failed) +
         (noted.empty() ? "" : "\nNotes\n" + noted);
}

std::string results_table(const Results& results) {
  const Properties shared = shared_settings({&results, 1});
  const bool all_well = std::ranges::all_of(results.cases, [](const CaseResult& one) {
    return one.status == Status::ok && one.verified == true;
  });
  CaseTable table(results);
  add_differing_settings(table, results, shared);
  if (!all_well) {
    table.add({"status"}, status_text);
    table.add({"verified"}, verified_text);
  }

  using Topic = ResultColumn::Topic;
  const std::vector<ResultColumn> quantities = result_columns({&results, 1});
  const auto with_topic = [&](CaseTable wider, Topic topic) {
    if (topic == Topic::speed) {
      wider.add({"samples/s", Align::right}, [](const CaseResult& one) {
        return one.samples_per_second ? number_text(one.samples_per_second->mean) : "";
      });
      wider.add({"95% CI", Align::right}, [](const CaseResult& one) { return margin_text(one); });
    }
    for (const ResultColumn& quantity : quantities) {
      if (quantity.topic == topic) {
        wider.add({quantity.in_terminal.heading, Align::right}, [&](const CaseResult& one) {
          const std::optional<double> value = quantity.value(one);
          return value ? quantity.in_terminal.text(*value) : "";
        });
        wider.add({"95% CI", Align::right}, [&](const CaseResult& one) {
          return margin_text(one, quantity.interval_metric);
        });
      }
    }
    return wider;
  };
  // A topic that has no room goes into a further table, whole, unless it is the first to show.
  std::string text = title_text(results, shared);
  bool shows_any = false;
  for (const Topic topic :
       {Topic::tokens, Topic::speed, Topic::latency, Topic::cost, Topic::quality}) {
    const CaseTable wider = with_topic(table, topic);
    const bool adds = wider.width() > table.width();
    const bool stays = wider.fits() || !adds || !shows_any;
    shows_any = shows_any || adds || topic == Topic::speed;
    text += stays ? "" : table.text() + "\n";
    table = stays ? wider : with_topic(CaseTable(results), topic);
  }
  const int64_t count = std::ssize(results.cases);
  return text + table.text() + (all_well ? "\n" + success_text(count, count) + "\n" : "") +
         remarks_text(results);
}

std::string plan_table(const Results& results) {
  const Properties shared = shared_settings({&results, 1});
  std::string differing;
  for (const CaseResult& one : results.cases) {
    Properties own = one.settings;
    std::erase_if(own,
                  [&](auto& it) { return shared.contains(it.first) || is_in_id(one, it.first); });
    differing += own.empty() ? "" : wrapped("  " + one.config.id + ": ", assignments_text(own), 6);
  }
  CaseTable table(results);
  table.add({"status"}, [](const CaseResult& one) {
    return one.status == Status::pending ? "ready" : name_of(one.status);
  });
  const auto add = [&](const char* heading, auto Plan::* member, const auto& text) {
    table.add({heading, Align::right},
              [&](const CaseResult& one) { return one.plan ? text(*one.plan.*member) : ""; });
  };
  add("parameters", &Plan::parameters, count_text);
  add("MACs/sample", &Plan::forward_macs, count_text);
  add("memory", &Plan::memory_bytes, bytes_text);
  add("available", &Plan::available_bytes, bytes_text);
  return title_text(results, shared) + table.text() + "\nSettings of every case\n" +
         wrapped("  ", assignments_text(shared), 2) +
         (differing.empty() ? "" : "\nSettings that differ\n" + differing) + remarks_text(results);
}

std::string details_text(const Results& results) {
  std::string text;
  for (const CaseResult& one : results.cases) {
    if (!one.data) {
      continue;
    }
    std::vector<Row> rows;
    for (const LayerResult& layer : sum_over_blocks(one.layers)) {
      rows.push_back({layer.name, layer.pass, layer.implementation});
    }
    text += paragraph("", one.config.id) +
            table_text({{"layer"}, {"pass"}, {"implementation"}}, rows, 2) +
            replicas_text(one.replicas) +
            times_text("  outside the timed steps: ", one.setup_seconds) +
            times_text("  loading a batch: ", one.load_seconds) + "\n";
  }
  return text;
}

std::string artifacts_text(const Results& results, const std::filesystem::path& folder) {
  constexpr size_t most_listed = 8;
  std::vector<Row> rows;
  for (const CaseResult& result : results.cases) {
    for (const auto& [name, file] : result.artifacts) {
      if (name != "log" && name != "choices") {
        rows.push_back({name, (folder / file).string()});
      }
    }
  }
  const size_t unlisted = rows.size() - std::min(rows.size(), most_listed);
  rows.resize(rows.size() - unlisted);
  return (rows.empty() ? "" : table_text({{}, {}}, rows, 2)) +
         (unlisted == 0 ? ""
                        : "  and " + std::to_string(unlisted) + " more, in the cases' folders\n");
}

}  // namespace plugbench

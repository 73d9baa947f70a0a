// The journal from which a run is resumed, as files in its output folder: resume/run.json, and
// resume/N.jsonl for the Nth worker that finished. Each file appears in one step.
#pragma once

#include "core/base/system/files/entry_log.hpp"
#include "core/host/supervisor/supervisor.hpp"

namespace plugbench {

// All that must stay the same for repeats to count as observations of one thing.
// Keys are phrases for people, such as "batch_size" or "the SHA-256 of the plugin fcn.so".
struct Conditions {
  Properties shared;
  Properties software;  // the plugins and libraries in use
  // By id, in the experiment's order. A case whose survey failed has run nothing, and has none.
  std::vector<std::pair<std::string, Properties>> cases;
};

// resume/run.json
struct JournalHead {
  int format = 2;
  std::string plugbench;  // its version, since no other one reads a journal
  std::string started;
  std::string host;
  std::vector<std::string> notes;    // one for each time that the run was resumed
  std::vector<std::string> folders;  // of the cases
  Conditions conditions;
  Properties inputs;  // from InputFiles
};

class JournalFolder final : public Journal {
 public:
  // Reads what an earlier run left. Throws Refusal where that is damaged, is of another version of
  // plugbench, or lacks something that results.json holds.
  explicit JournalFolder(const OutputFolder& output);

  // A run that got no further than a failed survey has nothing to keep.
  [[nodiscard]] bool holds_a_run() const override;
  void begin(const Results& results, const Placements& placements,
             const InputFiles& inputs) override;
  std::vector<JournalEntry> resume(const Results& results, Placements& placements,
                                   InputFiles& inputs) override;
  std::string finish_resuming(Results& results) override;
  void set_inputs(const InputFiles& inputs) override;
  void append(const std::string& encoded_entry) override { log_.append(encoded_entry); }

 private:
  void write_head() const;

  std::filesystem::path folder_;
  EntryLog log_{folder_};
  JournalHead head_;
  std::vector<JournalEntry> earlier_;  // the entries that were read
};

}  // namespace plugbench

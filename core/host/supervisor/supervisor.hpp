// Takes an experiment's cases through their workers. No plugin's code runs in this process.
//
// All here start from pending cases. When one throws (Interrupted, or on a full disk), the
// results hold all that had finished.
#pragma once

#include "core/base/system/files/throttled_file.hpp"
#include "core/host/supervisor/output_folder.hpp"
#include "core/host/supervisor/placement.hpp"

namespace plugbench {

// Whoever shows a run while it goes on.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void note(const std::string& sentence) = 0;
  // A worker starts on results.cases[index]. `results` stays where it is until `finished`.
  virtual void started(const Results& results, size_t index, Task task) = 0;
  virtual void heard(const Record& record) = 0;
  virtual void tick() = 0;      // a few times a second
  virtual void finished() = 0;  // the case holds what came of it
};

// What one worker found.
struct JournalEntry {
  size_t index = 0;  // of the case
  Task task = Task::measure;
  std::string stem;  // of the worker's files
  Outcome outcome;
};

// Keeps what each worker found, so that a run can be resumed. It hears of everything before
// results.json shows it.
class Journal {
 public:
  virtual ~Journal() = default;
  [[nodiscard]] virtual bool holds_a_run() const = 0;
  // Both take cases that are placed and have not run. `resume` gives them their earlier folders,
  // writes nothing, and throws Refusal if the conditions or the inputs have changed.
  virtual void begin(const Results&, const Placements&, const InputFiles&) = 0;
  virtual std::vector<JournalEntry> resume(const Results&, Placements&, InputFiles&) = 0;
  // Once those entries are in the results: gives them the earlier run's start, host and notes, and
  // returns a sentence on what is left.
  virtual std::string finish_resuming(Results& results) = 0;
  virtual void set_inputs(const InputFiles& inputs) = 0;
  virtual void append(const std::string& encoded_entry) = 0;
};

bool any_pending(const Results& results);

// Only plans. A case that could run stays pending.
void plan_cases(Results& results, const RunContext& context, Observer& observer);

// Runs one worker at a time, in the order that its caller chooses. It saves the results as they
// grow, once no work is left, and when it is destroyed.
class Supervisor {
 public:
  // Places the cases. With a journal, it takes up the run that the journal holds, if any, and adds
  // each worker to it; then it throws Refusal, with nothing written, if the conditions differ.
  Supervisor(Results& results, const RunContext& context, OutputFolder& output, Observer& observer,
             Journal* journal = nullptr);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  // Fails now the cases from `first` on whose model, target, weights or data would fail them in
  // their turn. The case that runs first needs no such check: its own workers make it before any
  // step.
  void check_early(size_t first);
  // Each of these does nothing where the case has no need of it, or has failed.
  void tune(size_t index);
  void repeat(size_t index, Task task = Task::measure);
  // One more than `measure.repeats` asks for, of a case that has ended ok.
  void add_repeat(size_t index);
  // In a worker of its own, so that no published step is traced. The case must have ended ok.
  void trace(size_t index);

  // With no tuning given, the case can be tuned again.
  void set_tuning(size_t index, const std::optional<Tuned>& tuned);
  // Both are for a run with no journal, and need a config with the components and the device of the
  // case at `index`.
  void set_config(size_t index, const Case& config);
  // Appends a case that shares that one's tuning, and returns its index.
  size_t add_variant(size_t index, const Case& config);
  // Ends a pending case as failed, in a run with no journal.
  void give_up(size_t index, const std::string& error);
  // To take turns with another run: counts the cool-down from that one's last worker, if it came
  // later, and keeps that one's results from lagging while this one works.
  void take_turn_after(Supervisor& other);

 private:
  void replay(std::vector<JournalEntry> entries);
  [[nodiscard]] std::filesystem::path folder_of(size_t index) const {
    return output_.path() / placements_[index].folder;
  }
  [[nodiscard]] Job job_for(size_t index, Task task) const;
  void measure(size_t index, Task task);
  void keep_tuning(size_t index, const std::optional<Tuned>& tuned);
  void perform(size_t index, Job job, const std::string& stem);
  void enter(JournalEntry entry);
  void save(size_t index, size_t new_bytes = 0);
  void save_during(double wait_seconds);
  void cool_down(double seconds);

  Results& results_;
  const RunContext& context_;
  OutputFolder& output_;
  Observer& observer_;
  Journal* journal_;
  ThrottledFile file_;
  Supervisor* other_run_ = nullptr;
  Placements placements_;
  std::optional<InputFiles> inputs_;
  std::optional<double> rested_since_seconds_;
  bool adds_repeats_ = false;  // so no worker is known to be the last
};

}  // namespace plugbench

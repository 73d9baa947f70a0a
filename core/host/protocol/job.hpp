// What the supervisor asks of a worker, and what comes back. The job is a file that the worker
// reads; the answers are records, one line of JSON each, that it appends to a file of its own.
#pragma once

#include <boost/describe/enum.hpp>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/host/experiment_schema/case.hpp"
#include "core/host/results/results.hpp"

namespace plugbench {

BOOST_DEFINE_ENUM_CLASS(
    Task,
    survey,   // answers with a DeviceSurvey; needs only `backend_file` and the back end's name
    plan,     // answers with a Plan, and allocates nothing large
    tune,     // answers with Tuned
    measure,  // answers with a Plan, any number of Progress, StepLog and Evaluation, and a Repeat
    trace,    // the same, for a few steps that count for nothing; leaves `trace_file_name`
    profile,  // as `measure`, with a long profile of the layers in place of a short one
    load)     // answers with a Plan and with a Repeat of the loader alone, for `measure.seconds`

// The other tasks run in one process, whatever the case's replicas.
constexpr bool takes_steps(Task task) {
  return task == Task::measure || task == Task::trace || task == Task::profile;
}

inline constexpr const char* collective_name = "mpi";
inline constexpr const char* trace_file_name = "trace.json";  // in the artifact folder

// How the replicas of a case are started. It comes from the command line alone, because an
// experiment file must not be able to start a program.
struct Launching {
  std::optional<std::filesystem::path> host_file;
  std::vector<std::string> command;  // empty for the collective's own
  int32_t machines = 1;
  std::vector<std::string> host_names;  // those in the file, in its order
};

struct Job {
  Task task = Task::measure;
  Case config;  // its device is never "auto"
  std::filesystem::path backend_file;
  std::filesystem::path model_file;
  std::filesystem::path dataset_file;
  std::filesystem::path optimizer_file;
  std::filesystem::path collective_file;  // empty for one replica
  Launching launching;
  int32_t rank = 0;
  std::optional<Properties> choices;  // from a tuning worker
  // Where weights and other artifacts go. Only a case's first repeat has one.
  std::optional<std::filesystem::path> artifact_folder;
  // As an earlier worker measured it, with this device, precision and number of threads.
  std::optional<Roof> roof;
  bool measures_roof = false;  // where none is given
  std::filesystem::path record_file;
};

// What a back end has to offer on this machine.
struct DeviceSurvey {
  int64_t priority = 0;
  bool tunes = false;
  bool accelerator = false;  // it has queues and memory of its own
  std::vector<Properties> devices;
  std::string unavailable;  // the reason that there is no device
  Properties libraries;
};

// A heartbeat, written when work has advanced and never on a timer, a few times a second at most.
struct Progress {
  std::string stage;    // for people to read: "loading", "compiling", "warming up", "measuring", …
  std::string culprit;  // the component whose code runs next, such as "model 'fcn5'"
  double fraction = 0;  // of the timed steps
};

struct StepLog {
  int64_t step = 0;
  std::optional<double> loss;
  double samples_per_second = 0;
};

// Something that happened to the worker's process. All but a suspension are its last record.
struct Incident {
  enum class Kind {
    suspended,  // it was stopped or frozen, or the machine slept, so its times are void
    signalled,  // another process sent it a fatal signal
    crashed,
    exited,  // a plugin called exit()
  };

  Kind kind = Kind::crashed;
  std::string culprit;  // for a crash or an exit: the innermost plugin on the thread's stack
};

// The last record of a worker that did not crash, exit early or hang.
struct End {
  enum class Cause {
    own,       // the case itself, and also when nothing failed
    storage,   // a full or failing disk
    exchange,  // a call of the collective, which fails when another replica or the network has
  };

  Status status = Status::ok;  // or unsupported, failed, diverged, wrong or oom
  std::string error;
  Cause cause = Cause::own;
};

// A replica's sign of life, a few times a second while it does nothing but wait for the others.
struct Waiting {};

using Record = std::variant<DeviceSurvey, Tuned, Plan, Progress, StepLog, Evaluation, Repeat, End,
                            Waiting, Incident>;

void write_job(const Job& job, const std::filesystem::path& file);
Job read_job(const std::filesystem::path& file);
// One line, with no newline in it.
std::string encode(const Record& record);
// Throws on a line that is not a record.
Record decode(const std::string& line);

}  // namespace plugbench

// What passes between the processes of `health`. A job is an argument, and the answers are lines on
// standard output. Both pass through any launcher, so the nodes need no folder in common.
#pragma once

#include "core/base/system/files/log_file.hpp"
#include "core/base/system/process/child.hpp"
#include "core/base/system/time/stopwatch.hpp"
#include "core/tools/health/findings.hpp"
#include "core/tools/health/health.hpp"

namespace plugbench::health {

BOOST_DEFINE_ENUM_CLASS(Duty,
                        start,  // becomes `command`, behind mpirun if there is a `collective_file`
                        identify,   // answers with its identity
                        node,       // checks its whole machine
                        compute,    // checks one device's products and memory
                        transfer,   // checks one GPU's copies, and reads its attributes
                        watch,      // counts errors until it is asked to end
                        allreduce,  // among the `devices` of one machine, a process for each
                        links)      // among machines, a process for each

struct Assignment {
  Duty duty = Duty::start;
  Request request;
  int32_t parent = 0;          // with which it dies, unless a launcher is between them
  std::vector<int32_t> ranks;  // any other of a launcher's processes does nothing
  std::string backend;
  std::filesystem::path backend_file;
  std::vector<int32_t> devices;  // indices; the first is its own, and the others are peers
  std::string device_name;
  int32_t threads = 1;
  std::filesystem::path collective_file;
  std::vector<std::string> command;
  int32_t processes = 1;
  std::optional<std::filesystem::path> host_file;
  bool takes_turns = false;  // pairs of nodes do, where some share their processors
};

struct Identity {
  std::string host;
  std::string kernel;  // the same for containers on one machine
  std::string network;
  int32_t processes = 1;  // that its launcher started

  bool operator==(const Identity& other) const {
    return host == other.host && kernel == other.kernel && network == other.network;
  }
};
Identity own_identity();

// Any message is a sign of life.
struct Message {
  int32_t rank = 0;
  std::string stage;  // what it does from now on, if that has changed
  std::optional<Identity> identity;
  std::optional<Node> node;
  std::vector<Check> checks;
  std::vector<Link> links;  // whose ends are ranks
  Metrics attributes;
  std::vector<std::string> notes;
  bool is_last = false;
};

void send(Message message);

// The words that start this program on an assignment.
std::vector<std::string> command_for(const Assignment& assignment);
Assignment decode_assignment(const std::string& text);

// A child of ours, which may be a launcher of many, and all that they have said.
class Messenger {
 public:
  // The log takes its output. With `cpus`, it is bound to those.
  Messenger(Assignment assignment, std::filesystem::path log,
            const std::vector<int32_t>& cpus = {});

  // Reads on. Returns whether it has ended, or was stopped for its silence.
  bool poll(double timeout_seconds);
  // Asks it to end, and reads its last words.
  void stop();

  [[nodiscard]] bool has_finished(int32_t rank = 0) const { return finished_.contains(rank); }
  [[nodiscard]] double cpu_seconds() const { return exit_.value_or(Exit{}).cpu_seconds; }
  [[nodiscard]] const std::string& stage() const { return stage_; }
  // To follow its name: why it gave no whole answer.
  [[nodiscard]] std::string failure() const;

  std::vector<Message> messages;

 private:
  void read();
  void add_piece(std::string_view piece);

  std::filesystem::path log_;
  std::unique_ptr<Child> child_;
  LineReader lines_{log_};
  std::map<std::string, std::string> pieces_;  // by sender, of the message that is not yet whole
  std::set<int32_t> finished_;
  std::string stage_;
  std::string other_output_;
  Stopwatch silence_;
  std::optional<double> silent_seconds_;
  std::optional<Exit> exit_;
};

}  // namespace plugbench::health

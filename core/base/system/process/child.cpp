#include "core/base/system/process/child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <list>
#include <system_error>

#include "core/base/system/files/io.hpp"
#include "core/base/system/machine/cgroup.hpp"

namespace plugbench {
namespace {

struct SpawnSettings {
  SpawnSettings() {
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
  }
  SpawnSettings(const SpawnSettings&) = delete;
  SpawnSettings& operator=(const SpawnSettings&) = delete;
  ~SpawnSettings() {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  }

  posix_spawn_file_actions_t actions{};
  posix_spawnattr_t attributes{};
};

// The hub's token is left out: a plugin could print it into a log, and a launcher such as srun
// would carry it to other machines.
std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!changes.contains(name) && name != "HF_TOKEN" && name != "HUGGING_FACE_HUB_TOKEN") {
      entries.emplace_back(*entry);
    }
  }
  for (const auto& [name, value] : changes) {
    entries.emplace_back(name).append("=").append(value);
  }
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) {
    pointers.push_back(word.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

double seconds_of(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) * 1e-6;
}

// Reading never blocks.
struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
      throw_errno("cannot make a pipe");
    }
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
    fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  }

  Descriptor reader;
  Descriptor writer;
};

class CapturedChild {
 public:
  CapturedChild(const Launch& launch, Captured& captured)
      : captured_(captured),
        reports_progress_(launch.reports_progress),
        child_(with_pipes(launch)) {}

  // Returns whether it is still at work.
  bool poll(double timeout_seconds) {
    constexpr size_t kept_output_bytes = size_t{1} << 16U;
    constexpr size_t most_answer_bytes = size_t{1} << 24U;
    // First, so that all that it wrote is there if it has ended.
    captured_.exit = child_.poll();
    if (const std::string bytes = read_available(answer_.reader); !bytes.empty()) {
      captured_.answer += bytes;
      start_seconds_ = reports_progress_ ? now_seconds() : start_seconds_;
    }
    std::string& output = captured_.output;
    output += read_available(output_.reader, 16 * kept_output_bytes);
    output.erase(0, output.size() - std::min(output.size(), kept_output_bytes));
    captured_.answer_too_large = captured_.answer.size() > most_answer_bytes;
    return !captured_.exit && !captured_.answer_too_large &&
           now_seconds() - start_seconds_ <= timeout_seconds;
  }

 private:
  [[nodiscard]] Launch with_pipes(Launch launch) const {
    launch.descriptors.insert({{STDOUT_FILENO, output_.writer.get()},
                               {STDERR_FILENO, output_.writer.get()},
                               {answer_descriptor, answer_.writer.get()}});
    return launch;
  }

  Captured& captured_;
  bool reports_progress_;
  Pipe output_;
  Pipe answer_;
  Child child_;
  double start_seconds_ = now_seconds();
};

}  // namespace

std::string describe(const Exit& exit) {
  if (exit.signal == 0) {
    return "exited with code " + std::to_string(exit.code);
  }
  return "was killed by signal " + std::to_string(exit.signal) + " (" + strsignal(exit.signal) +
         ")";
}

std::string output_tail(std::string_view output) {
  constexpr size_t most_bytes = 1000;
  constexpr int most_lines = 8;
  output = output.substr(0, output.find_last_not_of(" \t\r\n") + 1);
  size_t start = output.size();
  for (int lines = 1; start > 0 && output.size() - start < most_bytes; --start) {
    if (output[start - 1] == '\n' && ++lines > most_lines) {
      break;
    }
  }
  return output.empty() ? "" : "; its last output:\n" + std::string(output.substr(start));
}

Child::Child(const Launch& launch) : grace_seconds_(launch.grace_seconds) {
  SpawnSettings settings;
  // Copies above every target, so that giving the child one number cannot close another's source.
  constexpr int above_targets = 10;
  std::vector<Descriptor> copies;
  for (const auto& [target, source] : launch.descriptors) {
    copies.emplace_back(fcntl(source, F_DUPFD_CLOEXEC, above_targets));
    if (!copies.back().valid()) {
      throw_errno("cannot pass a file to a child");
    }
    posix_spawn_file_actions_adddup2(&settings.actions, copies.back().get(), target);
  }
  posix_spawn_file_actions_addopen(&settings.actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&settings.attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&settings.attributes, &signals);
  // In a group of its own, the terminal's Ctrl-C reaches us alone and is never taken for a crash.
  posix_spawnattr_setflags(&settings.attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> words{launch.program.string()};
  words.insert(words.end(), launch.arguments.begin(), launch.arguments.end());
  std::vector<std::string> entries = environment_with(launch.environment);
  const int cause =
      posix_spawn(&id_, launch.program.c_str(), &settings.actions, &settings.attributes,
                  pointers_to(words).data(), pointers_to(entries).data());
  if (cause != 0) {
    throw std::system_error(cause, std::generic_category(), "cannot start " + words.front());
  }
}

Child::~Child() {
  kill();
}

// Left unreaped for now, which keeps its group's id from being given to another process.
bool Child::has_ended() const {
  siginfo_t state{};
  const int result = waitid(P_PID, static_cast<id_t>(id_), &state, WEXITED | WNOHANG | WNOWAIT);
  return result != 0 || state.si_pid != 0;
}

bool Child::is_suspended() const {
  siginfo_t state{};
  const auto is_stopped = [&] {
    return waitid(P_PID, static_cast<id_t>(id_), &state, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           state.si_pid != 0;
  };
  return !exit_ && (is_stopped() || is_frozen(id_));
}

void Child::send(int signal) const {
  if (!exit_) {
    ::kill(-id_, signal);
  }
}

std::optional<Exit> Child::poll() {
  return exit_ || has_ended() ? std::optional(kill()) : std::nullopt;
}

Exit Child::kill() {
  if (!exit_) {
    if (grace_seconds_ > 0) {
      ::kill(id_, SIGTERM);
      for (const double until = now_seconds() + grace_seconds_;
           !has_ended() && now_seconds() < until;) {
        usleep(10'000);
      }
    }
    ::kill(-id_, SIGKILL);
    ::kill(id_, SIGKILL);  // in case it has left its group
    int status = 0;
    rusage usage{};
    while (wait4(id_, &status, 0, &usage) < 0 && errno == EINTR) {
    }
    exit_ = Exit{WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                 WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                 seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime)};
  }
  return *exit_;
}

bool watch(const Signals& signals, const WatchOptions& options,
           const std::function<Activity(bool suspended)>& look) {
  bool suspended = false;
  for (double progress_seconds = now_seconds();;) {
    if (signals.wait(options.poll_seconds, options.forward)) {
      suspended = true;
      progress_seconds = now_seconds();
      continue;  // a signal that came meanwhile goes first
    }
    const Activity activity = look(suspended);
    if (activity == Activity::finished) {
      return true;
    }
    if (activity == Activity::progress) {
      progress_seconds = now_seconds();
    } else if (now_seconds() - progress_seconds > options.timeout_seconds) {
      return false;
    }
  }
}

std::vector<Captured> run_and_capture(std::span<const Launch> launches, const Signals& signals,
                                      double timeout_seconds,
                                      const std::function<void()>& on_tick) {
  constexpr size_t children_at_once = 8;
  std::vector<Captured> captured(launches.size());
  std::list<CapturedChild> running;
  size_t next = 0;
  const auto look = [&](bool /*suspended*/) {
    running.remove_if([&](CapturedChild& child) { return !child.poll(timeout_seconds); });
    for (; next < launches.size() && running.size() < children_at_once; ++next) {
      running.emplace_back(launches[next], captured[next]);
    }
    if (on_tick) {
      on_tick();
    }
    return running.empty() ? Activity::finished : Activity::idle;
  };
  if (look(false) != Activity::finished) {
    watch(signals, {.poll_seconds = 0.01}, look);
  }
  return captured;
}

Captured run_and_capture(const Launch& launch, const Signals& signals, double timeout_seconds,
                         const std::function<void()>& on_tick) {
  return run_and_capture(std::span(&launch, 1), signals, timeout_seconds, on_tick).front();
}

void die_with_parent(pid_t parent, int signal) {
  prctl(PR_SET_PDEATHSIG, signal);
  // It may have ended before the line above.
  if (getppid() != parent) {
    _exit(1);
  }
}

void exec_command(std::vector<std::string> words) {
  execvp(words.at(0).c_str(), pointers_to(words).data());
  throw_errno("cannot start", words.front());
}

std::filesystem::path this_program() {
  return std::filesystem::read_symlink("/proc/self/exe");
}

}  // namespace plugbench

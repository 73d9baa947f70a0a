#include "core/process/signals.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>

namespace plugbench {

void set_signal_policy() {
  const auto leave = [](int /*signal*/) { _exit(interrupted_exit_code); };
  std::signal(SIGINT, leave);
  std::signal(SIGTERM, leave);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // A launcher that ignores SIGCHLD passes that on, and children's exit codes would be lost.
  std::signal(SIGCHLD, SIG_DFL);
}

Signals::Signals() {
  sigemptyset(&held_);
  for (const int signal : {SIGINT, SIGTERM, SIGCHLD}) {
    sigaddset(&held_, signal);
  }
  sigprocmask(SIG_BLOCK, &held_, &previous_);
}

Signals::~Signals() {
  sigprocmask(SIG_SETMASK, &previous_, nullptr);
}

void Signals::wait(double seconds) const {
  const auto nanoseconds = static_cast<long>(std::clamp(seconds, 0.0, 86400.0) * 1e9);
  const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  const int signal = sigtimedwait(&held_, nullptr, &limit);
  if (signal == SIGINT || signal == SIGTERM) {
    throw Interrupted();
  }
}

double now_seconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

}  // namespace plugbench

// Waiting that a child's end cuts short, and that Ctrl-C turns into an exception.
#pragma once

#include <csignal>
#include <exception>

namespace plugbench {

inline constexpr int interrupted_exit_code = 130;

struct Interrupted : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "interrupted"; }
};

// Makes SIGINT and SIGTERM exit with `interrupted_exit_code`, and makes a closed pipe or a limit on
// file size an error that the writer sees.
void set_signal_policy();

// While one lives, SIGINT and SIGTERM take effect only inside `wait`, so that children are ended
// and files are left whole. For a process with one thread.
class Signals {
 public:
  Signals();
  Signals(const Signals&) = delete;
  Signals& operator=(const Signals&) = delete;
  ~Signals();

  // Returns early when a child ends. Throws Interrupted.
  void wait(double seconds) const;

 private:
  sigset_t held_{};
  sigset_t previous_{};
};

// On a monotonic clock.
double now_seconds();

}  // namespace plugbench

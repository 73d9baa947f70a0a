// The program's entry: for a user's command, or for one of the program's own child processes.
#include <fcntl.h>

#include <algorithm>
#include <new>

#include "all_commands.hpp"
#include "core/base/system/process/child.hpp"
#include "core/base/system/process/console.hpp"
#include "core/base/text/refusal.hpp"
#include "core/cli/command_line.hpp"
#include "core/host/plugin/probe.hpp"
#include "core/host/worker/worker.hpp"
#include "core/host/worker_control/replica_monitor.hpp"

namespace plugbench {
namespace {

// If a standard stream is closed, the next file that is opened takes its number and gets our
// output.
void fill_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) {
      open("/dev/null", O_RDWR);
    }
  }
}

// Throwing is not safe here: a JSON value allocates in its destructor, and a stream would take the
// failure for the end of its file. What a run has measured is on the disk already.
[[noreturn]] void exit_out_of_memory() {
  print_message("plugbench: out of memory; free some, or raise this process's limit (ulimit -v)\n");
  _exit(failed_exit_code);
}

// Nothing unless `words` are the arguments of a process that the host starts.
std::optional<int> run_as_host_child(const Words& words) {
  if (words.size() == 3 && words[0] == probe_command) {
    die_with_parent(std::stoi(words[1]));
    std::set_new_handler(exit_out_of_memory);
    probe_main(words[2]);
  }
  if (words.size() == 3 && words[0] == worker_command) {
    die_with_parent(std::stoi(words[1]));
    return worker_main(words[2]);
  }
  if (words.size() == 3 && words[0] == launcher_command) {
    launcher_main(std::stoi(words[1]), words[2]);
  }
  if (words.size() == 2 && words[0] == monitor_command) {
    return monitor_main(words[1]);
  }
  return std::nullopt;
}

int dispatch(const Words& words) {
  if (const std::optional<int> exit_code = run_as_host_child(words)) {
    return *exit_code;
  }
  Commands commands = all_commands();
  for (const auto& command : commands) {
    if (const std::optional<int> exit_code = command->run_as_child(words)) {
      return *exit_code;
    }
  }
  std::set_new_handler(exit_out_of_memory);
  fill_standard_streams();
  set_signal_policy();
  return run_command_line(std::move(commands), words);
}

int run_and_report_errors(const Words& words) {
  try {
    return dispatch(words);
  } catch (const Interrupted&) {
    return interrupted_exit_code;
  } catch (const Refusal& refusal) {
    print_error(refusal.what());
    return refused_exit_code;
  } catch (const std::bad_alloc&) {
    exit_out_of_memory();
  } catch (const std::exception& fault) {
    print_error(fault.what());
    return failed_exit_code;
  }
}

}  // namespace
}  // namespace plugbench

// NOLINTNEXTLINE(bugprone-exception-escape): only if there is no memory left for a message
int main(int argc, char** argv) {
  return plugbench::run_and_report_errors({argv + std::min(argc, 1), argv + argc});
}

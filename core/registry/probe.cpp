#include "core/registry/probe.hpp"

#include <fcntl.h>

#include <list>

#include "core/library/library.hpp"
#include "core/process/child.hpp"
#include "core/process/files.hpp"
#include "core/process/signals.hpp"
#include "core/registry/descriptor.hpp"
#include "core/registry/plugin_json.hpp"

namespace plugbench {
namespace {

// Not standard output, where a plugin's constructors may print.
constexpr int answer_descriptor = 3;
constexpr std::string_view final_record = "\nend\n";
constexpr size_t most_answer_bytes = size_t{1} << 24;
constexpr size_t kept_output_bytes = 4096;
constexpr size_t probes_at_once = 8;

PluginFile broken_by(std::string reason) {
  PluginFile plugin;
  plugin.broken = std::move(reason);
  return plugin;
}

class Probe {
 public:
  Probe(const std::filesystem::path& program, const std::filesystem::path& file, size_t index)
      : index_(index),
        child_({program,
                {probe_command, std::to_string(getpid()), file.string()},
                {},
                {{STDOUT_FILENO, output_pipe_.writer.get()},
                 {STDERR_FILENO, output_pipe_.writer.get()},
                 {answer_descriptor, answer_pipe_.writer.get()}}}) {}

  [[nodiscard]] size_t index() const { return index_; }

  // Nothing while the child is still at work.
  std::optional<PluginFile> poll(double timeout_seconds) {
    const std::optional<Exit> exit = child_.poll();
    answer_ += read_available(answer_pipe_.reader, most_answer_bytes);
    output_ += read_available(output_pipe_.reader, kept_output_bytes * 16);
    output_.erase(0, output_.size() - std::min(output_.size(), kept_output_bytes));
    if (exit) {
      return conclude(*exit);
    }
    if (answer_.size() > most_answer_bytes) {
      return broken_by("its description is too large");
    }
    if (now_seconds() - start_seconds_ > timeout_seconds) {
      return broken_by(
          "loading it did not finish in time; a static constructor may hang, or "
          "PLUGBENCH_PROBE_SECONDS may be too low for this disk" +
          last_words(output_));
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] PluginFile conclude(const Exit& exit) const {
    if (!exit.clean() || !answer_.ends_with(final_record)) {
      return broken_by("the process that loaded it " + describe(exit) + last_words(output_));
    }
    try {
      return decode_plugin(answer_.substr(0, answer_.size() - final_record.size()));
    } catch (const std::exception&) {
      return broken_by("loading it wrote to a file descriptor that is not its own");
    }
  }

  size_t index_;
  Pipe answer_pipe_;
  Pipe output_pipe_;
  Child child_;
  double start_seconds_ = now_seconds();
  std::string answer_;
  std::string output_;
};

}  // namespace

std::vector<PluginFile> probe_files(const std::filesystem::path& program,
                                    const std::vector<std::filesystem::path>& files,
                                    double timeout_seconds) {
  const Signals signals;
  std::vector<PluginFile> plugins(files.size());
  std::list<Probe> running;
  for (size_t next = 0; next < files.size() || !running.empty();) {
    for (; next < files.size() && running.size() < probes_at_once; ++next) {
      running.emplace_back(program, files[next], next);
    }
    signals.wait(0.01);
    for (auto probe = running.begin(); probe != running.end();) {
      if (std::optional<PluginFile> plugin = probe->poll(timeout_seconds)) {
        plugins[probe->index()] = std::move(*plugin);
        probe = running.erase(probe);
      } else {
        ++probe;
      }
    }
  }
  return plugins;
}

void probe_main(const std::filesystem::path& file) {
  fcntl(answer_descriptor, F_SETFD, FD_CLOEXEC);
  PluginFile plugin;
  try {
    plugin = read_descriptor(open_plugin(file));
  } catch (const std::exception& fault) {
    plugin = broken_by(*fault.what() != '\0' ? fault.what() : "loading it threw an exception");
  }
  const bool sent = write_all(answer_descriptor, encode_plugin(plugin).append(final_record));
  // The plugin's destructors have nothing to add, and could hang.
  _exit(sent ? 0 : 1);
}

}  // namespace plugbench

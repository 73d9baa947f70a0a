#include "core/tools/health/health.hpp"

#include "core/base/text/number.hpp"
#include "core/base/text/refusal.hpp"
#include "core/cli/experiment_options.hpp"

namespace plugbench {
namespace {

double seconds_option(const char* name, const std::optional<std::string>& text, double usual) {
  constexpr double week_seconds = 604'800;
  const std::optional<double> seconds = text ? parse_real(*text) : usual;
  if (!seconds || *seconds < 1 || *seconds > week_seconds) {
    throw Refusal(std::string(name) + " takes a number of seconds from 1 to 604800, not " +
                  in_quotes(text.value_or("")));
  }
  return *seconds;
}

class HealthCommand final : public Command {
 public:
  [[nodiscard]] Usage usage() const override {
    return {.name = "health",
            .purpose = "Say whether this machine, or a fleet, is healthy.",
            .position = 55};
  }

  Options options() override {
    return {{"seconds", "S", &seconds_, "how long a node takes, about (default: 120)"},
            {"against", "DIR", &accepted_,
             "an accepted run of this command, whose figures are expected"},
            {"hostfile", "FILE", &host_file_,
             "check the machines in this file, one a line, with mpirun"},
            {"launcher", "CMD", &launcher_,
             "check the machines that this command starts a program on, as srun does"},
            {"device", "NAME", &backends_,
             "check only the devices of this back end, such as cpu or cuda"},
            {"soak", "FILE", &soak_file_,
             "soak this experiment on each device, in place of a small GPT-2"},
            {"timeout", "S", &timeout_, "how long a node or a check may be silent (default: 120)"},
            {"out", "DIR", &out_, "write the findings here (default: a new folder under runs/)"}};
  }

  [[nodiscard]] int run(const Invocation& invocation) const override {
    health::Request request{.backends = backends_};
    request.seconds = seconds_option("--seconds", seconds_, request.seconds);
    request.timeout_seconds = seconds_option("--timeout", timeout_, request.timeout_seconds);
    if (soak_file_) {
      request.soak_file = std::filesystem::absolute(*soak_file_);
    }
    // As absolute paths, for the other nodes.
    for (const SearchFolder& folder : invocation.search().folders) {
      if (folder.origin == "--plugin-dir") {
        request.plugin_dirs.push_back(folder.path);
      }
    }
    return health::check_health({request, read_launching(host_file_, launcher_), accepted_, out_});
  }

  [[nodiscard]] std::optional<int> run_as_child(const Words& words) const override {
    return words.size() == 2 && words[0] == health::child_command
               ? std::optional(health::child_main(words[1]))
               : std::nullopt;
  }

 private:
  std::optional<std::string> seconds_;
  std::optional<std::string> timeout_;
  std::optional<std::string> host_file_;
  std::optional<std::string> launcher_;
  std::optional<std::filesystem::path> soak_file_;
  std::optional<std::filesystem::path> out_;
  Words accepted_;
  Words backends_;
};

}  // namespace

std::unique_ptr<Command> make_health_command() {
  return std::make_unique<HealthCommand>();
}

}  // namespace plugbench

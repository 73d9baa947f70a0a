#include "core/tools/ab/ab.hpp"

#include "core/base/text/number.hpp"
#include "core/cli/commands/compare_options.hpp"
#include "core/cli/experiment_options.hpp"
#include "core/cli/progress_view.hpp"

namespace plugbench {
namespace {

class AbCommand final : public Command {
 public:
  [[nodiscard]] Usage usage() const override {
    return {.name = "ab",
            .operands = "FILE",
            .purpose =
                "Run an experiment (A) and a variant of it (B) by turns, until each case is "
                "decided; with no "
                "variant, test the noise.",
            .position = 50};
  }

  Options options() override {
    return Options{
               {"out", "DIR", &experiment_.out,
                "write the results to DIR/a and DIR/b (default: a new folder under runs/)"},
               {"b", "KEY=VALUE", &experiment_.overrides.side_b,
                "override a key for B alone, after --set and --only have applied to both sides"},
               {"b-env", "NAME=VALUE", &b_env_, "set an environment variable for B alone"},
               {"b-plugin-dir", "DIR", &b_plugin_dirs_, "take B's plugins from this folder first"},
               {"max-seconds", "S", &max_seconds_,
                "add no round to those of measure.repeats that would end after this time (default: "
                "600)"},
               {"resume", "", &resume_,
                "go on with the rounds in --out, for up to --max-seconds more"}} +
           experiment_.case_options() + comparison_.options();
  }

  [[nodiscard]] int run(const Invocation& invocation) const override {
    const CompareOptions compare = comparison_.parsed();
    const std::optional<double> max_seconds = parse_real(max_seconds_.value_or("600"));
    if (!max_seconds || *max_seconds < 0) {
      throw Refusal("--max-seconds takes a number of seconds from 0 up, not " +
                    in_quotes(max_seconds_.value_or("")));
    }
    if (resume_ && !experiment_.out) {
      throw Refusal("--resume needs --out, with the folder of the run");
    }
    const auto [file, overrides, launching] = experiment_.request(invocation);
    return run_ab(
        {.file = file,
         .overrides = overrides,
         .plugin_dirs = invocation.plugin_dirs,
         .b_plugin_dirs = b_plugin_dirs_,
         .b_env = b_env_,
         .out = experiment_.out,
         .launching = launching,
         .compare = compare,
         .max_seconds = *max_seconds,
         .resume = resume_},
        [](const Results* a, const Results* b) { return std::make_unique<ProgressView>(a, b); });
  }

 private:
  ExperimentOptions experiment_;
  ComparisonOptions comparison_;
  Words b_env_;
  Words b_plugin_dirs_;
  std::optional<std::string> max_seconds_;
  bool resume_ = false;
};

}  // namespace

std::unique_ptr<Command> make_ab_command() {
  return std::make_unique<AbCommand>();
}

}  // namespace plugbench

#include "core/tools/find_batch/find_batch.hpp"

#include "core/base/text/number.hpp"
#include "core/base/text/refusal.hpp"
#include "core/cli/experiment_options.hpp"
#include "core/cli/progress_view.hpp"
#include "core/tools/load_experiment/load_experiment.hpp"

namespace plugbench {
namespace {

class FindBatchCommand final : public Command {
 public:
  [[nodiscard]] Usage usage() const override {
    return {.name = "find-batch",
            .operands = "FILE",
            .purpose = "Find the largest batch that fits, and the fastest within a latency budget.",
            .position = 25};
  }

  Options options() override {
    return Options{{"out", "DIR", &experiment_.out,
                    "write batch.json and the best batches' results here (default: a new folder "
                    "under runs/)"},
                   {"latency", "TIME", &latency_,
                    "the longest that a step may take at p99, as in 50ms"},
                   {"max-batch", "N", &most_, "try no larger batch than this"}} +
           experiment_.case_options();
  }

  [[nodiscard]] int run(const Invocation& invocation) const override {
    BatchLimits limits;
    if (latency_) {
      limits.latency_seconds = parse_latency(*latency_);
    }
    if (most_) {
      const std::optional<int64_t> most = parse_integer(*most_);
      if (!most || *most < 1) {
        throw Refusal("--max-batch takes a whole number from 1 up, not " + in_quotes(*most_));
      }
      limits.most = std::min(*most, limits.most);
    }
    const auto [file, overrides, launching] = experiment_.request(invocation);
    PendingRun pending(file, overrides, launching, invocation.search());
    const bool all_found = find_batches(pending.results, pending.context, limits, experiment_.out,
                                        std::make_unique<ProgressView>());
    return all_found ? 0 : failed_exit_code;
  }

 private:
  ExperimentOptions experiment_;
  std::optional<std::string> latency_;
  std::optional<std::string> most_;
};

}  // namespace

std::unique_ptr<Command> make_find_batch_command() {
  return std::make_unique<FindBatchCommand>();
}

}  // namespace plugbench

#include "core/base/text/strings.hpp"
#include "core/cli/command.hpp"
#include "core/tools/exchange/exchange.hpp"

namespace plugbench {
namespace {

class ExportCommand final : public Command {
 public:
  [[nodiscard]] Usage usage() const override {
    return {.name = "export",
            .operands = "DIR",
            .purpose = "Write a run's results in another tool's format.",
            .position = 120};
  }

  Options options() override {
    return {
        {"format", "NAME", &format_,
         "github-benchmark is for github-action-benchmark; bencher and bencher-v1 are Bencher's "
         "formats 0 and 1; npy is each case's step times, for NumPy; dlbench is the lines that its "
         "scripts read "
         "from a log; tcnn is the result JSON of tiny-cuda-nn's image benchmark"},
        {"to", "PATH", &to_,
         "where to write: for npy a folder, or one file that ends in .npy (default: DIR); for "
         "the others a file (default: standard output), or for dlbench also a folder"},
        {"metric", "NAME", &metric_,
         "for github-benchmark, the metric to write (default: samples_per_second)"}};
  }

  [[nodiscard]] int run(const Invocation& invocation) const override {
    export_results({invocation.operands.front(), lower_case(format_.value_or("")), to_, metric_});
    return 0;
  }

 private:
  std::optional<std::string> format_;
  std::optional<std::filesystem::path> to_;
  std::optional<std::string> metric_;
};

}  // namespace

std::unique_ptr<Command> make_export_command() {
  return std::make_unique<ExportCommand>();
}

}  // namespace plugbench

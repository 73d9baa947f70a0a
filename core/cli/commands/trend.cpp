#include "core/tools/trend/trend.hpp"

#include "core/cli/commands/compare_options.hpp"

namespace plugbench {
namespace {

class TrendCommand final : public Command {
 public:
  [[nodiscard]] Usage usage() const override {
    return {.name = "trend",
            .operands = "DIR...",
            .purpose = "Say whether each case of many runs has got worse, and since which run.",
            .position = 52};
  }

  Options options() override {
    return comparison_.common_options() +
           Options{
               {"out", "DIR", &out_,
                "write trend.json, trend.md and trend.html here, unless they have another place"}};
  }

  [[nodiscard]] int run(const Invocation& invocation) const override {
    return trend::run_trend({invocation.operands.begin(), invocation.operands.end()},
                            comparison_.parsed(), out_);
  }

 private:
  ComparisonOptions comparison_;
  std::optional<std::filesystem::path> out_;
};

}  // namespace

std::unique_ptr<Command> make_trend_command() {
  return std::make_unique<TrendCommand>();
}

}  // namespace plugbench

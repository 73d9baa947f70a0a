#include <algorithm>

#include "core/base/system/process/console.hpp"
#include "core/cli/command.hpp"
#include "core/tools/describe_file/describe_file.hpp"
#include "core/tools/listing/listing.hpp"
#include "core/tools/load_experiment/implied_experiment.hpp"

namespace plugbench {
namespace {

class DescribeCommand final : public Command {
 public:
  [[nodiscard]] Usage usage() const override {
    return {.name = "describe",
            .operands = "NAME",
            .purpose =
                "Show a component's options and defaults, or what a model's file or folder holds "
                "and needs.",
            .position = 80};
  }

  Options options() override {
    return {{"set", "KEY=VALUE", &overrides_.set, "for a model's file: plan it with this key"},
            {"out", "DIR", &out_, "for a model's file: also write description.json here"}};
  }

  [[nodiscard]] int run(const Invocation& invocation) const override {
    const std::string& name = invocation.operands.front();
    const std::filesystem::path path = name;
    const Search search = invocation.search();
    const auto is_component = [&] {
      return std::ranges::count(discover(search).components, name, &ComponentInfo::name) != 0;
    };
    std::error_code ignored;
    const bool only_a_word =
        !exists(path, ignored) && !path.has_parent_path() && !path.has_extension();
    try {
      if (!only_a_word || !is_component()) {
        return describe_file(path, overrides_, search, out_) ? 0 : failed_exit_code;
      }
    } catch (const NoModelTakesIt&) {
      // A folder of data or of results is often called after its component.
      if (!only_a_word && !is_component()) {
        throw;
      }
    }
    const std::string text = description_text(discover(search), name);
    if (out_ || !overrides_.set.empty()) {
      throw Refusal("--set and --out are for a model's file, and " + in_quotes(name) +
                    " is a component");
    }
    print_result(text);
    return 0;
  }

 private:
  Overrides overrides_;
  std::optional<std::filesystem::path> out_;
};

}  // namespace

std::unique_ptr<Command> make_describe_command() {
  return std::make_unique<DescribeCommand>();
}

}  // namespace plugbench

#include "core/tools/fetch/fetch.hpp"

#include <functional>

#include "core/base/system/process/console.hpp"
#include "core/cli/command.hpp"
#include "core/cli/status_line.hpp"

namespace plugbench {
namespace {

std::filesystem::path fetch_with_progress(const FetchRequest& request, const Search& search) {
  StatusLine status;
  // No dataset's name has either.
  const bool is_model = request.name.find_first_of("/@") != std::string::npos;
  return (is_model ? fetch_model : fetch_dataset)(
      request, search,
      {.show = std::bind_front(&StatusLine::show, &status),
       .print = std::bind_front(&StatusLine::print, &status)});
}

class FetchCommand final : public Command {
 public:
  [[nodiscard]] Usage usage() const override {
    return {.name = "fetch",
            .operands = "NAME",
            .purpose =
                "Download and check a dataset's files, or the model OWNER/NAME[@REVISION] from the "
                "Hugging Face hub.",
            .position = 100};
  }

  Options options() override {
    return {{"from", "URL", &from_,
             "download from this folder or hub (default: the dataset's own, or HF_ENDPOINT)"},
            {"to", "DIR", &to_, "put a dataset's files here (default: its default root)"}};
  }

  [[nodiscard]] int run(const Invocation& invocation) const override {
    const std::filesystem::path folder =
        fetch_with_progress({invocation.operands.front(), from_, to_}, invocation.search());
    print_result(paragraph("", folder.string()));
    return 0;
  }

 private:
  std::optional<std::string> from_;
  std::optional<std::filesystem::path> to_;
};

}  // namespace

std::unique_ptr<Command> make_fetch_command() {
  return std::make_unique<FetchCommand>();
}

}  // namespace plugbench

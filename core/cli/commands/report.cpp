#include "core/base/system/files/output_file.hpp"
#include "core/base/system/process/console.hpp"
#include "core/base/text/refusal.hpp"
#include "core/cli/command.hpp"
#include "core/tools/read_results/read_results.hpp"
#include "core/tools/views/views.hpp"

namespace plugbench {
namespace {

constexpr const char* standard_output = "-";

struct View {
  std::string option;
  std::string file;
  Recognizer is_own;
  std::string (*render)(std::span<const Results> runs);
};

// One for each view that goes to a file. Throws Refusal, before any of them is written.
std::vector<OutputFile> checked_files(const std::vector<View>& views) {
  std::vector<OutputFile> files;
  int printed = 0;
  for (const View& view : views) {
    if (view.file != standard_output) {
      files.emplace_back(view.option, view.file, view.is_own);
    } else if (++printed > 1) {
      throw Refusal("two views would go to standard output; give each its own file");
    }
  }
  require_distinct(files);
  return files;
}

class ReportCommand final : public Command {
 public:
  [[nodiscard]] Usage usage() const override {
    return {.name = "report",
            .operands = "DIR...",
            .purpose = "Show stored runs as a page, a CSV file or Markdown.",
            .position = 60};
  }

  Options options() override {
    return {
        {"html", "FILE", &html_, "write one page with charts, which opens offline"},
        {"csv", "FILE", &csv_,
         "write a row for each case; any view's FILE may be - for standard output"},
        {"markdown", "FILE", &markdown_,
         "write the tables as Markdown (default: to standard output, if no other view is chosen)"}};
  }

  [[nodiscard]] int run(const Invocation& invocation) const override {
    const std::vector<View> views = chosen_views();
    const std::vector<OutputFile> files = checked_files(views);
    std::vector<Results> runs;
    runs.reserve(invocation.operands.size());
    for (const std::string& folder : invocation.operands) {
      runs.push_back(read_results(folder));
    }
    auto next_file = files.begin();
    for (const View& view : views) {
      if (view.file == standard_output) {
        print_result(view.render(runs));
      } else {
        (next_file++)->write(view.render(runs));
      }
    }
    return 0;
  }

 private:
  [[nodiscard]] std::vector<View> chosen_views() const {
    std::vector<View> views;
    if (csv_) {
      views.push_back({"--csv", *csv_, is_csv_report, csv_report});
    }
    if (html_) {
      views.push_back({"--html", *html_, is_html_report, html_report});
    }
    if (markdown_ || views.empty()) {
      views.push_back(
          {"--markdown", markdown_.value_or(standard_output), is_signed_markdown, markdown_report});
    }
    return views;
  }

  std::optional<std::string> html_;
  std::optional<std::string> csv_;
  std::optional<std::string> markdown_;
};

}  // namespace

std::unique_ptr<Command> make_report_command() {
  return std::make_unique<ReportCommand>();
}

}  // namespace plugbench

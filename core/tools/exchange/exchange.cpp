#include "core/tools/exchange/exchange.hpp"

#include <algorithm>
#include <set>

#include "core/base/formats/npy.hpp"
#include "core/base/system/files/output_file.hpp"
#include "core/base/system/process/console.hpp"
#include "core/base/text/file_name.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/text_file.hpp"
#include "core/base/text/units.hpp"
#include "core/host/results/summary.hpp"
#include "core/tools/compare/compare.hpp"
#include "core/tools/exchange/formats.hpp"
#include "core/tools/read_results/read_results.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

using CaseTexts = std::vector<std::pair<std::string, std::string>>;  // each case's id and export

// Prints the notes, and returns the text.
std::string print_notes(Converted converted) {
  std::ranges::for_each(converted.notes, print_error);
  return std::move(converted.text);
}

void write_or_print(const std::string& text, const std::optional<fs::path>& to, Recognizer is_own) {
  to ? OutputFile("--to", *to, is_own).write(text) : print_result(text);
}

// Gives each case a file name of its own, even where letter case does not count. Checks every file
// before it writes the first, and lists them.
void write_file_for_each(const CaseTexts& texts, const fs::path& folder, const char* extension,
                         Recognizer is_own) {
  std::set<std::string> taken;
  std::vector<std::pair<fs::path, OutputFile>> files;
  for (const auto& [id, text] : texts) {
    std::string name = safe_name(id);
    for (int attempt = 2; !taken.insert(lower_case(name)).second; ++attempt) {
      name = safe_name(id) + "-" + std::to_string(attempt);
    }
    const fs::path path = folder / (name + extension);
    files.emplace_back(path, OutputFile("--to", path, is_own, Folders::made, text));
  }
  for (size_t i = 0; i < files.size(); ++i) {
    files[i].second.write(texts[i].second);
    print_result(printable(files[i].first.string()) + "\n");
  }
}

// The other tools' formats have no place for these.
void print_cautions(const Results& results) {
  if (results.quick) {
    print_error("these results are from --quick, and unfit for comparisons");
  }
  for (const CaseResult& one : results.cases) {
    if (one.status != Status::ok) {
      continue;
    }
    for (const std::string& disturbance : one.disturbances) {
      print_error(in_quotes(one.config.id) + " was disturbed: " + disturbance);
    }
    if (!one.verified.value_or(false)) {
      const std::vector<std::string>& unchecked = one.verification.unchecked;
      print_error(in_quotes(one.config.id) + " is not verified" + (unchecked.empty() ? "" : ": ") +
                  joined(unchecked, "; "));
    }
  }
}

// Into the file `to` if that ends in .npy, and otherwise into a file for each case in that folder.
// Nothing tells our files from NumPy's own, so none that holds anything else is replaced.
void export_npy(const Results& results, const fs::path& to) {
  CaseTexts arrays;
  for (const CaseResult& one : results.cases) {
    const std::string id = in_quotes(one.config.id);
    const std::vector<double> seconds = listed_step_seconds(one.repeats);
    if (one.status != Status::ok || seconds.empty()) {
      print_error(id + " has no step times; its status is " + name_of(one.status));
      continue;
    }
    if (const int64_t steps = total_steps(one.repeats); std::ssize(seconds) < steps) {
      print_error(id + " has the times of " + count_text(std::ssize(seconds)) + " of its " +
                  counted(steps, "step") + ": the first ones of each repeat");
    }
    arrays.emplace_back(one.config.id, npy_bytes(seconds));
  }
  if (arrays.empty()) {
    throw std::runtime_error("no case in " + results.file.string() + " has step times");
  }
  if (to.extension() != ".npy") {
    write_file_for_each(arrays, to, ".npy", nullptr);
    return;
  }
  if (arrays.size() > 1) {
    throw Refusal("--to " + in_quotes(to.string()) + " can hold one case, and there are " +
                  std::to_string(arrays.size()) + "; name a folder, to get a file for each");
  }
  OutputFile("--to", to, nullptr, Folders::must_exist, arrays[0].second).write(arrays[0].second);
  print_result(printable(to.string()) + "\n");
}

// Into a file for each case if `to` is a folder, and otherwise one case after another.
void export_dlbench(const Results& results, const std::optional<fs::path>& to) {
  CaseTexts logs;
  std::string all;
  for (const CaseResult& one : results.cases) {
    if (const std::string log = print_notes(export_dlbench_log(one)); !log.empty()) {
      logs.emplace_back(one.config.id, log);
      all += log;
    }
  }
  if (logs.empty()) {
    throw std::runtime_error("no case in " + results.file.string() + " has a rate");
  }
  if (std::error_code ignored; to && (!to->has_filename() || fs::is_directory(*to, ignored))) {
    write_file_for_each(logs, *to, ".log", is_dlbench_export);
    return;
  }
  if (logs.size() > 1) {
    print_error("dlbench reads only the last case of a log; --to FOLDER/ gives each its own");
  }
  write_or_print(all, to, is_dlbench_export);
}

void export_dashboard(const Results& results, const ExportOptions& options) {
  const bool for_github = options.format == "github-benchmark";
  const std::string text =
      print_notes(for_github ? export_github_benchmark(
                                   results, parse_metric(options.metric.value_or(sample_rate_key)))
                             : export_bencher(results, options.format == "bencher" ? 0 : 1));
  if (text.empty()) {
    throw std::runtime_error("no case in " + results.file.string() + " has a figure to export");
  }
  write_or_print(text, options.to, for_github ? is_github_benchmark_export : is_bencher_export);
}

}  // namespace

Value read_imported_value(const Place& place, const std::string& text, const OptionSchema& schema,
                          const std::string& name) {
  Node node{.place = place, .text = text};
  node.quoted = node.is_null();
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a quoted value is never null
  return *read_value(node, schema, name);
}

// A reader of YAML 1.1, such as PyYAML, takes 1e-15 for text and 1.0e-15 for a number.
std::string yaml_value(const Value& value) {
  std::string text = value_to_text(value);
  if (const size_t exponent = text.find('e'); std::holds_alternative<double>(value) &&
                                              exponent != std::string::npos &&
                                              text.find('.') == std::string::npos) {
    text.insert(exponent, ".0");
  }
  return text;
}

void import_config(const fs::path& file, const Search& search) {
  const Registry registry = discover(search);
  const std::string text = read_text_file(file, place_in({file.string(), {}, true}));
  const auto convert = is_dlbench_config(file, text) ? import_dlbench_config : import_tcnn_config;
  try {
    print_result(print_notes(convert(file, text, Catalog(registry.components))));
  } catch (const UnknownComponent& refusal) {
    throw Refusal(refusal.what() + registry.broken_hint());
  }
}

void export_results(const ExportOptions& options) {
  const std::string& format = options.format;
  const std::vector<std::string> formats{"github-benchmark", "bencher", "bencher-v1", "npy",
                                         "dlbench",          "tcnn"};
  if (std::ranges::count(formats, format) == 0) {
    throw Refusal(format.empty()
                      ? "export needs --format, with one of " + joined(formats) +
                            "\nSee `plugbench export --help`."
                      : "--format takes one of " + joined(formats) + ", not " + in_quotes(format));
  }
  if (options.metric && format != "github-benchmark") {
    throw Refusal("--metric is only for --format github-benchmark");
  }
  const Results results = read_results(options.results);
  print_cautions(results);
  if (format == "npy") {
    export_npy(results, options.to.value_or(fs::absolute(results.file).parent_path() / ""));
  } else if (format == "dlbench") {
    export_dlbench(results, options.to);
  } else if (format == "tcnn") {
    write_or_print(print_notes(export_tcnn_results(results)), options.to, is_tcnn_export);
  } else {
    export_dashboard(results, options);
  }
}

}  // namespace plugbench

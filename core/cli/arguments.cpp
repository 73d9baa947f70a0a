#include "core/cli/arguments.hpp"

#include <array>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <boost/program_options/variables_map.hpp>
#include <sstream>

#include "core/experiment/printable.hpp"
#include "core/experiment/suggestion.hpp"
#include "core/report/layout.hpp"

namespace plugbench {
namespace {

namespace po = boost::program_options;
using Words = std::vector<std::string>;

struct CommandInfo {
  Command command;
  const char* name;
  const char* operand;  // or empty
  const char* purpose;
};

constexpr std::array<CommandInfo, 8> commands{{
    {Command::run, "run", "FILE", "Run the experiment in a YAML file."},
    {Command::diagnose, "diagnose", "FILE",
     "Find out whether an experiment waits for its input, and what would cure it."},
    {Command::list, "list", "", "List the components, their files, and broken plugin files."},
    {Command::describe, "describe", "NAME", "Show a component's options and defaults."},
    {Command::doctor, "doctor", "",
     "Show devices, libraries, and what would disturb a measurement."},
    {Command::fetch, "fetch", "DATASET", "Download and check the files that a dataset declares."},
    {Command::import_config, "import", "FILE",
     "Print a tiny-cuda-nn JSON config as an experiment file."},
    {Command::export_results, "export", "DIR", "Write a run's results in another tool's format."},
}};

std::string synopsis(const CommandInfo& info) {
  return std::string(info.name) + (*info.operand != '\0' ? " " : "") + info.operand;
}

std::string overview() {
  std::vector<Row> rows;
  rows.reserve(commands.size());
  for (const CommandInfo& info : commands) {
    rows.push_back({synopsis(info), info.purpose});
  }
  return "Usage: plugbench COMMAND [OPTIONS]\n\n"
         "Benchmarks deep-learning workloads that are loaded as plugins.\n\nCommands:\n" +
         table_text({{}, {}}, rows, 2) +
         "\n`plugbench COMMAND --help` shows a command's options, and `plugbench --version` the "
         "version.\n";
}

po::options_description options_of(Command command) {
  constexpr unsigned line_columns = 100;
  po::options_description options("Options", line_columns);
  const auto each = [](const char* name) { return po::value<Words>()->value_name(name); };
  auto add = options.add_options();
  if (command == Command::run || command == Command::diagnose) {
    add("out", po::value<std::string>()->value_name("DIR"),
        "where results go (default: a new folder under runs/)");
    add("set", each("KEY=VALUE"), "override a key, dotted if nested; may be repeated");
    add("only", each("KEY=VALUE"), "keep only the cases with this value; may be repeated");
    add("quick", "one short repeat of each case, unfit for comparisons");
  }
  if (command == Command::run) {
    add("dry-run", "show the resolved cases, parameters and memory; run nothing");
    add("verbose", "show each layer's implementation, and set-up times");
    add("allow", each("unsupported"), "do not count unsupported cases in the exit code");
  }
  if (command == Command::list) {
    add("json", "print JSON, with every option's schema");
  }
  if (command == Command::fetch) {
    add("from", po::value<std::string>()->value_name("URL"),
        "the folder that serves the files (default: the dataset's own)");
    add("to", po::value<std::string>()->value_name("DIR"),
        "where the files go (default: the dataset's default root)");
  }
  if (command == Command::export_results) {
    add("format", po::value<std::string>()->value_name("npy|tcnn"),
        "npy is each case's step times, for NumPy; tcnn is the result JSON of tiny-cuda-nn's "
        "image benchmark");
    add("to", po::value<std::string>()->value_name("PATH"),
        "npy: a folder, or one file that ends in .npy (default: DIR); tcnn: a file (default: "
        "standard output)");
  }
  add("plugin-dir", each("DIR"), "search this folder for plugins first; may be repeated");
  add("help,h", "show this help");
  return options;
}

const CommandInfo& command_named(const std::string& name) {
  Words names;
  for (const CommandInfo& info : commands) {
    if (name == info.name) {
      return info;
    }
    names.emplace_back(info.name);
  }
  const bool experiment = name.ends_with(".yaml") || name.ends_with(".yml");
  throw Refusal(
      "unknown command " + in_quotes(name) +
      (experiment ? "; did you mean 'run " + printable(name) + "'?" : suggestion(name, names)) +
      "\nSee `plugbench --help`.");
}

// Moves the command to the front, from behind any --plugin-dir.
void put_command_first(Words& words) {
  size_t at = 0;
  while (at < words.size() && words[at].starts_with("--plugin-dir")) {
    at += words[at] == "--plugin-dir" ? 2 : 1;
  }
  if (at >= words.size()) {
    throw Refusal("give a command, such as run or list\nSee `plugbench --help`.");
  }
  const auto command = words.begin() + static_cast<ptrdiff_t>(at);
  std::rotate(words.begin(), command, command + 1);
}

Arguments parse_command(const CommandInfo& info, const Words& words) {
  const po::options_description options = options_of(info.command);
  const std::string see_help = std::string("\nSee `plugbench ") + info.name + " --help`.";
  po::variables_map values;
  Words operands;
  try {
    // An abbreviation that works today would break a script when an option is added.
    namespace style = po::command_line_style;
    const po::parsed_options parsed = po::command_line_parser(words)
                                          .options(options)
                                          .style(style::unix_style ^ style::allow_guessing)
                                          .run();
    po::store(parsed, values);
    operands = po::collect_unrecognized(parsed.options, po::include_positional);
  } catch (const po::unknown_option& fault) {
    Words names;
    for (const auto& option : options.options()) {
      names.push_back("--" + option->long_name());
    }
    const std::string typed = fault.get_option_name();
    const std::string name = typed.substr(0, typed.find('='));
    throw Refusal("unknown option " + in_quotes(name) + suggestion(name, names) + see_help);
  } catch (const po::error& fault) {
    throw Refusal(fault.what() + see_help);
  }

  if (values.contains("help")) {
    std::ostringstream text;
    text << "Usage: plugbench " << synopsis(info) << " [OPTIONS]\n\n"
         << info.purpose << "\n\n"
         << options;
    return {Command::print, text.str()};
  }
  const size_t wanted = *info.operand != '\0' ? 1 : 0;
  if (operands.size() < wanted) {
    throw Refusal(std::string(info.name) + " needs a " + info.operand + see_help);
  }
  if (operands.size() > wanted) {
    throw Refusal("unexpected argument " + in_quotes(operands[wanted]) + see_help);
  }

  const auto all = [&](const char* name) {
    return values.contains(name) ? values[name].as<Words>() : Words();
  };
  Arguments arguments{info.command, operands.empty() ? "" : operands.front(), all("plugin-dir")};
  if (values.contains("out")) {
    arguments.out = values["out"].as<std::string>();
  }
  if (values.contains("to")) {
    arguments.to = values["to"].as<std::string>();
  }
  if (values.contains("from")) {
    arguments.from = values["from"].as<std::string>();
  }
  if (values.contains("format")) {
    arguments.format = lower_case(values["format"].as<std::string>());
  }
  arguments.overrides = {all("set"), all("only"), values.contains("quick")};
  arguments.dry_run = values.contains("dry-run");
  arguments.verbose = values.contains("verbose");
  arguments.json = values.contains("json");
  for (const std::string& status : all("allow")) {
    if (status != "unsupported") {
      throw Refusal("--allow takes only 'unsupported', not " + in_quotes(status));
    }
    arguments.allow_unsupported = true;
  }
  return arguments;
}

}  // namespace

Arguments parse_arguments(Words words) {
  put_command_first(words);
  const std::string first = words.front();
  words.erase(words.begin());
  if (first == "--version") {
    return {Command::print, "plugbench " PLUGBENCH_VERSION "\n"};
  }
  if (first == "help" && !words.empty() && !words.front().starts_with('-')) {
    return parse_command(command_named(words.front()), {"--help"});
  }
  if (first == "help" || first == "--help" || first == "-h") {
    return {Command::print, overview()};
  }
  return parse_command(command_named(first), words);
}

}  // namespace plugbench

#include "core/tools/load_experiment/implied_experiment.hpp"

#include <fcntl.h>
#include <plugbench/abi/files.h>

#include <algorithm>
#include <format>
#include <plugbench/error.hpp>

#include "core/base/formats/json.hpp"
#include "core/base/system/files/io.hpp"
#include "core/base/system/files/user_path.hpp"
#include "core/base/system/process/child.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/text_file.hpp"
#include "core/host/plugin/library.hpp"
#include "core/tools/load_experiment/pins.hpp"

namespace plugbench {

struct FilesAnswer {
  enum class Kind { declined, taken, unusable, broken };

  Kind kind = Kind::declined;
  std::string model;
  std::string option;  // the one that gets the path
  std::string text;    // the experiment's keys if it is taken, or else what went wrong
};

namespace {

namespace fs = std::filesystem;

FilesAnswer broken_answer(std::string cause) {
  return {.kind = FilesAnswer::Kind::broken, .text = std::move(cause)};
}

FilesAnswer read_files_answer(const Captured& child, const ComponentInfo& model) {
  const std::string output = output_tail(child.output);
  if (!child.exit) {
    return broken_answer(child.answer_too_large
                             ? "its answer is too large"
                             : "it did not answer in time; PLUGBENCH_PROBE_SECONDS sets the limit" +
                                   output);
  }
  if (!child.exit->clean() || child.answer.empty()) {
    return broken_answer("the process that asked it " + describe(*child.exit) + output);
  }
  try {
    auto answer = decode_message<FilesAnswer>(child.answer);
    const OptionSchema* option = find_option(model.options, answer.option);
    if (answer.kind == FilesAnswer::Kind::taken &&
        (option == nullptr || option->type != PB_VALUE_PATH)) {
      return broken_answer("its " PB_FILES_ID " names " + in_quotes(answer.option) +
                           ", which is none of its path options");
    }
    return answer;
  } catch (const JsonError&) {
    return broken_answer("it wrote to a file descriptor that is not its own");
  }
}

FilesAnswer open_with(const PbComponent* model, const std::string& path) {
  const auto table = model != nullptr ? find_table<PbFilesInterface>(copy_table(model), PB_FILES_ID)
                                      : std::nullopt;
  if (!table || table->option == nullptr || table->open == nullptr) {
    return broken_answer("its table for " PB_FILES_ID " needs both 'option' and 'open'");
  }
  FilesAnswer answer{.option = table->option};
  const PbTakeKeys take = [](void* host, const char* keys) {
    FilesAnswer& given = *static_cast<FilesAnswer*>(host);
    given.kind = FilesAnswer::Kind::taken;
    given.text = keys != nullptr ? keys : "";
  };
  try {
    pb::call(table->open, path.c_str(), static_cast<void*>(&answer), take);
  } catch (const pb::Error& error) {
    return {.kind = FilesAnswer::Kind::unusable, .text = error.what()};
  }
  return answer;
}

// One answer for each model that offers files/1.
std::vector<FilesAnswer> ask_models(const std::string& path, const Registry& registry,
                                    const Search& search) {
  std::vector<const ComponentInfo*> models;
  std::vector<Launch> launches;
  for (const ComponentInfo& component : registry.components) {
    // A name that clashes is asked once, and the run then reports the clash.
    if (&component == registry.find(PB_KIND_MODEL, component.name) &&
        std::ranges::count(component.interfaces, PB_FILES_ID) != 0) {
      models.push_back(&component);
      launches.push_back({search.program,
                          {open_command, std::to_string(getpid()), component.file.string(),
                           component.name, path}});
    }
  }
  const std::vector<Captured> children = run_and_capture(launches, Signals(), search.probe_seconds);
  std::vector<FilesAnswer> answers;
  for (size_t i = 0; i < models.size(); ++i) {
    answers.push_back(read_files_answer(children[i], *models[i]));
    answers.back().model = models[i]->name;
  }
  return answers;
}

bool is_absent(const fs::path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type() == fs::file_type::not_found;
}

// Empty for a file that reads as an experiment.
std::string why_no_experiment(const fs::path& file) {
  try {
    read_pins(file, {});
    return "";
  } catch (const Refusal& refusal) {
    return refusal.what();
  }
}

// Such a file gets the message about its mistake, and no plugin is loaded in spite of its pins.
bool is_faulty_experiment(const fs::path& file) {
  try {
    const std::string text = read_text_file(file, place_in({file.string()}));
    return text.find("model:") != std::string::npos || text.find("sha256:") != std::string::npos;
  } catch (const Refusal&) {
    return false;
  }
}

// One spelling however it was typed, so that a run can be resumed.
fs::path full_path(const fs::path& operand) {
  const fs::path path = tidied(fs::absolute(operand));
  return path.has_filename() ? path : path.parent_path();
}

std::string name_from(const fs::path& path) {
  const fs::path named = path.is_relative() ? fs::path(split(path.string(), "@").at(0)) : path;
  const std::string name = fs::is_regular_file(path) ? named.stem() : named.filename();
  return name.empty() ? "model" : name;
}

std::string failure_text(const FilesAnswer& answer) {
  return title_of(PB_KIND_MODEL, answer.model) +
         (answer.kind == FilesAnswer::Kind::broken ? " could not be asked: " : ": ") + answer.text;
}

[[noreturn]] void refuse_untaken(const fs::path& operand, const std::vector<FilesAnswer>& answers,
                                 const Registry& registry) {
  std::vector<std::string> asked;
  std::string failures;
  for (const FilesAnswer& answer : answers) {
    asked.push_back(answer.model);
    failures += answer.kind == FilesAnswer::Kind::declined ? "" : "\n" + failure_text(answer);
  }
  const std::string shown = printable(operand.string());
  if (std::ranges::count(answers, FilesAnswer::Kind::unusable, &FilesAnswer::kind) != 0) {
    throw Refusal(shown +
                  (is_absent(operand) ? ": there is no such file or folder" : " cannot be run") +
                  failures);
  }
  const std::string cause =
      fs::is_directory(operand)
          ? shown + " is a folder that no model takes; give an experiment file, or a model's folder"
          : why_no_experiment(operand);
  throw Refusal(cause +
                (asked.empty() ? "\nNo model here takes a file or a folder in its place."
                               : "\nThese models were asked to take it: " + joined(asked) + ".") +
                failures + registry.broken_hint());
}

NodePointer experiment_of(const FilesAnswer& answer, const fs::path& path, const Place& place,
                          const fs::path& plugin_file) {
  const NodePointer keys = parse_yaml(
      answer.text, place_in({std::format("{}: the keys that {} gives", plugin_file.string(),
                                         title_of(PB_KIND_MODEL, answer.model)),
                             plugin_file.parent_path()}));
  require_map(*keys, "they");
  Node root{.kind = Node::Kind::map, .place = place};
  const auto add = [&](const std::string& key, const std::string& text) {
    const Node value{.place = place, .text = text, .quoted = true, .verbatim = true};
    root.entries.push_back({key, place, std::make_shared<const Node>(value)});
  };
  add("name", name_from(path));
  add("model.type", answer.model);
  add("model." + answer.option, path.string());
  root.entries.insert(root.entries.end(), keys->entries.begin(), keys->entries.end());
  return std::make_shared<const Node>(std::move(root));
}

}  // namespace

bool may_be_a_model(const fs::path& operand) {
  std::error_code ignored;
  if (fs::is_directory(operand, ignored)) {
    return true;
  }
  if (const std::string ending = lower_case(operand.extension().string());
      ending == ".yaml" || ending == ".yml") {
    return false;
  }
  if (is_absent(operand)) {
    return is_written_as_name(operand.string());
  }
  // A pipe can be read only once.
  return fs::is_regular_file(operand, ignored) && !why_no_experiment(operand).empty() &&
         !is_faulty_experiment(operand);
}

NodePointer implied_experiment(const fs::path& operand, Registry& registry, const Search& search) {
  const Place place = place_in({operand.string()});
  const fs::path path = is_absent(operand) ? operand : full_path(operand);
  const std::vector<FilesAnswer> answers = ask_models(path.string(), registry, search);
  const FilesAnswer* taker = nullptr;
  for (const FilesAnswer& answer : answers) {
    if (answer.kind == FilesAnswer::Kind::taken && taker != nullptr) {
      refuse(place,
             std::format("both {} and {} take it; choose in an experiment file, as in "
                         "'model: {{type: {}, {}: PATH}}'",
                         title_of(PB_KIND_MODEL, taker->model),
                         title_of(PB_KIND_MODEL, answer.model), answer.model, answer.option));
    }
    if (answer.kind == FilesAnswer::Kind::taken) {
      taker = &answer;
    } else if (answer.kind != FilesAnswer::Kind::declined) {
      registry.notes.push_back(failure_text(answer));
    }
  }
  if (taker == nullptr) {
    refuse_untaken(operand, answers, registry);
  }
  if (!is_utf8(path.native())) {
    refuse(place, "this path is not valid UTF-8, so results cannot record it");
  }
  return experiment_of(*taker, path, place, registry.find(PB_KIND_MODEL, taker->model)->file);
}

void open_main(const std::filesystem::path& plugin_file, const std::string& model,
               const std::string& path) {
  fcntl(answer_descriptor, F_SETFD, FD_CLOEXEC);
  FilesAnswer answer;
  try {
    answer = open_with(find_component(open_plugin(plugin_file), PB_KIND_MODEL, model), path);
  } catch (const std::exception& fault) {
    answer = broken_answer(fault.what());
  }
  // The plugin's destructors have nothing to add, and could hang.
  _exit(write_all(answer_descriptor, encode_message(answer)) ? 0 : 1);
}

}  // namespace plugbench

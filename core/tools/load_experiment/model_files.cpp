#include "core/tools/load_experiment/model_files.hpp"

#include <fcntl.h>
#include <plugbench/abi/files.h>

#include <plugbench/error.hpp>

#include "core/base/formats/json.hpp"
#include "core/base/system/files/io.hpp"
#include "core/base/system/process/child.hpp"
#include "core/host/plugin/library.hpp"

namespace plugbench {
namespace {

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

}  // namespace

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

#include "core/tools/load_experiment/file_questions.hpp"

#include <fcntl.h>

#include <algorithm>
#include <format>

#include "core/base/formats/json.hpp"
#include "core/base/system/files/io.hpp"
#include "core/base/system/process/child.hpp"
#include "core/host/plugin/library.hpp"

namespace plugbench {

struct FileRequest {
  FileQuestion question = FileQuestion::open;
  std::filesystem::path plugin_file;
  std::string model;
  std::string path;  // for `open`
  ModelPaths paths;  // for the others
};

namespace {

FileAnswer broken_answer(std::string cause) {
  return {.kind = FileAnswer::Kind::broken, .text = std::move(cause)};
}

FileAnswer read_file_answer(const Captured& child, const ComponentInfo& model) {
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
    auto answer = decode_message<FileAnswer>(child.answer);
    const OptionSchema* option = find_option(model.options, answer.option);
    if (answer.kind == FileAnswer::Kind::taken &&
        (option == nullptr || option->type != PB_VALUE_PATH)) {
      return broken_answer("its " PB_FILES_ID " names " + in_quotes(answer.option) +
                           ", which is none of its path options");
    }
    return answer;
  } catch (const JsonError&) {
    return broken_answer("it wrote to a file descriptor that is not its own");
  }
}

std::vector<FileAnswer> ask_each(const std::vector<const ComponentInfo*>& models,
                                 FileRequest request, const Search& search) {
  std::vector<Launch> launches;
  for (const ComponentInfo* model : models) {
    request.plugin_file = model->file;
    request.model = model->name;
    launches.push_back(
        {search.program, {open_command, std::to_string(getpid()), encode_message(request)}});
  }
  const std::vector<Captured> children = run_and_capture(launches, Signals(), search.probe_seconds);
  std::vector<FileAnswer> answers;
  for (size_t i = 0; i < models.size(); ++i) {
    answers.push_back(read_file_answer(children[i], *models[i]));
    answers.back().model = models[i]->name;
  }
  return answers;
}

bool takes_files(const ComponentInfo& model) {
  return std::ranges::count(model.interfaces, PB_FILES_ID) != 0;
}

FileAnswer& answer_at(void* host) {
  FileAnswer& answer = *static_cast<FileAnswer*>(host);
  answer.kind = FileAnswer::Kind::taken;
  return answer;
}

// However long a file's names are, the answer stays of a size that the parent takes.
std::string bounded_text(const char* text) {
  constexpr size_t most_bytes = 8000;
  const std::string_view whole = text != nullptr ? text : "";
  return std::string(whole.substr(0, most_bytes)) + (whole.size() > most_bytes ? "..." : "");
}

PbFileSummary summary_sink(FileAnswer& answer) {
  return {PB_FILE_SUMMARY_SIZE, &answer,
          [](void* self, const char* title) {
            answer_at(self).summary.sections.push_back({bounded_text(title)});
          },
          [](void* self, int64_t count, const char* const* cells) {
            auto& sections = answer_at(self).summary.sections;
            auto& rows = (sections.empty() ? sections.emplace_back() : sections.back()).rows;
            std::transform(cells, cells + std::max<int64_t>(count, 0),
                           std::back_inserter(rows.emplace_back()), bounded_text);
          },
          [](void* self, const char* reason) {
            answer_at(self).summary.objection = bounded_text(reason);
          }};
}

// Throws pb::Error with the model's message.
FileAnswer call_slots(const PbFilesInterface& table, FileQuestion question,
                      const std::string& path) {
  FileAnswer answer{.option = table.option};
  void* host = &answer;
  const PbTakeKeys take_keys = [](void* self, const char* keys) {
    answer_at(self).text = keys != nullptr ? keys : "";
  };
  const PbTakePath take_path = [](void* self, const char* other) {
    answer_at(self).companions.emplace_back(other != nullptr ? other : "");
  };
  if (question == FileQuestion::open) {
    pb::call(table.open, path.c_str(), host, take_keys);
  }
  if (question == FileQuestion::inspect && table.defaults != nullptr) {
    pb::call(table.defaults, path.c_str(), host, take_keys);
  }
  if (question == FileQuestion::inspect && table.companions != nullptr) {
    pb::call(table.companions, path.c_str(), host, take_path);
  }
  if (question == FileQuestion::summarize && table.summarize != nullptr) {
    const PbFileSummary sink = summary_sink(answer);
    pb::call(table.summarize, path.c_str(), &sink);
  }
  std::erase(answer.companions, "");
  for (std::string& other : answer.companions) {
    other = std::filesystem::path(path).parent_path() / other;
  }
  return answer;
}

FileAnswer answer_to(const FileRequest& request) {
  const PbComponent* model =
      find_component(open_plugin(request.plugin_file), PB_KIND_MODEL, request.model);
  const auto table = model != nullptr ? find_table<PbFilesInterface>(copy_table(model), PB_FILES_ID)
                                      : std::nullopt;
  if (!table || table->option == nullptr || table->open == nullptr) {
    return broken_answer("its table for " PB_FILES_ID " needs both 'option' and 'open'");
  }
  const bool opens = request.question == FileQuestion::open;
  if (!opens && !request.paths.contains(table->option)) {
    return {};
  }
  try {
    return call_slots(*table, request.question,
                      opens ? request.path : request.paths.at(table->option));
  } catch (const pb::Error& error) {
    return {.kind = FileAnswer::Kind::unusable, .text = bounded_text(error.what())};
  }
}

}  // namespace

std::string FileAnswer::failure() const {
  return title_of(PB_KIND_MODEL, model) + (kind == Kind::broken ? " could not be asked: " : ": ") +
         text;
}

NodePointer FileAnswer::keys(const Registry& registry) const {
  const std::filesystem::path& file = registry.find(PB_KIND_MODEL, model)->file;
  const std::string name =
      std::format("{}: the keys that {} gives", file.string(), title_of(PB_KIND_MODEL, model));
  NodePointer root = parse_yaml(text.empty() ? "{}" : text, place_in({name, file.parent_path()}));
  require_map(*root, "they");
  return root;
}

std::vector<FileAnswer> offer_to_models(const std::string& path, const Registry& registry,
                                        const Search& search) {
  std::vector<const ComponentInfo*> models;
  for (const ComponentInfo& component : registry.components) {
    // A name that clashes is asked once, and the run then reports the clash.
    if (&component == registry.find(PB_KIND_MODEL, component.name) && takes_files(component)) {
      models.push_back(&component);
    }
  }
  return ask_each(models, {.path = path}, search);
}

ModelPaths paths_of(const ComponentInfo& model, const pb::Options::Map& values,
                    const std::string& prefix) {
  ModelPaths paths;
  for (const OptionSchema& option : model.options) {
    if (const auto value = values.find(prefix + option.name);
        option.type == PB_VALUE_PATH && value != values.end()) {
      paths[option.name] = value_to_text(value->second);
    }
  }
  return paths;
}

FileAnswer ask_model(FileQuestion question, const ComponentInfo& model, const ModelPaths& paths,
                     const Search& search) {
  return takes_files(model) && !paths.empty()
             ? ask_each({&model}, {.question = question, .paths = paths}, search).front()
             : FileAnswer{.model = model.name};
}

void open_main(const std::string& request) {
  fcntl(answer_descriptor, F_SETFD, FD_CLOEXEC);
  FileAnswer answer;
  try {
    answer = answer_to(decode_message<FileRequest>(request));
  } catch (const std::exception& fault) {
    answer = broken_answer(fault.what());
  }
  // The plugin's destructors have nothing to add, and could hang.
  _exit(write_all(answer_descriptor, encode_message(answer)) ? 0 : 1);
}

}  // namespace plugbench

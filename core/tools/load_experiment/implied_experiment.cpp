#include "core/tools/load_experiment/implied_experiment.hpp"

#include <plugbench/abi/plugin.h>

#include <algorithm>
#include <format>

#include "core/base/system/files/user_path.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/text_file.hpp"
#include "core/tools/load_experiment/file_questions.hpp"
#include "core/tools/load_experiment/pins.hpp"

namespace plugbench {

namespace {

namespace fs = std::filesystem;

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

[[noreturn]] void refuse_untaken(const fs::path& operand, const std::vector<FileAnswer>& answers,
                                 const Registry& registry) {
  std::vector<std::string> asked;
  std::string failures;
  for (const FileAnswer& answer : answers) {
    asked.push_back(answer.model);
    failures += answer.kind == FileAnswer::Kind::declined ? "" : "\n" + answer.failure();
  }
  const std::string shown = printable(operand.string());
  if (std::ranges::count(answers, FileAnswer::Kind::unusable, &FileAnswer::kind) != 0) {
    if (is_absent(operand)) {
      throw NoModelTakesIt(shown + ": there is no such file or folder" + failures);
    }
    throw Refusal(shown + " cannot be run" + failures);
  }
  std::string cause;
  if (fs::is_directory(operand)) {
    cause =
        shown + " is a folder that no model takes; give an experiment file, or a model's folder";
  } else if (!failures.empty() && !is_absent(operand)) {
    // It may well be that model's file, so its faults as an experiment would mislead.
    cause = shown + " is no experiment file, and a model that might take it gave no answer";
  } else {
    cause = why_no_experiment(operand);
  }
  throw NoModelTakesIt(cause +
                       (asked.empty()
                            ? "\nNo model here takes a file or a folder in its place."
                            : "\nThese models were asked to take it: " + joined(asked) + ".") +
                       failures + registry.broken_hint());
}

NodePointer experiment_of(const FileAnswer& answer, const fs::path& path, const Place& place,
                          const Registry& registry) {
  const NodePointer keys = answer.keys(registry);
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
  const std::vector<FileAnswer> answers = offer_to_models(path.string(), registry, search);
  const FileAnswer* taker = nullptr;
  for (const FileAnswer& answer : answers) {
    if (answer.kind == FileAnswer::Kind::taken && taker != nullptr) {
      refuse(place,
             std::format("both {} and {} take it; choose in an experiment file, as in "
                         "'model: {{type: {}, {}: PATH}}'",
                         title_of(PB_KIND_MODEL, taker->model),
                         title_of(PB_KIND_MODEL, answer.model), answer.model, answer.option));
    }
    if (answer.kind == FileAnswer::Kind::taken) {
      taker = &answer;
    } else if (answer.kind != FileAnswer::Kind::declined) {
      registry.notes.push_back(answer.failure());
    }
  }
  if (taker == nullptr) {
    refuse_untaken(operand, answers, registry);
  }
  if (!is_utf8(path.native())) {
    refuse(place, "this path is not valid UTF-8, so results cannot record it");
  }
  return experiment_of(*taker, path, place, registry);
}

}  // namespace plugbench

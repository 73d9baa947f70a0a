#include "core/host/experiment/catalog.hpp"

#include <plugbench/abi/plugin.h>
#include <plugbench/draft/backend.h>

#include <algorithm>

#include "core/base/text/number.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/suggestion.hpp"
#include "core/host/experiment_schema/case.hpp"

namespace plugbench {
namespace {

void add_default(Layer& layer, const Entry& entry, const std::vector<std::string>& allowed,
                 const std::string& who) {
  if (std::ranges::find(allowed, split_key(entry.key).first) == allowed.end()) {
    refuse(entry.place,
           who + " cannot set " + in_quotes(entry.key) + suggestion(entry.key, allowed));
  }
  add_entry(layer, entry);
}

// A branch may not set an option that picks branches, or the choice would depend on itself.
Layer read_branch(const Entry& choice, const Node& when, const ComponentInfo& model) {
  Layer layer;
  require_map(*choice.value, in_quotes(choice.key));
  for (const Entry& entry : choice.value->entries) {
    add_default(layer, entry, {"batch_size", "phase", "model", "dataset", "optimizer"}, "'when'");
  }
  for (Setting& setting : layer) {
    const auto [kind, name] = split_key(setting.key);
    if (kind != PB_KIND_MODEL) {
      continue;
    }
    const OptionSchema* schema = find_option(model.options, name);
    if (schema == nullptr || std::ranges::count(when.entries, name, &Entry::key) != 0) {
      refuse(setting.place, "'when' cannot set " + in_quotes(setting.key) +
                                "; it sets only options of the model that it does not depend on");
    }
    check_value(*setting.value, *schema, setting.key);
    // These belong to the model that won, whichever ones the file named before it.
    setting.outlasts_type = true;
  }
  return layer;
}

std::vector<Defaults::Branch> read_branches(const Node& when, const ComponentInfo& model) {
  std::vector<Defaults::Branch> branches;
  require_map(when, "'when'");
  for (const Entry& option : when.entries) {
    const OptionSchema* schema = find_option(model.options, option.key);
    if (schema == nullptr || schema->choices.empty()) {
      refuse(option.place, "'when' depends on " + in_quotes(option.key) +
                               ", which is not an option of the model with a list of choices");
    }
    require_map(*option.value, in_quotes(option.key));
    for (const Entry& choice : option.value->entries) {
      if (std::ranges::find(schema->choices, choice.key) == schema->choices.end()) {
        refuse(choice.place, in_quotes(choice.key) + " is no choice of " + in_quotes(option.key) +
                                 suggestion(choice.key, schema->choices));
      }
      branches.push_back({"model." + option.key, choice.key, read_branch(choice, when, model)});
    }
  }
  return branches;
}

Defaults read_defaults(const ComponentInfo& component) {
  const NodePointer root = parse_yaml(component.defaults, place_of_defaults(component));
  Defaults defaults;
  require_map(*root, "they");
  for (const Entry& entry : root->entries) {
    if (component.kind != PB_KIND_MODEL) {
      add_default(defaults.always, entry, {"pipeline"}, "a " + component.kind);
    } else if (entry.key == "when") {
      defaults.branches = read_branches(*entry.value, component);
    } else {
      add_model_default(defaults.always, entry);
    }
  }
  return defaults;
}

}  // namespace

const ComponentInfo* Catalog::find(const std::string& kind, const std::string& name) const {
  const std::string lower = lower_case(name);
  const ComponentInfo* in_other_case = nullptr;
  for (const ComponentInfo& component : components_) {
    if (component.kind == kind && component.name == name) {
      return &component;
    }
    if (in_other_case == nullptr && component.kind == kind && lower_case(component.name) == lower) {
      in_other_case = &component;
    }
  }
  return in_other_case;
}

const ComponentInfo& Catalog::require(const std::string& kind, const Node& name) const {
  if (const ComponentInfo* component = find(kind, name.text)) {
    return *component;
  }
  const std::string advice = suggestion(name.text, names(kind));
  refuse<UnknownComponent>(name.place, "unknown " + kind + " " + in_quotes(name.text) +
                                           (advice.empty() ? "; no plugin offers any" : advice));
}

const Defaults& Catalog::defaults(const ComponentInfo& component) {
  if (!defaults_.contains(&component)) {
    defaults_.emplace(&component, read_defaults(component));
  }
  return defaults_.at(&component);
}

std::string Catalog::device(const Node& node) const {
  const size_t colon = node.text.find(':');
  const std::string typed = node.text.substr(0, colon);
  const std::string word = lower_case(typed) == "gpu" ? "cuda" : lower_case(typed);
  // A back end that this build lacks is for the runner to report, case by case.
  const auto known = names(PB_KIND_BACKEND, {"auto", all_gpus, "cpu", "cuda", "reference"});
  auto match = std::ranges::find(known, typed);
  if (match == known.end()) {
    match = std::ranges::find(known, word, lower_case);
  }
  if (match == known.end()) {
    refuse<UnknownComponent>(node.place,
                             "unknown device " + in_quotes(typed) + suggestion(typed, known));
  }
  if (colon == std::string::npos) {
    return *match;
  }
  const std::optional<int64_t> index = parse_integer(node.text.substr(colon + 1));
  if (*match == "auto" || *match == all_gpus || !index || *index < 0 || *index > 9999) {
    refuse(node.place,
           in_quotes(node.text) +
               " is no device; write a back end and a number from 0 to 9999, as in cuda:0");
  }
  return name_of(DeviceChoice{*match, static_cast<int32_t>(*index)});
}

std::vector<std::string> Catalog::names(const std::string& kind,
                                        std::vector<std::string> first) const {
  for (const ComponentInfo& component : components_) {
    if (component.kind == kind && std::ranges::count(first, component.name) == 0) {
      first.push_back(component.name);
    }
  }
  return first;
}

void add_model_default(Layer& layer, const Entry& entry) {
  add_default(layer, entry, {"batch_size", "phase", "dataset", "optimizer"}, "a model");
}

Place place_of_defaults(const ComponentInfo& component) {
  return place_in({component.file.string() + ": the defaults of " + in_quotes(component.name),
                   component.file.parent_path()});
}

}  // namespace plugbench

#include "core/tools/check/job_planner.hpp"

#include <plugbench/draft/backend.h>

#include <algorithm>
#include <set>

#include "core/base/text/suggestion.hpp"

namespace plugbench::check {
namespace {

constexpr const char* backend_name = "cpu";
constexpr const char* other_plugin_hint =
    "\nif it is in another plugin, give that one's folder to --plugin-dir";

Layer layer_of(const std::string& key, const std::string& value, const Place& place) {
  Layer layer;
  add_entry(layer, {key, place, std::make_shared<const Node>(Node{.place = place, .text = value})});
  return layer;
}

// The result points into `components`.
Resolved resolve(std::span<const ComponentInfo> components, const ComponentInfo& model,
                 const Layer& settings) {
  const Place place = place_of_defaults(model);
  const Layer named = layer_of(PB_KIND_MODEL, model.name, place);
  const auto one_thread = [](int64_t /*replicas*/) { return 1; };
  return Resolver(components, one_thread).resolve({&named, &settings}, place);
}

NodePointer default_of(const OptionSchema& schema, const ComponentInfo& component) {
  if (!schema.default_value) {
    return nullptr;
  }
  return parse_value(schema.default_value->empty() ? "''" : *schema.default_value,
                     place_of_defaults(component));
}

// A refusal of a component's defaults opens with its file, which the heading has already named.
std::string without_place(const Refusal& refusal, const ComponentInfo& component) {
  const std::string text = refusal.what();
  const std::string place = printable(place_of_defaults(component).text()) + ": ";
  return text.starts_with(place) ? text.substr(place.size()) : text;
}

std::optional<Finding> option_fault(const OptionSchema& schema, const ComponentInfo& component) {
  const std::string name = "option " + in_quotes(schema.name);
  if (schema.help.empty()) {
    return failed(name + " has no help", "say what it does; 'plugbench describe' shows that");
  }
  if (!schema.choices.empty() && schema.type != PB_VALUE_TEXT) {
    return failed(name + " has choices, and is not text", "make it PB_VALUE_TEXT, or give a range");
  }
  try {
    if (const NodePointer node = default_of(schema, component)) {
      check_value(*node, schema, schema.name);
    }
  } catch (const Refusal& refusal) {
    return failed("the default of " + name + " is refused: " + without_place(refusal, component),
                  "write it as a user would in YAML, within the option's own range or choices");
  }
  return std::nullopt;
}

ComponentChoice choice_of(const ComponentInfo& component, const Layer& settings) {
  ComponentChoice choice{.type = component.name};
  for (const OptionSchema& schema : component.options) {
    const std::string key = component.kind + "." + schema.name;
    const Setting* given = find_setting(settings, key);
    const NodePointer node = given != nullptr ? given->value : default_of(schema, component);
    if (!node && (schema.flags & PB_OPTION_REQUIRED) != 0) {
      throw Refusal("it needs --set " + key + "=VALUE, " + allowed_values(schema) + ": " +
                    schema.help);
    }
    if (const std::optional<Value> value = node ? read_value(*node, schema, key) : std::nullopt) {
      choice.options.set(schema.name, *value);
    }
  }
  return choice;
}

bool names_a_component(const Setting& setting) {
  return setting.key == "dataset.type" || setting.key == "optimizer.type";
}

// One that loads this component and no other.
Job lone_job(const ComponentInfo& component, const ComponentChoice& choice) {
  Job job;
  if (component.kind == PB_KIND_MODEL) {
    job.config.model = choice;
    job.model_file = component.file;
  } else if (component.kind == PB_KIND_DATASET) {
    job.config.dataset = choice;
    job.dataset_file = component.file;
  } else {
    job.config.optimizer = choice;
    job.optimizer_file = component.file;
  }
  return job;
}

}  // namespace

JobPlanner::JobPlanner(const std::vector<ComponentInfo>& own,
                       const std::vector<ComponentInfo>& others,
                       const std::vector<std::string>& settings)
    : components_(own) {
  components_.insert(components_.end(), others.begin(), others.end());
  for (const std::string& argument : settings) {
    add_entry(settings_, parse_assignment("--set", argument));
  }
  const Catalog catalog(components_);
  for (const Setting& setting : settings_) {
    if (names_a_component(setting)) {
      static_cast<void>(catalog.require(split_key(setting.key).first, *setting.value));
    }
  }
  std::set<std::string> known;
  for (const ComponentInfo& component : own) {
    if (component.kind == PB_KIND_MODEL) {
      known.insert({"dataset.type", "optimizer.type", "phase"});
    }
    for (const auto& [kind, member] : used_with(component)) {
      for (const OptionSchema& schema : member.options) {
        const std::string& key = *known.insert(kind + "." + schema.name).first;
        if (const Setting* setting = find_setting(settings_, key)) {
          read_value(*setting->value, schema, key);
        }
      }
    }
  }
  for (const Setting& setting : settings_) {
    if (!known.contains(setting.key)) {
      refuse(setting.place, "nothing that is checked here takes " + in_quotes(setting.key) +
                                suggestion(setting.key, {known.begin(), known.end()}));
    }
  }
}

JobPlanner::ComponentsByKind JobPlanner::resolve_leniently(const ComponentInfo& model,
                                                           const Layer& settings) const {
  std::vector<ComponentInfo> relaxed = components_;
  for (ComponentInfo& component : relaxed) {
    for (OptionSchema& schema : component.options) {
      schema.flags &= ~PB_OPTION_REQUIRED;
      schema.type = schema.type == PB_VALUE_PATH ? PB_VALUE_TEXT : schema.type;
    }
  }
  ComponentsByKind used;
  const Resolved resolved = resolve(relaxed, model, settings);
  for (const auto& [kind, member] : resolved.components) {
    used[kind] = components_.at(static_cast<size_t>(member - relaxed.data()));
  }
  return used;
}

JobPlanner::ComponentsByKind JobPlanner::used_with(const ComponentInfo& component) const {
  ComponentsByKind alone{{component.kind, component}};
  if (component.kind != PB_KIND_MODEL) {
    return alone;
  }
  Layer types;
  std::ranges::copy_if(settings_, std::back_inserter(types), names_a_component);
  try {
    return resolve_leniently(component, types);
  } catch (const Refusal&) {
    return alone;  // its checks will say why
  }
}

Finding JobPlanner::check_options(const ComponentInfo& component) const {
  for (const OptionSchema& schema : component.options) {
    if (const std::optional<Finding> fault = option_fault(schema, component)) {
      return *fault;
    }
  }
  try {
    Catalog catalog(components_);
    const Defaults& defaults = catalog.defaults(component);
    if (component.kind == PB_KIND_MODEL) {
      static_cast<void>(resolve_leniently(component, {}));
    }
    for (const Defaults::Branch& branch : defaults.branches) {
      static_cast<void>(resolve_leniently(
          component, layer_of(branch.key, branch.choice, place_of_defaults(component))));
    }
  } catch (const UnknownComponent& refusal) {
    return not_run(without_place(refusal, component) + other_plugin_hint);
  } catch (const Refusal& refusal) {
    return failed("its defaults are refused: " + without_place(refusal, component),
                  "give a YAML map of experiment keys, as in {batch_size: 64, optimizer: adam} for "
                  "a model or {pipeline: {mode: direct}} for a dataset");
  }
  return passed();
}

Job JobPlanner::model_job(const ComponentInfo& model) const {
  const ComponentsByKind used = used_with(model);
  Layer settings;
  std::ranges::copy_if(settings_, std::back_inserter(settings), [&](const Setting& setting) {
    const auto [kind, name] = split_key(setting.key);
    return names_a_component(setting) || setting.key == "phase" ||
           (used.contains(kind) && find_option(used.at(kind).options, name) != nullptr);
  });
  const Resolved resolved = resolve(components_, model, settings);
  const ComponentInfo* backend = Catalog(components_).find(PB_KIND_BACKEND, backend_name);
  if (backend == nullptr) {
    throw Refusal("the back end " + in_quotes(backend_name) + " is not installed");
  }
  Job job{.config = resolved.to_case(),
          .backend_file = backend->file,
          .model_file = model.file,
          .dataset_file = resolved.components.at(PB_KIND_DATASET)->file,
          .optimizer_file = resolved.components.at(PB_KIND_OPTIMIZER)->file};
  job.config.device = {backend_name};
  return job;
}

PlannedJob JobPlanner::job_for(const ComponentInfo& component) const {
  const bool is_model = component.kind == PB_KIND_MODEL;
  const Job bare = lone_job(component, {.type = component.name});
  try {
    return {is_model ? model_job(component) : lone_job(component, choice_of(component, settings_))};
  } catch (const UnknownComponent& refusal) {
    return {bare, without_place(refusal, component) + other_plugin_hint};
  } catch (const Refusal& refusal) {
    return {bare, without_place(refusal, component) +
                      (is_model ? "\ngive options with --set KEY=VALUE" : "")};
  }
}

}  // namespace plugbench::check

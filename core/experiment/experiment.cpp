#include "core/experiment/experiment.hpp"

#include "core/experiment/case_id.hpp"
#include "core/experiment/outline.hpp"
#include "core/experiment/resolve.hpp"
#include "core/experiment/selection.hpp"
#include "core/experiment/text_file.hpp"
#include "core/experiment/typed_case.hpp"
#include "core/experiment/yaml.hpp"

namespace plugbench {
namespace {

// Counts through the cross product with the last axis fastest. False once it has wrapped around.
bool advance(std::vector<size_t>& point, const Sweep& sweep) {
  for (size_t i = point.size(); i-- > 0;) {
    if (++point[i] < sweep[i]->values.size()) {
      return true;
    }
    point[i] = 0;
  }
  return false;
}

// One layer for all the axes, so that their order changes the order of the cases and nothing else.
Layer settings_at(const std::vector<size_t>& point, const Sweep& sweep) {
  Layer layer;
  for (size_t i = 0; i < point.size(); ++i) {
    for (const Setting& setting : sweep[i]->values[point[i]]) {
      add_setting(layer, setting);
    }
  }
  return layer;
}

class Ids {
 public:
  void add(const std::string& id, const CaseEntry& entry) {
    const auto [first, is_new] = entries_.emplace(id, &entry);
    if (is_new) {
      return;
    }
    const std::string cause = "two cases have the id " + in_quotes(id);
    if (first->second == &entry) {
      refuse(entry.sweep.front()->place, cause + "; remove the value that the sweep repeats");
    }
    refuse(entry.place,
           cause + ", here and at " + first->second->place.text() + "; give each its own label");
  }

 private:
  std::map<std::string, const CaseEntry*> entries_;
};

}  // namespace

Experiment read_experiment(const std::filesystem::path& file, const Overrides& overrides,
                           std::span<const ComponentInfo> components) {
  const Place start = place_in({file.string(), file.parent_path(), true});
  const Outline outline = read_outline(*parse_yaml(read_text_file(file, start), start), overrides);
  const std::string stem = file.stem().string();
  Experiment experiment{.name = outline.name.value_or(is_utf8(stem) ? stem : printable(stem))};
  Resolver resolver(components, overrides.default_threads);
  Selection selection(overrides.only);
  Ids ids;
  for (const CaseEntry& entry : outline.entries) {
    std::vector<size_t> point(entry.sweep.size());
    do {
      const Layer swept = settings_at(point, entry.sweep);
      const Resolved resolved = resolver.resolve(
          {&outline.file, &entry.settings, &swept, &outline.quick, &outline.set}, entry.place);
      Case next = typed_case(resolved.values);
      name_case(next, entry, point, resolved, resolver);
      ids.add(next.id, entry);
      if (selection.keeps(next.id, entry.label, resolved, resolver)) {
        experiment.cases.push_back(std::move(next));
      }
    } while (advance(point, entry.sweep));
  }
  selection.check_something_matched();
  return experiment;
}

}  // namespace plugbench

#include "core/host/experiment/outline.hpp"

#include <algorithm>

#include "core/base/text/characters.hpp"
#include "core/base/text/strings.hpp"
#include "core/base/text/suggestion.hpp"
#include "core/base/text/text_file.hpp"

namespace plugbench {
namespace {

constexpr size_t most_cases = 10'000;
constexpr size_t most_axes = 64;
// Every case holds its own copy of each list and text that it inherits.
constexpr int64_t most_resolved_bytes = int64_t{32} << 20U;

constexpr const char* quick_settings =
    "{repeats: 1, warmup_steps: 1, seconds: 0.5, until: null, cooldown_seconds: 0}";

bool sweeps_same_key(const Axis& a, const Axis& b) {
  return a.key == b.key || a.key + ".type" == b.key || a.key == b.key + ".type";
}

// An axis for a key that is already swept takes the older one's turn in the order.
void put_axis(Sweep& sweep, const std::shared_ptr<const Axis>& axis) {
  const auto older = std::ranges::find_if(
      sweep, [&](const auto& other) { return sweeps_same_key(*other, *axis); });
  if (older != sweep.end()) {
    *older = axis;
  } else if (sweep.size() == most_axes) {
    refuse(axis->place, "more than 64 keys are swept at once");
  } else {
    sweep.push_back(axis);
  }
}

// `entry.key` is empty for the whole of `sweep`. Nested maps stand for dotted keys.
void read_axes(Sweep& sweep, const Entry& entry) {
  const auto& [key, place, value] = entry;
  check_key(entry);
  if (value->is_map() && (key.empty() || !value->entries.empty())) {
    for (const Entry& child : value->entries) {
      read_axes(sweep, {key.empty() ? child.key : key + "." + child.key, child.place, child.value});
    }
    return;
  }
  if (key.empty()) {
    if (value->is_blank()) {
      return;
    }
    refuse(place, "'sweep' must be a map from keys to lists, not " + value->description() +
                      separator_advice(value->text));
  }
  // One value needs no brackets. Several without them would be one text.
  const bool lone = !value->text.empty() && value->text.find_first_of(",[") == std::string::npos;
  const std::vector<NodePointer> items = lone ? std::vector{value} : value->items;
  if (items.empty()) {
    refuse(place, "a sweep over " + in_quotes(key) +
                      " needs a list of one or more values, as in [32, 64], not " +
                      (value->is_list() ? "an empty one" : value->description()));
  }
  if (items.size() > most_cases) {
    refuse(place,
           "this sweep has more than the limit of 10,000 cases; split it into several files");
  }
  Axis axis{key, place, {}};
  for (const NodePointer& item : items) {
    Layer& layer = axis.values.emplace_back();
    add_entry(layer, {key, place, item});
    for (Setting& setting : layer) {
      setting.outlasts_type = !is_component_key(key);
    }
  }
  for (const auto& earlier : sweep) {
    if (sweeps_same_key(*earlier, axis)) {
      refuse(place, in_quotes(key) + " is swept twice, here and at " + earlier->place.text());
    }
  }
  put_axis(sweep, std::make_shared<const Axis>(std::move(axis)));
}

// Takes `sweep: {...}` and `sweep.KEY: [...]` into the sweep, and any other entry into the layer.
void read_entry(Layer& layer, Sweep& sweep, const Entry& entry,
                const std::vector<std::string>& other_keys) {
  if (const auto [first, rest] = split_key(entry.key); first == "sweep") {
    read_axes(sweep, {rest, entry.place, entry.value});
  } else {
    add_entry(layer, entry, other_keys);
  }
}

CaseEntry read_case_entry(const Node& node) {
  if (!node.is_map()) {
    refuse(node.place, "each entry of 'cases' must be a map, as in {model: fcn5}, not " +
                           node.description() + separator_advice(node.text));
  }
  CaseEntry read{.place = node.place};
  for (const Entry& entry : node.entries) {
    if (entry.key == "label") {
      read.label = required_text(entry);
    } else if (entry.key == "name") {
      refuse(entry.place, "'name' is the whole experiment's; did you mean 'label'?");
    } else {
      read_entry(read.settings, read.sweep, entry, {"label", "sweep"});
    }
  }
  return read;
}

std::vector<CaseEntry> read_case_entries(const Entry& cases) {
  const std::vector<NodePointer>& items = cases.value->items;
  if (items.empty()) {
    const std::vector<Entry>& entries = cases.value->entries;
    const std::string odd =
        characters::first_deceptive(entries.empty() ? cases.value->text : entries.front().key);
    refuse(cases.place, "'cases' must be a list of one or more maps, each after a '- '" +
                            (odd.empty() ? " (a hyphen and a space)"
                                         : "; the first line under it holds " + odd));
  }
  if (items.size() > most_cases) {
    refuse(cases.place, "this list has more than the limit of 10,000 cases; split the file");
  }
  std::vector<CaseEntry> entries(items.size());
  std::ranges::transform(items, entries.begin(),
                         [](const NodePointer& item) { return read_case_entry(*item); });
  return entries;
}

// Returns the file's sweep.
Sweep read_file_keys(Outline& outline, const Node& root) {
  if (root.is_blank()) {
    refuse(root.place, "the file is empty; an experiment needs at least a line like 'model: fcn5'");
  }
  if (!root.is_map()) {
    refuse(root.place, "the top level must be a map, with lines like 'model: fcn5', not " +
                           root.description() + separator_advice(root.text));
  }
  Sweep sweep;
  outline.entries = {CaseEntry{.place = root.place}};
  for (const Entry& entry : root.entries) {
    if (entry.key == "name") {
      outline.name = required_text(entry);
    } else if (entry.key == "cases") {
      outline.entries = read_case_entries(entry);
    } else if (entry.key == "label") {
      refuse(entry.place, "'label' belongs in an entry of 'cases'; did you mean 'name'?");
    } else if (!entry.key.starts_with("x-")) {
      read_entry(outline.file, sweep, entry, {"name", "sweep", "cases"});
    }
  }
  return sweep;
}

// Returns the axes that `--set sweep.KEY=[...]` gives.
Sweep read_command_line(Outline& outline, const Overrides& overrides) {
  if (overrides.quick) {
    const Place place = place_in({"--quick"});
    add_entry(outline.quick, {"measure", place, parse_value(quick_settings, place)});
  }
  Sweep sweep;
  for (const std::string& argument : overrides.set) {
    const Entry entry = parse_assignment("--set", argument);
    Layer settings;
    Sweep axes;
    if (entry.key == "name") {
      outline.name = required_text(entry);
    } else if (entry.value->is_blank()) {
      refuse_blank_assignment(entry);
    } else {
      read_entry(settings, axes, entry, {"name", "sweep"});
    }
    for (Setting& setting : settings) {
      std::erase_if(outline.set, [&](const Setting& older) { return older.key == setting.key; });
      add_setting(outline.set, std::move(setting));
    }
    for (const auto& axis : axes) {
      put_axis(sweep, axis);
    }
  }
  return sweep;
}

Layer read_side_b(const std::vector<std::string>& arguments) {
  Layer layer;
  for (const std::string& argument : arguments) {
    const Entry entry = parse_assignment("--b", argument);
    if (entry.value->is_blank()) {
      refuse_blank_assignment(entry);
    }
    if (entry.key == "device" && lower_case(entry.value->text) == all_gpus) {
      refuse(entry.place, "A and B need the same cases; give 'device=all' to --set");
    }
    add_entry(layer, entry);
  }
  return layer;
}

// Whether the command line gives what the axis would vary.
bool is_fixed(const Axis& axis, const Outline& outline) {
  const auto overridden = [&](const Setting& setting) {
    return overrides_key(outline.set, setting.key) || overrides_key(outline.quick, setting.key);
  };
  return find_setting(outline.set, axis.key + ".type") != nullptr ||
         std::ranges::all_of(axis.values, [&](const Layer& value) {
           return !value.empty() && std::ranges::all_of(value, overridden);
         });
}

int64_t size_bytes(const Layer& layer) {
  int64_t bytes = 0;
  for (const Setting& setting : layer) {
    bytes += setting.value->text_bytes + 8 * setting.value->node_count;
  }
  return bytes;
}

struct Totals {
  int64_t cases = 0;
  int64_t bytes = 0;
};

void count_cases(Totals& totals, const CaseEntry& entry, const Outline& outline) {
  int64_t cases = 1;
  int64_t mean_bytes = size_bytes(outline.file) + size_bytes(entry.settings) +
                       size_bytes(outline.set) +
                       static_cast<int64_t>(entry.label ? entry.label->size() : 0);
  const auto check_count = [&](const Place& place) {
    if (totals.cases + cases > static_cast<int64_t>(most_cases)) {
      refuse(place, "this takes the experiment past the limit of 10,000 cases; split the file");
    }
  };
  check_count(entry.place);
  for (const auto& axis : entry.sweep) {
    const auto count = static_cast<int64_t>(axis->values.size());
    cases *= count;
    check_count(axis->place);
    int64_t axis_bytes = 0;
    for (const Layer& value : axis->values) {
      axis_bytes += size_bytes(value);
    }
    mean_bytes += axis_bytes / count;
  }
  totals.cases += cases;
  totals.bytes += cases * mean_bytes;
  if (totals.bytes > most_resolved_bytes) {
    refuse(entry.place, "the cases' values come to more than the limit of 32 MiB; split the file");
  }
}

}  // namespace

Outline read_outline(const std::filesystem::path& file, const Overrides& overrides) {
  const Place start = place_in({file.string(), file.parent_path(), true});
  Outline outline;
  const NodePointer root =
      overrides.implied ? overrides.implied : parse_yaml(read_text_file(file, start), start);
  Sweep file_sweep = read_file_keys(outline, *root);
  Sweep set_sweep = read_command_line(outline, overrides);
  const auto drop_fixed = [&](Sweep& sweep) {
    std::erase_if(sweep, [&](const auto& axis) { return is_fixed(*axis, outline); });
  };
  drop_fixed(file_sweep);
  drop_fixed(set_sweep);
  Totals totals;
  for (CaseEntry& entry : outline.entries) {
    drop_fixed(entry.sweep);
    const Sweep own = std::exchange(entry.sweep, file_sweep);
    for (const Sweep* later : {&own, &std::as_const(set_sweep)}) {
      for (const auto& axis : *later) {
        put_axis(entry.sweep, axis);
      }
    }
    count_cases(totals, entry, outline);
  }
  outline.side_b = read_side_b(overrides.side_b);
  return outline;
}

void for_each_point(const Outline& outline, const PointVisitor& visit) {
  for (const CaseEntry& entry : outline.entries) {
    size_t count = 1;
    for (const auto& axis : entry.sweep) {
      count *= axis->values.size();
    }
    for (size_t index = 0; index < count; ++index) {
      Layers point;
      Layer swept;
      for (size_t stride = count; const auto& axis : entry.sweep) {
        stride /= axis->values.size();
        point.push_back(&axis->values[index / stride % axis->values.size()]);
        for (const Setting& setting : *point.back()) {
          add_setting(swept, setting);
        }
      }
      visit(entry, point, swept);
    }
  }
}

}  // namespace plugbench

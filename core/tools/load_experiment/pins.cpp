#include "core/tools/load_experiment/pins.hpp"

#include <algorithm>
#include <format>
#include <set>

#include "core/base/text/printable.hpp"
#include "core/host/experiment/outline.hpp"

namespace plugbench {
namespace {

// The pin of this kind that these layers leave, if that is certain with no component known.
std::optional<Pin> certain_pin(const std::string& kind, const Layers& layers) {
  std::string type;
  const Setting* pin = nullptr;
  for (const Layer* layer : layers) {
    if (const Setting* named = find_setting(*layer, kind + ".type")) {
      // A dataset or an optimizer that is not named yet has a default, which this one may replace.
      const bool may_replace = type.empty() ? kind != "model" : named->value->text != type;
      pin = may_replace && pin != nullptr && !pin->outlasts_type ? nullptr : pin;
      type = named->value->text;
    }
    if (const Setting* given = find_setting(*layer, kind + ".sha256")) {
      pin = given;
    }
  }
  const std::optional<std::string> sha256 = pin != nullptr ? read_pin(*pin) : std::nullopt;
  return sha256 ? std::optional(Pin{kind, type, *sha256, pin->place.text()}) : std::nullopt;
}

// The files that are known to offer the component, or else those of which nothing is known.
std::string candidates_text(const Pin& pin, const std::vector<PluginFile>& files) {
  constexpr size_t most_listed = 8;
  std::vector<PluginFile> candidates;
  std::ranges::copy_if(files, std::back_inserter(candidates), [&](const PluginFile& file) {
    return std::ranges::any_of(file.components, [&](const ComponentInfo& component) {
      return component.kind == pin.kind && component.name == pin.type;
    });
  });
  const bool known = !candidates.empty();
  std::ranges::copy_if(files, std::back_inserter(candidates), [&](const PluginFile& file) {
    return file.components.empty() && (!known || file.refused);
  });
  std::ranges::stable_partition(candidates, [&](const PluginFile& file) {
    const std::string stem = file.path.stem().string();
    return pin.type.starts_with(stem) || stem.find(pin.type) != std::string::npos;
  });
  std::string text = candidates.empty() ? "" : "\nThe file that offers it now may be:";
  for (const PluginFile& file :
       std::span(candidates).first(std::min(candidates.size(), most_listed))) {
    text += "\n  " + printable(file.path.string() + ": " +
                               (file.broken.empty() ? file.sha256 : file.broken));
  }
  return candidates.size() > most_listed ? text + "\n  or another" : text;
}

}  // namespace

std::vector<Pin> read_pins(const std::filesystem::path& file, const Overrides& overrides) {
  const Outline outline = read_outline(file, overrides);
  std::vector<Pin> pins;
  std::set<std::string> seen;
  for_each_point(outline, [&](const CaseEntry& entry, const Layers& /*point*/, const Layer& swept) {
    const Layers layers{&outline.file, &entry.settings, &swept, &outline.set, &outline.side_b};
    for (const std::string_view kind : component_keys) {
      if (auto pin = certain_pin(std::string(kind), layers);
          pin && seen.insert(pin->sha256).second) {
        pins.push_back(std::move(*pin));
      }
    }
  });
  return pins;
}

void require_pinned_files(std::span<const Pin> pins, const Search& search) {
  const auto files = pins.empty() ? std::vector<PluginFile>() : find_without_probing(search);
  for (const Pin& pin : pins) {
    if (std::ranges::count(files, pin.sha256, &PluginFile::sha256) == 0) {
      throw Refusal(std::format(
          "{0}: the {1}{2} is pinned to the SHA-256 {3}, which no usable plugin file has, so "
          "nothing was loaded; install the pinned file, or change '{1}.sha256' if you trust "
          "another{4}",
          printable(pin.place), pin.kind, pin.type.empty() ? "" : " " + in_quotes(pin.type),
          pin.sha256, candidates_text(pin, files)));
    }
  }
}

}  // namespace plugbench

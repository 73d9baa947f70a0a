#include "core/registry/pinned_files.hpp"

#include <algorithm>
#include <iterator>

#include "core/experiment/printable.hpp"
#include "core/registry/registry.hpp"

namespace plugbench {
namespace {

constexpr size_t most_listed = 8;

// The files that are known to offer the component, or else those of which nothing is known.
std::string candidates_text(const Pin& pin, const std::vector<PluginFile>& files) {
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

void require_pinned_files(std::span<const Pin> pins, const Search& search) {
  if (pins.empty()) {
    return;
  }
  const std::vector<PluginFile> files = unprobed_files(search);
  for (const Pin& pin : pins) {
    if (std::ranges::find(files, pin.sha256, &PluginFile::sha256) == files.end()) {
      throw Refusal(printable(pin.place) + ": the " + pin.kind +
                    (pin.type.empty() ? "" : " " + in_quotes(pin.type)) +
                    " is pinned to the SHA-256 " + pin.sha256 +
                    ", which no usable plugin file has, so nothing was loaded; install the pinned "
                    "file, or change '" +
                    pin.kind + ".sha256' if you trust another" + candidates_text(pin, files));
    }
  }
}

}  // namespace plugbench

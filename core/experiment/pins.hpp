// A component's `sha256`, which ties it to one build of its plugin file.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/experiment/layer.hpp"

namespace plugbench {

// The option that every model, dataset and optimizer has besides its own.
const OptionSchema& pin_schema();

// "model.sha256" and its like.
bool is_pin_key(std::string_view key);

// In lower case, and none for `null`. Refuses what is no SHA-256.
std::optional<std::string> read_pin(const Setting& setting);

// Refuses a component whose file has another hash than a setting asks for.
void check_pin(const Setting& setting, const ComponentInfo& component);

// The pin of this kind that these layers leave, if that is certain with no component known.
std::optional<Pin> certain_pin(const std::string& kind, const std::vector<const Layer*>& layers);

}  // namespace plugbench

// The keys of an experiment file that belong to no plugin.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "core/registry/component.hpp"

namespace plugbench {

// The keys that choose a component, each also the kind of that component.
inline constexpr std::array<std::string_view, 3> component_keys{"model", "dataset", "optimizer"};

// Nested keys are dotted, as in "measure.repeats".
std::span<const OptionSchema> host_keys();

// Null where there is none.
const OptionSchema* find_option(std::span<const OptionSchema> options, std::string_view name);

// For a key that excludes some others, their names and its own, as in "at_least and at_most".
// Empty for any other key.
std::string_view rivals_of(std::string_view key);

}  // namespace plugbench

// Plugins as JSON: between the probe, the cache and the host, and for `list --json`.
#pragma once

#include <string>

#include "core/registry/registry.hpp"

namespace plugbench {

// One line, with everything but the path and the stamp.
std::string encode_plugin(const PluginFile& plugin);
// Throws on text that encode_plugin did not write.
PluginFile decode_plugin(const std::string& text);

std::string registry_json(const Registry& registry);

// "integer", "list of reals" and so on, for a PB_VALUE_*.
std::string option_type_name(int32_t type);

}  // namespace plugbench

// Checks a plugin's static description and copies it into plain values.
#pragma once

#include <plugbench/abi/plugin.h>

#include "core/registry/plugin_file.hpp"

namespace plugbench {

// For what open_plugin returned. Sets the name, version and components.
// Throws std::runtime_error with what the plugin's author has to mend.
PluginFile read_descriptor(const PbPlugin& plugin);

}  // namespace plugbench

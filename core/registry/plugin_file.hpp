// What the host knows of a plugin file without having it open.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/registry/component.hpp"

namespace plugbench {

struct PluginFile {
  std::filesystem::path path;  // real, with no links, unless it is broken
  std::string stamp;           // see file_stamp
  std::string sha256;
  std::string name;
  std::string version;
  std::vector<ComponentInfo> components;
  std::string broken;    // the reason that it cannot be used, or empty
  bool refused = false;  // the reason is that anyone could have written it
};

}  // namespace plugbench

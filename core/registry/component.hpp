// What the host knows of a component without having its plugin open.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/registry/downloads.hpp"

namespace plugbench {

// A copy of a PbOption.
struct OptionSchema {
  std::string name;
  std::string help;
  int32_t type = 0;    // PB_VALUE_*
  uint32_t flags = 0;  // PB_OPTION_*
  std::optional<std::string> default_value;
  double minimum = 0;
  double maximum = 0;
  std::vector<std::string> choices;
};

// A copy of a PbComponent, and where it came from.
struct ComponentInfo {
  std::string kind;  // PB_KIND_*
  std::string name;
  std::string summary;
  std::vector<OptionSchema> options;
  std::vector<std::string> interfaces;
  std::string defaults;
  std::vector<int64_t> usual_shape;
  int64_t usual_classes = 0;
  std::filesystem::path file;
  Downloads downloads;
  std::string sha256;  // of the file
};

}  // namespace plugbench

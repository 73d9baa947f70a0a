// What the host knows of a component without having its plugin open.
#pragma once

#include "core/base/formats/yaml/option.hpp"

namespace plugbench {

// A copy of a PbDownload. The name is safe to put after a folder's path or a URL.
struct Download {
  std::string name;
  int64_t bytes = 0;
  std::string sha256;
};

// The files that a dataset declares for `fetch`.
struct Downloads {
  std::string address;
  std::vector<Download> files;  // none where the component does not offer the interface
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

// "model 'fcn5'"
inline std::string title_of(std::string_view kind, std::string_view name) {
  return std::string(kind).append(" '").append(name).append("'");
}

}  // namespace plugbench

// Remembers what probes found, one file for each plugin. It only ever saves time: an entry that is
// stale, damaged or cannot be written means another probe.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/registry/plugin_file.hpp"

namespace plugbench {

class ProbeCache {
 public:
  // `context` is all that an answer depends on besides the file. An empty folder turns it off.
  ProbeCache(std::filesystem::path folder, std::string context);

  [[nodiscard]] std::optional<PluginFile> find(const std::filesystem::path& file,
                                               const std::string& stamp) const;
  // Never keeps a failure, whose cause may lie outside the file: a missing library, a slow disk.
  void keep(const PluginFile& plugin) const;

 private:
  [[nodiscard]] std::filesystem::path entry_of(const std::filesystem::path& file) const;
  [[nodiscard]] std::string seal(const std::string& stamp, const std::string& body) const;

  std::filesystem::path folder_;
  std::string context_;
};

}  // namespace plugbench

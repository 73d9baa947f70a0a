#include "core/registry/probe_cache.hpp"

#include <system_error>
#include <utility>

#include "core/process/files.hpp"
#include "core/registry/fingerprint.hpp"
#include "core/registry/plugin_json.hpp"

namespace plugbench {

ProbeCache::ProbeCache(std::filesystem::path folder, std::string context)
    : folder_(std::move(folder)), context_(std::move(context)) {}

std::optional<PluginFile> ProbeCache::find(const std::filesystem::path& file,
                                           const std::string& stamp) const {
  const std::string entry = folder_.empty() ? "" : read_if_present(entry_of(file));
  const size_t line_end = entry.find('\n');
  const std::string body = entry.substr(line_end + 1);
  if (line_end == std::string::npos || entry.substr(0, line_end) != seal(stamp, body)) {
    return std::nullopt;
  }
  return decode_plugin(body);
}

void ProbeCache::keep(const PluginFile& plugin) const {
  if (folder_.empty() || !plugin.broken.empty()) {
    return;
  }
  const std::string body = encode_plugin(plugin);
  try {
    std::filesystem::create_directories(folder_);
    replace_file(entry_of(plugin.path), seal(plugin.stamp, body) + "\n" + body,
                 Durability::process_crash);
  } catch (const std::system_error&) {
    return;  // a read-only home is common in containers and on clusters
  }
}

std::filesystem::path ProbeCache::entry_of(const std::filesystem::path& file) const {
  return folder_ / sha256_of_text(file.string());
}

// One comparison then finds both a changed plugin and a damaged entry.
std::string ProbeCache::seal(const std::string& stamp, const std::string& body) const {
  return sha256_of_text(context_ + "\n" + stamp + "\n" + body);
}

}  // namespace plugbench

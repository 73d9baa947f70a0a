// Notices when files or folders that a long task reads change, while it runs or before it resumes.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "core/base/system/process/signals.hpp"

namespace plugbench {

// The files come in groups, which may share some. Any call may throw Interrupted.
class WatchedFiles {
 public:
  using Hashes = std::map<std::string, std::string>;
  struct File {
    std::string key;  // its name within the group
    std::filesystem::path path;
    bool required = false;  // any other may be an output, and is then no longer watched
  };

  // By a file's path, others that count as part of it.
  using Companions = std::map<std::filesystem::path, std::vector<std::filesystem::path>>;

  // Reads them. `skip_marker` is as in data_hash.hpp.
  WatchedFiles(std::vector<std::vector<File>> groups, Companions companions,
               const char* skip_marker, const Signals& signals);

  // By group and key. It holds no path, since a path may hold a secret.
  [[nodiscard]] Hashes hashes() const;
  // Takes up from earlier hashes of the same groups. Returns a phrase for each file that differs.
  std::vector<std::string> resume(const Hashes& earlier);

  struct Check {
    std::string changed;   // the key of a required file that has changed
    bool revised = false;  // the hashes differ from before
  };
  // A folder that has changed is taken as it now is, since its reader may keep a cache there.
  Check check(size_t group);

  // By key, for the wanted files: hashes that hold on any machine; see portable_data_hash.
  Hashes portable_hashes(size_t group, bool (*wanted)(const File&));

 private:
  struct State {
    std::string stamp;
    std::string hash;  // empty where nothing is there, or it is no input after all
    std::string portable_hash;
  };

  [[nodiscard]] State read_state(const std::filesystem::path& path) const;
  // What `digest` gives for the file, and for one that has companions a hash of what all give.
  template <class Digest>
  [[nodiscard]] std::string with_companions(const std::filesystem::path& path,
                                            const Digest& digest) const;

  std::vector<std::vector<File>> groups_;
  Companions companions_;
  const char* skip_marker_;
  const Signals& signals_;
  std::map<std::filesystem::path, State> states_;
};

}  // namespace plugbench

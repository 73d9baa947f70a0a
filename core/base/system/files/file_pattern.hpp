// Paths that stand for several files, as `data/train_*.bin` does.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <vector>

namespace plugbench {

// Only the last part may be a pattern, and a file that has the very name is not one.
inline bool is_pattern(const std::filesystem::path& path) {
  std::error_code ignored;
  return path.filename().native().find_first_of("*?[") != std::string::npos &&
         !std::filesystem::exists(path, ignored);
}

// In byte order, and with no folders. As in a shell, `*` matches no hidden file.
inline std::vector<std::filesystem::path> files_matching(const std::filesystem::path& pattern) {
  namespace fs = std::filesystem;
  std::vector<fs::path> files;
  std::error_code error;
  std::error_code ignored;
  for (fs::directory_iterator entry(pattern.has_parent_path() ? pattern.parent_path() : ".", error),
       end;
       !error && entry != end; entry.increment(error)) {
    if (fnmatch(pattern.filename().c_str(), entry->path().filename().c_str(), FNM_PERIOD) == 0 &&
        !entry->is_directory(ignored)) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace plugbench

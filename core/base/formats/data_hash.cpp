#include "core/base/formats/data_hash.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <format>
#include <fstream>
#include <plugbench/error.hpp>
#include <set>
#include <vector>

#include "core/base/formats/safetensors/shards.hpp"
#include "core/base/system/files/file_pattern.hpp"
#include "core/base/system/files/fingerprint.hpp"

namespace plugbench {
namespace {

namespace fs = std::filesystem;

// Each level of folders has these budgets to itself, so that a few lists of labels are read whole
// beside a folder of a million images.
constexpr int64_t most_files_read = 2048;
constexpr int64_t most_bytes_read = int64_t{1} << 26;
constexpr int64_t block_bytes = int64_t{1} << 14;

struct DataFile {
  std::string path;
  int64_t bytes = 0;
};

// Digests `count` blocks, evenly spread from the file's first byte to its last, or else all of it.
std::string digest_of_blocks(const DataFile& file, int64_t count) {
  const bool whole = count * block_bytes >= file.bytes;
  std::ifstream stream(file.path, std::ios::binary);
  std::string block;
  std::string digests;
  for (int64_t i = 0; i < count && i * block_bytes < file.bytes; ++i) {
    stream.seekg(whole ? i * block_bytes : (file.bytes - block_bytes) * i / (count - 1));
    block.resize(block_bytes);
    block.resize(static_cast<size_t>(stream.read(block.data(), block_bytes).gcount()));
    digests += sha256_of_text(block);
  }
  return sha256_of_text(digests);
}

std::string digest_of_contents(const std::vector<DataFile>& files, const Signals& signals) {
  const int64_t count = std::min(std::ssize(files), most_files_read);
  std::vector<DataFile> chosen;
  chosen.reserve(static_cast<size_t>(count));
  for (int64_t i = 0; i < count; ++i) {
    chosen.push_back(files[static_cast<size_t>(i * std::ssize(files) / count)]);
  }
  // The smallest first, since they leave what they do not need of their share to the others.
  std::ranges::stable_sort(chosen, {}, &DataFile::bytes);
  int64_t blocks_left = most_bytes_read / block_bytes;
  int64_t files_left = count;
  std::string digests;
  for (const DataFile& file : chosen) {
    signals.wait(0);
    const int64_t blocks =
        std::min(blocks_left / files_left--, (file.bytes + block_bytes - 1) / block_bytes);
    blocks_left -= blocks;
    digests += digest_of_blocks(file, blocks);
  }
  return sha256_of_text(digests);
}

// A file stands for itself, unless it is an index of shards or a pattern.
std::vector<fs::path> files_meant_by(const fs::path& path) {
  if (is_pattern(path)) {
    return files_matching(path);
  }
  try {
    return path.extension() == ".json" ? safetensors::list_shards(path) : std::vector{path};
  } catch (const pb::Error&) {
    return {path};
  }
}

std::set<std::string> names_in(const fs::path& folder, const char* skip_marker) {
  std::set<std::string> names;
  std::error_code error;
  std::error_code ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with('.') &&
        !(entry->is_directory(ignored) && fs::exists(entry->path() / skip_marker, ignored))) {
      names.insert(name);
    }
  }
  return names;
}

class LocalHasher {
 public:
  LocalHasher(const char* skip_marker, const Signals& signals)
      : skip_marker_(skip_marker), signals_(signals) {}

  std::string with_shards(const fs::path& path) {
    if (is_pattern(path)) {
      std::string listing;
      for (const fs::path& file : files_matching(path)) {
        listing.append(file.filename()).append("/").append(of(file)).append("/");
      }
      return listing.empty() ? "" : sha256_of_text(listing);
    }
    const std::string name = path.filename();
    const bool stands_for_shards =
        name.ends_with(".index.json") ||
        (name.ends_with(".safetensors") && name.find("-of-") != std::string::npos);
    const std::string own = of(path);
    return stands_for_shards && !own.empty()
               ? sha256_of_text(own + of_entries(path.parent_path(), ".safetensors"))
               : own;
  }

 private:
  // Empty for what is absent, a pipe or a device, or a folder that a link leads to once more.
  std::string of(const fs::path& path) {
    signals_.wait(0);
    struct stat state{};
    if (stat(path.c_str(), &state) != 0) {
      return "";
    }
    if (S_ISDIR(state.st_mode)) {
      return folders_.emplace(state.st_dev, state.st_ino).second ? of_entries(path, "") : "";
    }
    if (!S_ISREG(state.st_mode)) {
      return "";
    }
    constexpr off_t opening_cost_bytes = 1 << 15;
    if (const off_t cost = state.st_size + opening_cost_bytes;
        cost <= budget_bytes_ && access(path.c_str(), R_OK) == 0) {
      budget_bytes_ -= cost;
      return sha256_of_file(path);
    }
    return std::format("{} bytes at {}.{}", state.st_size, state.st_mtim.tv_sec,
                       state.st_mtim.tv_nsec);
  }

  std::string of_entries(const fs::path& folder, std::string_view ending) {
    std::string listing;
    for (const std::string& name : names_in(folder, skip_marker_)) {
      if (name.ends_with(ending)) {
        listing.append(name).append("/").append(of(folder / name)).append("/");
      }
    }
    return sha256_of_text(listing);
  }

  const char* skip_marker_;
  const Signals& signals_;
  off_t budget_bytes_ = off_t{1} << 27;
  std::set<std::pair<dev_t, ino_t>> folders_;
};

}  // namespace

std::string portable_data_hash(const fs::path& path, const char* skip_marker,
                               const Signals& signals) {
  std::set<std::pair<dev_t, ino_t>> seen_folders;  // links may loop
  std::string digests;
  const std::vector<fs::path> named = files_meant_by(path);
  std::vector<std::string> level(named.begin(), named.end());  // far smaller than paths
  for (bool top = true; !level.empty(); top = false) {
    std::vector<std::string> next_level;
    std::vector<DataFile> files;
    std::string listing;
    for (const std::string& entry : level) {
      struct stat state{};
      if (stat(entry.c_str(), &state) != 0) {
        continue;
      }
      if (S_ISREG(state.st_mode)) {
        files.push_back({entry, state.st_size});
        listing.append(top ? "" : entry.substr((path / "").native().size()));
        listing.append("/").append(std::to_string(state.st_size)).append("\n");
      } else if (S_ISDIR(state.st_mode) &&
                 seen_folders.emplace(state.st_dev, state.st_ino).second) {
        signals.wait(0);
        for (const std::string& name : names_in(entry, skip_marker)) {
          next_level.push_back(fs::path(entry) / name);
        }
      }
    }
    // Folders that hold no file, such as one that holds only skipped folders, do not count.
    if (!files.empty()) {
      digests += sha256_of_text(listing) + digest_of_contents(files, signals);
    }
    level = std::move(next_level);
  }
  return sha256_of_text(digests);
}

std::string local_data_hash(const fs::path& path, const char* skip_marker, const Signals& signals) {
  return LocalHasher(skip_marker, signals).with_shards(path);
}

}  // namespace plugbench

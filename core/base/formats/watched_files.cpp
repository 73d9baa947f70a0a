#include "core/base/formats/watched_files.hpp"

#include <format>
#include <set>

#include "core/base/formats/data_hash.hpp"
#include "core/base/system/files/fingerprint.hpp"

namespace plugbench {
namespace {

std::string entry_name(size_t group, const std::string& key) {
  return std::format("{} {}", group, key);
}

}  // namespace

WatchedFiles::WatchedFiles(std::vector<std::vector<File>> groups, Companions companions,
                           const char* skip_marker, const Signals& signals)
    : groups_(std::move(groups)),
      companions_(std::move(companions)),
      skip_marker_(skip_marker),
      signals_(signals) {
  for (const std::vector<File>& files : groups_) {
    for (const File& file : files) {
      if (!states_.contains(file.path)) {
        states_[file.path] = read_state(file.path);
      }
    }
  }
}

template <class Digest>
std::string WatchedFiles::with_companions(const std::filesystem::path& path,
                                          const Digest& digest) const {
  std::string all = digest(path);
  const auto others = companions_.find(path);
  if (all.empty() || others == companions_.end()) {
    return all;
  }
  for (const std::filesystem::path& other : others->second) {
    all.append("/").append(digest(other));
  }
  return sha256_of_text(all);
}

WatchedFiles::State WatchedFiles::read_state(const std::filesystem::path& path) const {
  const auto hash = [this](const auto& one) {
    return local_data_hash(one, skip_marker_, signals_);
  };
  return {with_companions(path, file_stamp), with_companions(path, hash)};
}

WatchedFiles::Hashes WatchedFiles::hashes() const {
  Hashes all;
  for (size_t group = 0; group < groups_.size(); ++group) {
    for (const File& file : groups_[group]) {
      if (const std::string& hash = states_.at(file.path).hash; !hash.empty()) {
        all[entry_name(group, file.key)] = hash;
      }
    }
  }
  return all;
}

std::vector<std::string> WatchedFiles::resume(const Hashes& earlier) {
  std::set<std::string> changes;
  for (size_t group = 0; group < groups_.size(); ++group) {
    for (const File& file : groups_[group]) {
      std::string& now = states_.at(file.path).hash;
      const auto before = earlier.find(entry_name(group, file.key));
      if (before != earlier.end() && before->second != now) {
        changes.insert(std::format(
            "{} ({}) {}{}", file.path.string(), file.key, now.empty() ? "is gone" : "has changed",
            companions_.contains(file.path) ? ", or a file that goes with it has" : ""));
      } else if (before == earlier.end() && !file.required) {
        now.clear();
      }
    }
  }
  return {changes.begin(), changes.end()};
}

WatchedFiles::Check WatchedFiles::check(size_t group) {
  Check found;
  for (const File& file : groups_.at(group)) {
    State& state = states_.at(file.path);
    if (state.hash.empty() || with_companions(file.path, file_stamp) == state.stamp) {
      continue;
    }
    const State now = read_state(file.path);
    if (std::error_code ignored;
        now.hash == state.hash || std::filesystem::is_directory(file.path, ignored)) {
      found.revised = found.revised || now.hash != state.hash;
      state = now;
    } else if (file.required) {
      found.changed = file.key;
    } else {
      state.hash.clear();
      found.revised = true;
    }
  }
  return found;
}

WatchedFiles::Hashes WatchedFiles::portable_hashes(size_t group, bool (*wanted)(const File&)) {
  Hashes all;
  for (const File& file : groups_.at(group)) {
    State& state = states_.at(file.path);
    if (wanted(file) && !state.hash.empty()) {
      if (state.portable_hash.empty()) {
        state.portable_hash = with_companions(file.path, [this](const auto& one) {
          return portable_data_hash(one, skip_marker_, signals_);
        });
      }
      all[file.key] = state.portable_hash;
    }
  }
  return all;
}

}  // namespace plugbench

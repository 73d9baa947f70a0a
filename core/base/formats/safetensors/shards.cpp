#include "core/base/formats/safetensors/shards.hpp"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <plugbench/error.hpp>
#include <set>

namespace safetensors {
namespace {

namespace fs = std::filesystem;
using Files = std::vector<fs::path>;

constexpr const char* digits = "0123456789";

// So that 2 comes before 10.
Files in_order(Files files) {
  std::ranges::sort(files, {},
                    [](const fs::path& file) { return std::pair(file.native().size(), file); });
  return files;
}

Files files_ending_in(const fs::path& folder, std::string_view ending) {
  Files files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(ending) && !name.starts_with('.')) {
      files.push_back(entry.path());
    }
  }
  if (error) {
    throw pb::Error(folder.string() + ": " + error.message());
  }
  return in_order(std::move(files));
}

// What the names of one set of shards have in common.
std::string without_digits(const fs::path& file) {
  std::string name = file.filename();
  std::erase_if(name, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  return name;
}

// A name such as `model-00001-of-00003.safetensors`.
struct ShardName {
  std::string stem;  // "model-"
  uint64_t count;    // 3
  bool operator==(const ShardName&) const = default;
};

std::optional<ShardName> shard_name(const fs::path& file) {
  constexpr std::string_view mark = "-of-";
  constexpr size_t most_digits = 9;
  const std::string name = file.stem();
  const size_t at = name.rfind(mark);
  if (at == std::string::npos) {
    return std::nullopt;
  }
  const std::string stem = name.substr(0, name.substr(0, at).find_last_not_of(digits) + 1);
  const std::string count = name.substr(at + mark.size());
  if (stem.size() == at || count.empty() || count.size() > most_digits ||
      count.find_first_not_of(digits) != std::string::npos) {
    return std::nullopt;
  }
  return ShardName{stem, std::stoull(count)};
}

void require_all(const Files& files) {
  if (const auto name = shard_name(files.front()); name && name->count != files.size()) {
    throw pb::Error(files.front().string() + ": is one of " + std::to_string(name->count) +
                    " shards, but its folder holds " + std::to_string(files.size()) +
                    "; copy or download the whole set again");
  }
}

Files files_of_folder(const fs::path& folder) {
  const auto refuse_both = [&folder](const fs::path& one, const fs::path& other) {
    throw pb::Error(folder.string() + ": holds both '" + one.filename().string() + "' and '" +
                    other.filename().string() +
                    "'; name one file or index, or give each set of shards a folder");
  };
  const Files indexes = files_ending_in(folder, ".safetensors.index.json");
  if (indexes.size() > 1) {
    refuse_both(indexes[0], indexes[1]);
  }
  if (!indexes.empty()) {
    return files_of_index(indexes.front());
  }
  Files files = files_ending_in(folder, ".safetensors");
  if (files.empty()) {
    throw pb::Error(folder.string() + ": is a folder that holds no *.safetensors file");
  }
  for (const fs::path& file : files) {
    if (without_digits(file) != without_digits(files.front())) {
      refuse_both(files.front(), file);
    }
  }
  require_all(files);
  return files;
}

}  // namespace

Files files_of_index(const fs::path& index) {
  if (std::error_code error; !fs::is_regular_file(index, error)) {
    throw pb::NotFound(index.string() + ": there is no such file");
  }
  const auto json = nlohmann::json::parse(std::ifstream(index), nullptr, false);
  const auto map = json.find("weight_map");
  if (map == json.end() || !map->is_object() || map->empty()) {
    throw pb::Error(index.string() +
                    ": is no index of shards, which is JSON with a 'weight_map' from each tensor "
                    "to its file");
  }
  std::set<fs::path> files;
  for (const auto& [tensor, name] : map->items()) {
    const fs::path file = name.is_string() ? name.get<std::string>() : "";
    if (file.empty() || file.is_absolute() || std::ranges::count(file, fs::path("..")) > 0) {
      throw pb::Error(index.string() + ": tensor '" + tensor +
                      "' needs the name of a file within the folder of the index");
    }
    files.insert(index.parent_path() / file);
  }
  return in_order({files.begin(), files.end()});
}

Files list_shards(const fs::path& path) {
  if (std::error_code error; fs::is_directory(path, error)) {
    return files_of_folder(path);
  }
  return path.extension() == ".json" ? files_of_index(path) : Files{path};
}

Files list_all_shards(const fs::path& path) {
  const std::optional<ShardName> name = shard_name(path);
  if (std::error_code error; !name || !fs::is_regular_file(path, error)) {
    return list_shards(path);
  }
  Files files = files_ending_in(fs::absolute(path).parent_path(), path.extension().string());
  std::erase_if(files, [&](const fs::path& file) { return shard_name(file) != name; });
  if (files.empty()) {
    return {path};
  }
  require_all(files);
  return files;
}

}  // namespace safetensors

#include "plugins/datasets/tensors/sample_file.hpp"

#include <format>

#include "core/base/formats/safetensors/shards.hpp"

namespace tensors {
namespace {

void require_same_length(const std::string& path, const safetensors::Entry& input,
                         const safetensors::Entry& other) {
  if (input.shape[0] != other.shape[0]) {
    throw pb::Error(std::format("{}: tensor '{}' has {} samples, but tensor '{}' has {}", path,
                                input.name, input.shape[0], other.name, other.shape[0]));
  }
}

}  // namespace

Column::Column(const std::string& path, const std::deque<safetensors::Reader>& shards,
               const std::string& name) {
  for (const safetensors::Reader& shard : shards) {
    if (shard.entries().contains(name)) {
      append(path, shard, shard.entry(name));
    }
  }
  if (parts_.empty()) {
    append(path, shards.front(), shards.front().entry(name));  // throws, with what it does hold
  }
}

void Column::append(const std::string& path, const safetensors::Reader& shard,
                    const safetensors::Entry& entry) {
  const auto describe = [](const safetensors::Entry& each) {
    return pb::to_string(each.shape) + " of " + pb::to_string(each.type);
  };
  const int64_t count = pb::element_count(entry.shape);
  if (entry.shape.empty() || count == 0) {
    throw pb::Error(path + ": tensor '" + entry.name + "' has the shape " +
                    pb::to_string(entry.shape) + "; it needs [N, ...] with no length of 0");
  }
  if (parts_.empty()) {
    whole_ = entry;
  } else if (safetensors::is_integer(entry.type) == safetensors::is_integer(whole_.type) &&
             std::equal(entry.shape.begin() + 1, entry.shape.end(), whole_.shape.begin() + 1,
                        whole_.shape.end())) {
    whole_.shape[0] += entry.shape[0];
  } else {
    throw pb::Error(path + ": tensor '" + entry.name + "' is " + describe(*parts_[0].entry) +
                    " in one shard and " + describe(entry) +
                    " in another; only the number of rows may differ");
  }
  const int64_t begin = parts_.empty() ? 0 : parts_.back().end;
  parts_.push_back({&shard, &entry, begin, begin + count});
}

SampleFile::SampleFile(const std::string& path) : path_(path) {
  for (const std::filesystem::path& file : safetensors::list_shards(path)) {
    files_.push_back(file);
    for (const auto& [name, entry] : shards_.emplace_back(file).entries()) {
      names_.insert(name);
    }
  }
}

Column SampleFile::column_beside(const Column& input, const std::string& name) const {
  Column result = column(name);
  const std::string& input_name = input.whole().name;
  // Equal totals could hide this, and pair each later input with another's row.
  for (size_t i = 0; i < shards_.size(); ++i) {
    const safetensors::Reader& shard = shards_[i];
    if (shard.entries().contains(input_name) && shard.entries().contains(name)) {
      require_same_length(files_[i], shard.entry(input_name), shard.entry(name));
    }
  }
  require_same_length(path_, input.whole(), result.whole());
  return result;
}

}  // namespace tensors

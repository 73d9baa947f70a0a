// Reads with pread: a mapped file would count as resident memory, and kill the process if it
// shrank.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "core/base/formats/safetensors/header.hpp"
#include "core/base/formats/safetensors/safetensors.hpp"
#include "core/base/system/files/io.hpp"

namespace safetensors {
namespace {

using plugbench::Descriptor;

std::string system_reason() {
  return std::generic_category().message(errno);
}

uint64_t size_in_bytes(const Descriptor& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) {
    throw pb::Error(system_reason());
  }
  if (!S_ISREG(status.st_mode)) {
    throw pb::Error(S_ISDIR(status.st_mode) ? "is a folder; name a safetensors file"
                                            : "is not a regular file");
  }
  return static_cast<uint64_t>(status.st_size);
}

// What users most often have in place of a safetensors file.
std::string advice_for(std::string_view start) {
  if (start.starts_with("PK\x03\x04") || start.starts_with("\x80\x02")) {
    return "it looks like the output of torch.save; use safetensors.torch.save_file";
  }
  if (start.starts_with("version ")) {
    return "it looks like a Git LFS pointer; run 'git lfs pull'";
  }
  return "it is truncated, or not a safetensors file";
}

std::map<std::string, Entry> read_header(const Descriptor& file) {
  const uint64_t file_bytes = size_in_bytes(file);
  if (file_bytes < length_bytes) {
    throw pb::Error("has " + std::to_string(file_bytes) + " bytes, too few for a safetensors file");
  }
  std::array<char, length_bytes> start{};
  read_exactly(file, 0, std::as_writable_bytes(std::span(start)));
  const auto header_bytes = std::bit_cast<uint64_t>(start);
  const std::string claim = "the header claims " + std::to_string(header_bytes) + " bytes";
  if (header_bytes > file_bytes - length_bytes) {
    throw pb::Error(claim + " in a file of " + std::to_string(file_bytes) + "; " +
                    advice_for({start.data(), start.size()}));
  }
  if (header_bytes > header_limit_bytes) {
    throw pb::Error(claim + ", over the limit of " + std::to_string(header_limit_bytes));
  }
  std::string text(header_bytes, ' ');
  read_exactly(file, length_bytes, std::as_writable_bytes(std::span(text)));
  return parse_header(text, file_bytes - length_bytes - header_bytes);
}

template <class Stored, class Value>
void read_as(const Descriptor& file, int64_t offset, std::span<Value> values) {
  if constexpr (std::is_same_v<Stored, Value>) {
    read_exactly(file, offset, std::as_writable_bytes(values));
  } else {
    constexpr size_t chunk_bytes = 32768;
    std::array<Stored, chunk_bytes / sizeof(Stored)> buffer;
    while (!values.empty()) {
      const std::span<Stored> chunk(buffer.data(), std::min(buffer.size(), values.size()));
      read_exactly(file, offset, std::as_writable_bytes(chunk));
      if constexpr (std::is_same_v<Stored, uint64_t> && std::is_integral_v<Value>) {
        if (std::ranges::max(chunk) > uint64_t{INT64_MAX}) {
          throw pb::Error("a value is too large for int64");
        }
      }
      std::ranges::transform(chunk, values.begin(), [](Stored x) { return static_cast<Value>(x); });
      values = values.subspan(chunk.size());
      offset += static_cast<int64_t>(chunk.size_bytes());
    }
  }
}

}  // namespace

struct Reader::State {
  std::string name;
  Descriptor file;
  std::map<std::string, Entry> entries;

  template <class... Reals, class Value>
  void read(const Entry& entry, int64_t first, std::span<Value> values) const {
    try {
      const int64_t count = pb::element_count(entry.shape);
      if (first < 0 || first > count || std::ssize(values) > count - first) {
        throw pb::Error(std::to_string(values.size()) + " elements from " + std::to_string(first) +
                        " on are outside its shape " + pb::to_string(entry.shape));
      }
      const int64_t offset = static_cast<int64_t>(entry.offset) + first * pb::size_of(entry.type);
      if (sizeof...(Reals) == 0 && !is_integer(entry.type)) {
        throw pb::Error("it holds " + pb::to_string(entry.type) + " where integers are needed");
      }
      pb::dispatch<Reals..., int64_t, int32_t, int16_t, int8_t, uint64_t, uint32_t, uint16_t,
                   uint8_t>(entry.type,
                            [&](auto stored) { read_as<decltype(stored)>(file, offset, values); });
    } catch (const pb::Error& error) {
      throw pb::Error(name + ": cannot read tensor '" + entry.name + "': " + error.what());
    }
  }
};

Reader::Reader(const std::filesystem::path& file) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  Descriptor descriptor(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!descriptor.valid() && (errno == ENOENT || errno == ENOTDIR)) {
    throw pb::NotFound(file.string() + ": there is no such file");
  }
  try {
    if (!descriptor.valid()) {
      throw pb::Error(system_reason());
    }
    std::map<std::string, Entry> entries = read_header(descriptor);
    state_ = std::make_unique<State>(State{file, std::move(descriptor), std::move(entries)});
  } catch (const pb::Error& error) {
    throw pb::Error(file.string() + ": " + error.what());
  }
}

Reader::Reader(Reader&&) noexcept = default;
Reader::~Reader() = default;

const std::map<std::string, Entry>& Reader::entries() const {
  return state_->entries;
}

const Entry& Reader::entry(const std::string& name) const {
  if (const auto found = entries().find(name); found != entries().end()) {
    return found->second;
  }
  constexpr size_t names_shown = 6;
  std::string held;
  size_t count = 0;
  for (const auto& [other, ignored] : entries()) {
    if (++count > names_shown) {
      held += " and " + std::to_string(entries().size() - names_shown) + " more";
      break;
    }
    held += (held.empty() ? "'" : ", '") + other + "'";
  }
  throw pb::Error(state_->name + ": tensor '" + name + "' is missing; the file holds " +
                  (held.empty() ? "none" : held));
}

void Reader::read(const Entry& entry, int64_t first, std::span<float> values) const {
  state_->read<float, double, pb::Float16, pb::Bfloat16>(entry, first, values);
}

void Reader::read(const Entry& entry, int64_t first, std::span<int64_t> values) const {
  state_->read<>(entry, first, values);
}

}  // namespace safetensors

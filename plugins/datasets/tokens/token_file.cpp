#include "plugins/datasets/tokens/token_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <format>
#include <plugbench/error.hpp>

#include "core/base/system/files/io.hpp"
#include "plugins/datasets/tokens/other_formats.hpp"

namespace tokens {
namespace {

using plugbench::Descriptor;

constexpr int64_t header_bytes = 1024;
constexpr int64_t inspected_bytes = 4096;

struct HeaderForm {
  int32_t magic;
  int32_t version;
  int64_t token_bytes;
};
constexpr std::array<HeaderForm, 2> header_forms{{{20240520, 1, 2}, {20240801, 7, 4}}};

// 0 for one that lies past the end.
int32_t header_word(std::string_view start, size_t index) {
  int32_t word = 0;
  if (start.size() >= (index + 1) * sizeof word) {
    std::memcpy(&word, start.data() + index * sizeof word, sizeof word);
  }
  return word;
}

pb::Error system_failure(const std::filesystem::path& path) {
  const int number = errno;
  return number == ENOENT || number == ENOTDIR
             ? pb::Error(path.string() + ": there is no such file", PB_NOT_FOUND)
             : pb::Error(path.string() + ": " + std::generic_category().message(number));
}

Descriptor open_to_read(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file.valid()) {
    throw system_failure(path);
  }
  return file;
}

template <class Stored>
void read_as(const std::filesystem::path& path, int64_t offset, std::span<int64_t> ids) {
  const Descriptor file = open_to_read(path);
  std::array<Stored, 8192> buffer;
  while (!ids.empty()) {
    const std::span<Stored> piece(buffer.data(), std::min(buffer.size(), ids.size()));
    read_exactly(file, offset, std::as_writable_bytes(piece), path);
    std::ranges::copy(piece, ids.begin());
    ids = ids.subspan(piece.size());
    offset += static_cast<int64_t>(piece.size_bytes());
  }
}

}  // namespace

TokenFile::TokenFile(std::filesystem::path path) : path_(std::move(path)) {
  const Descriptor file = open_to_read(path_);
  struct stat state{};
  if (fstat(file.get(), &state) != 0) {
    throw system_failure(path_);
  }
  if (!S_ISREG(state.st_mode)) {
    refuse("it is not a regular file");
  }
  std::string start(static_cast<size_t>(std::min(state.st_size, inspected_bytes)), '\0');
  read_exactly(file, 0, std::as_writable_bytes(std::span(start)), path_);
  read_header(start, state.st_size);
}

void TokenFile::read_header(std::string_view start, int64_t file_bytes) {
  const int32_t magic = header_word(start, 0);
  const int32_t version = header_word(start, 1);
  const auto form = std::ranges::find(header_forms, magic, &HeaderForm::magic);
  if (form == header_forms.end()) {
    // llm.c's magic numbers are dates.
    if (magic / 10000 == 2024 && version >= 0 && version < 256) {
      refuse(std::format(
          "it has llm.c's magic number {}, as its weights, tokenizer and evaluation sets do; files "
          "of tokens have {} or {}",
          magic, header_forms[0].magic, header_forms[1].magic));
    }
    if (const std::string other = other_format(start); !other.empty()) {
      refuse(other);
    }
    if (file_bytes % token_bytes_ != 0) {
      refuse(
          std::format("it has an odd number of bytes, {}, so it is truncated or is not a file of "
                      "uint16 tokens",
                      file_bytes));
    }
    count_ = file_bytes / token_bytes_;
    return;
  }
  if (file_bytes < header_bytes) {
    refuse(std::format("it is truncated within llm.c's header, at {} of {} bytes", file_bytes,
                       header_bytes));
  }
  if (version != form->version) {
    refuse(
        std::format("its header has version {}, but llm.c's magic number {} goes with version "
                    "{}; write it again with llm.c's scripts",
                    version, magic, form->version));
  }
  offset_bytes_ = header_bytes;
  token_bytes_ = form->token_bytes;
  count_ = header_word(start, 2);
  if (const int64_t held = file_bytes - header_bytes; count_ * token_bytes_ != held) {
    refuse(std::format("its header counts {} tokens of {} bytes, but {} bytes follow it; {}",
                       count_, token_bytes_, held,
                       held < count_ * token_bytes_
                           ? "it is truncated, so download or write it again"
                           : "write it again, and keep shards as separate files"));
  }
}

void TokenFile::read(int64_t first, std::span<int64_t> ids, int64_t vocabulary) const {
  const int64_t offset = offset_bytes_ + first * token_bytes_;
  (token_bytes_ == 2 ? read_as<uint16_t> : read_as<uint32_t>)(path_, offset, ids);
  const auto stray = std::ranges::find_if(ids, [=](int64_t id) { return id >= vocabulary; });
  if (vocabulary > 0 && stray != ids.end()) {
    refuse(
        std::format("it has the token {} at position {}, outside the model's vocabulary of {} "
                    "(0 to {}); use the model's own tokenizer",
                    *stray, first + (stray - ids.begin()), vocabulary, vocabulary - 1));
  }
}

void TokenFile::refuse(const std::string& fault) const {
  throw pb::Error(path_.string() + ": " + fault);
}

}  // namespace tokens

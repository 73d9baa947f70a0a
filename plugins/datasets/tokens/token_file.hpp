// A file of token ids. llm.c's has a header of 256 int32 (magic, version, count), and then uint16
// or uint32 ids; nanoGPT's is bare uint16. Every failure is a pb::Error that names the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace tokens {

// It holds no descriptor, since a set of shards may outnumber those that a process can have. Reads
// use pread: a mapped file would count as resident memory, and kill the process if it shrank.
class TokenFile {
 public:
  // Reads the first few kilobytes alone. Throws pb::NotFound when there is no such file.
  explicit TokenFile(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] int64_t count() const { return count_; }
  // Reads from token `first` on, and refuses an id that is not below `vocabulary`, unless that is
  // 0. May be called from several threads at once.
  void read(int64_t first, std::span<int64_t> ids, int64_t vocabulary) const;

 private:
  void read_header(std::string_view start, int64_t file_bytes);
  [[noreturn]] void refuse(const std::string& fault) const;

  std::filesystem::path path_;
  int64_t offset_bytes_ = 0;
  int64_t token_bytes_ = 2;
  int64_t count_ = 0;
};

}  // namespace tokens

// Ways to tell whether a file is still the same, and a cache that builds on them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace plugbench {

// From its size and times, so it costs no read. Empty for a file that is not there.
std::string file_stamp(const std::filesystem::path& file);

// In lower-case hexadecimal.
std::string sha256_of_text(std::string_view text);
std::string sha256_of_file(const std::filesystem::path& file);  // throws std::system_error
// Of `prefix` and then the file, as git hashes one. Throws std::system_error.
std::string sha1_of_file(const std::filesystem::path& file, std::string_view prefix = "");

// Remembers text that was costly to work out from a file, in one entry for each file. It only ever
// saves time: an entry that is stale, damaged or cannot be written means doing the work again.
class FileCache {
 public:
  // `context` is all that the text depends on besides the file. An empty folder turns it off.
  FileCache(std::filesystem::path folder, std::string context)
      : folder_(std::move(folder)), context_(std::move(context)) {}

  // `stamp` is the file's file_stamp, taken before the work began.
  [[nodiscard]] std::optional<std::string> find(const std::filesystem::path& file,
                                                const std::string& stamp) const;
  void keep(const std::filesystem::path& file, const std::string& stamp,
            const std::string& text) const;

 private:
  [[nodiscard]] std::string checksum(const std::string& stamp, const std::string& text) const;

  std::filesystem::path folder_;
  std::string context_;
};

}  // namespace plugbench

// Reading and writing whole files and pipes. Failures throw std::system_error, naming the file.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/process/descriptor.hpp"

namespace plugbench {

// `flags` are those of open(2). No child inherits the result by accident.
Descriptor open_file(const std::filesystem::path& file, int flags);

// Reading never blocks.
struct Pipe {
  Pipe();
  Descriptor reader;
  Descriptor writer;
};

// What can be read without waiting, up to about `limit_bytes`.
std::string read_available(const Descriptor& source, size_t limit_bytes = size_t{1} << 24);
// Empty when the file cannot be read.
std::string read_if_present(const std::filesystem::path& file);
// Returns false, with errno set, on failure.
[[nodiscard]] bool write_all(int descriptor, std::string_view bytes);

enum class Durability { process_crash, power_loss };

// Readers see the old content or the new, whatever happens to this process or to the disk's space.
void replace_file(const std::filesystem::path& file, std::string_view bytes, Durability survives);

// A new folder that is removed with all that it holds.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace plugbench

// Reading and writing files and pipes. Failures throw std::system_error, naming the file.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace plugbench {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) {
      close(number_);
    }
  }

  [[nodiscard]] bool valid() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

// Throws std::system_error for the present errno, as in "cannot write FILE: No space left".
[[noreturn]] void throw_errno(std::string_view failure, const std::filesystem::path& file = {});

// `flags` are those of open(2). No child inherits the result by accident.
Descriptor open_file(const std::filesystem::path& file, int flags);

// What can be read without waiting, up to about `limit_bytes`.
std::string read_available(const Descriptor& source, size_t limit_bytes = size_t{1} << 24);

// Empty when the file cannot be read. A device or a pipe, which may have no end, is cut short.
std::string read_if_present(const std::filesystem::path& file, size_t limit_bytes = SIZE_MAX);

// The whole file, of any size.
std::string read_file(const std::filesystem::path& file);

// Fills `bytes` from `offset` on, and may be called from several threads at once. Throws pb::Error,
// which starts with `name` if one is given.
void read_exactly(const Descriptor& file, int64_t offset, std::span<std::byte> bytes,
                  const std::filesystem::path& name = {});

// Returns false, with errno set, on failure. Safe in a signal handler.
[[nodiscard]] bool write_all(int descriptor, std::string_view bytes) noexcept;

enum class Durability { process_crash, power_loss };

// A file that gets its name only once it is whole, so that readers see the old content or the new.
// Until then it has no name, and nothing is left however this process ends. On a file system that
// cannot do that, such as NFS, it has a hidden one, which the destructor removes.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path target);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  [[nodiscard]] int descriptor() const { return file_.get(); }
  // A path by which this process can read it.
  [[nodiscard]] std::filesystem::path path() const;
  [[nodiscard]] int64_t size_bytes() const;
  void append(std::string_view bytes);
  // Fails now where the file could not grow to this size, or could not take its name.
  void reserve(int64_t bytes);

  void replace(Durability survives);
  // Returns false, and replaces nothing, if the target's name has been taken.
  [[nodiscard]] bool create();

 private:
  void require(bool done) const;

  std::filesystem::path target_;
  std::filesystem::path hidden_;
  Descriptor file_;
  bool has_hidden_name_ = false;
};

// Writes an AtomicFile in one call.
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

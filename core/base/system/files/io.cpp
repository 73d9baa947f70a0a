#include "core/base/system/files/io.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <plugbench/error.hpp>
#include <random>
#include <system_error>

namespace plugbench {
namespace {

// Returns false on an error other than having nothing more to read just now.
bool read_into(std::string& bytes, const Descriptor& source, size_t limit_bytes) {
  std::array<char, 16384> block{};
  while (bytes.size() < limit_bytes) {
    const ssize_t count = read(source.get(), block.data(), block.size());
    if (count > 0) {
      bytes.append(block.data(), static_cast<size_t>(count));
    } else if (count == 0 || errno != EINTR) {
      return count == 0 || errno == EAGAIN;
    }
  }
  return true;
}

}  // namespace

void throw_errno(std::string_view failure, const std::filesystem::path& file) {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(),
                          std::string(failure) + (file.empty() ? "" : " " + file.string()));
}

Descriptor open_file(const std::filesystem::path& file, int flags) {
  Descriptor opened(open(file.c_str(), flags | O_CLOEXEC, 0666));
  if (!opened.valid()) {
    throw_errno("cannot open", file);
  }
  return opened;
}

std::string read_available(const Descriptor& source, size_t limit_bytes) {
  std::string bytes;
  read_into(bytes, source, limit_bytes);
  return bytes;
}

std::string read_if_present(const std::filesystem::path& file, size_t limit_bytes) {
  const Descriptor source(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!source.valid() || fstat(source.get(), &status) != 0) {
    return "";
  }
  return S_ISREG(status.st_mode) ? read_available(source, limit_bytes) : read_available(source);
}

std::string read_file(const std::filesystem::path& file) {
  const Descriptor source = open_file(file, O_RDONLY);
  std::string bytes;
  if (!read_into(bytes, source, SIZE_MAX)) {
    throw_errno("cannot read", file);
  }
  return bytes;
}

void read_exactly(const Descriptor& file, int64_t offset, std::span<std::byte> bytes,
                  const std::filesystem::path& name) {
  while (!bytes.empty()) {
    const ssize_t count = pread(file.get(), bytes.data(), bytes.size(), offset);
    if (count > 0) {
      bytes = bytes.subspan(static_cast<size_t>(count));
      offset += count;
    } else if (count == 0 || errno != EINTR) {
      const std::string cause = count == 0 ? "the file has shrunk since it was opened"
                                           : std::generic_category().message(errno);
      throw pb::Error(name.empty() ? cause : name.string() + ": " + cause);
    }
  }
}

bool write_all(int descriptor, std::string_view bytes) noexcept {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<size_t>(count));
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

AtomicFile::AtomicFile(std::filesystem::path target)
    : target_(std::move(target)),
      // Not named for the process id: containers that share a folder also share those.
      hidden_(target_.parent_path() / (".part" + std::to_string(std::random_device()()))),
      file_(open((target_.parent_path() / ".").c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)) {
  if (!file_.valid()) {
    file_ = Descriptor(open(hidden_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
    require(file_.valid());
    has_hidden_name_ = true;
  }
}

AtomicFile::~AtomicFile() {
  if (has_hidden_name_) {
    unlink(hidden_.c_str());
  }
}

std::filesystem::path AtomicFile::path() const {
  return "/proc/self/fd/" + std::to_string(file_.get());
}

int64_t AtomicFile::size_bytes() const {
  return static_cast<int64_t>(std::filesystem::file_size(path()));
}

void AtomicFile::append(std::string_view bytes) {
  require(write_all(file_.get(), bytes));
}

void AtomicFile::reserve(int64_t bytes) {
  require(fallocate(file_.get(), 0, 0, bytes) == 0 || errno == EOPNOTSUPP || errno == ENOSYS ||
          errno == EINTR);
  if (struct stat status{}; lstat(target_.c_str(), &status) == 0) {
    errno = EISDIR;
    require(!S_ISDIR(status.st_mode));
  } else {
    require(errno == ENOENT);
  }
}

void AtomicFile::replace(Durability survives) {
  require(survives != Durability::power_loss || fsync(file_.get()) == 0);
  // Only a rename replaces a file in one step, and only a file with a name can be renamed.
  if (!has_hidden_name_) {
    require(linkat(AT_FDCWD, path().c_str(), AT_FDCWD, hidden_.c_str(), AT_SYMLINK_FOLLOW) == 0);
    has_hidden_name_ = true;
  }
  require(rename(hidden_.c_str(), target_.c_str()) == 0);
  has_hidden_name_ = false;
}

bool AtomicFile::create() {
  require(fsync(file_.get()) == 0);
  // Some file systems have no such rename, and others no links.
  if (has_hidden_name_ &&
      renameat2(AT_FDCWD, hidden_.c_str(), AT_FDCWD, target_.c_str(), RENAME_NOREPLACE) == 0) {
    has_hidden_name_ = false;
    return true;
  }
  const std::filesystem::path source = has_hidden_name_ ? hidden_ : path();
  const bool linked =
      linkat(AT_FDCWD, source.c_str(), AT_FDCWD, target_.c_str(), AT_SYMLINK_FOLLOW) == 0;
  require(linked || errno == EEXIST);
  return linked;
}

void AtomicFile::require(bool done) const {
  if (!done) {
    throw_errno("cannot write", target_);
  }
}

void replace_file(const std::filesystem::path& file, std::string_view bytes, Durability survives) {
  AtomicFile output(file);
  output.append(bytes);
  output.replace(survives);
}

ScratchFolder::ScratchFolder(const std::filesystem::path& parent) {
  std::string name = std::filesystem::absolute(parent) / "plugbench-scratch-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw_errno("cannot make a folder in", parent);
  }
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace plugbench

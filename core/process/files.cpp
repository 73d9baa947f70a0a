#include "core/process/files.hpp"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <system_error>

namespace plugbench {

Descriptor open_file(const std::filesystem::path& file, int flags) {
  Descriptor opened(open(file.c_str(), flags | O_CLOEXEC, 0666));
  if (!opened.valid()) {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(), "cannot open " + file.string());
  }
  return opened;
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  }
  reader = Descriptor(ends[0]);
  writer = Descriptor(ends[1]);
  fcntl(reader.get(), F_SETFL, O_NONBLOCK);
}

std::string read_available(const Descriptor& source, size_t limit_bytes) {
  std::string bytes;
  std::array<char, 16384> block{};
  while (bytes.size() < limit_bytes) {
    const ssize_t count = read(source.get(), block.data(), block.size());
    if (count > 0) {
      bytes.append(block.data(), static_cast<size_t>(count));
    } else if (count == 0 || errno != EINTR) {
      break;
    }
  }
  return bytes;
}

std::string read_if_present(const std::filesystem::path& file) {
  const Descriptor source(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return source.valid() ? read_available(source) : std::string();
}

bool write_all(int descriptor, std::string_view bytes) {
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

void replace_file(const std::filesystem::path& file, std::string_view bytes, Durability survives) {
  // Not the process id: containers that share a folder also share those.
  const std::string draft = file.string() + ".part" + std::to_string(std::random_device()());
  const Descriptor target(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  const bool done = target.valid() && write_all(target.get(), bytes) &&
                    (survives != Durability::power_loss || fsync(target.get()) == 0) &&
                    rename(draft.c_str(), file.c_str()) == 0;
  if (!done) {
    const int cause = errno;
    if (target.valid()) {
      unlink(draft.c_str());
    }
    throw std::system_error(cause, std::generic_category(), "cannot write " + file.string());
  }
}

ScratchFolder::ScratchFolder(const std::filesystem::path& parent) {
  std::string name = std::filesystem::absolute(parent) / "plugbench-scratch-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(),
                            "cannot make a folder in " + parent.string());
  }
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace plugbench

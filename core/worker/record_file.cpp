#include "core/worker/record_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace plugbench {

RecordFile::RecordFile(const std::filesystem::path& file)
    : file_(file),
      descriptor_(open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot open " + file.string());
  }
}

RecordFile::~RecordFile() {
  close(descriptor_);
}

void RecordFile::write(const Record& record) {
  const std::string line = encode(record) + '\n';
  const std::lock_guard lock(mutex_);
  const bool ended = std::holds_alternative<End>(record) ? ended_.exchange(true) : ended_.load();
  if (!ended && !append(line)) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + file_.string());
  }
}

void RecordFile::write_last(std::string_view line) noexcept {
  if (!ended_.exchange(true)) {
    static_cast<void>(append(line));
  }
}

bool RecordFile::append(std::string_view bytes) const noexcept {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace plugbench

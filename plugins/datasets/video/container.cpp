#include "container.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <fstream>
#include <plugbench/error.hpp>
#include <string_view>
#include <system_error>

namespace video {
namespace {

// A video's compressed pictures are held in memory while a clip is cut from it.
constexpr uint64_t most_bytes = uint64_t{1} << 30;

class File {
 public:
  explicit File(const std::string& path) : path_(path) {
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) {
      refuse(errno == ENOENT ? "the video is missing" : std::generic_category().message(errno));
    }
    // Opening a pipe would block.
    if (!S_ISREG(status.st_mode)) {
      refuse("it is not a regular file");
    }
    size_ = static_cast<uint64_t>(status.st_size);
    if (size_ == 0) {
      refuse("the file is empty");
    }
    if (size_ > most_bytes) {
      refuse("the file is over 1 GiB, so cut it into shorter videos");
    }
    stream_.rdbuf()->pubsetbuf(nullptr, 0);
    stream_.open(path, std::ios::binary);
    if (!stream_) {
      refuse(std::generic_category().message(errno));
    }
  }

  [[nodiscard]] uint64_t size() const { return size_; }

  // Zeros stand for what lies past the end.
  std::string header_at(uint64_t offset) {
    std::string bytes(16, '\0');
    stream_.clear();
    stream_.seekg(static_cast<std::streamoff>(offset));
    stream_.read(bytes.data(), std::ssize(bytes));
    return bytes;
  }

  void require(uint64_t bytes) const {
    if (bytes > size_) {
      refuse("the file is truncated: it has " + std::to_string(size_) + " of at least " +
             std::to_string(bytes) + " bytes");
    }
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw pb::Error(path_ + ": " + cause);
  }

 private:
  const std::string& path_;
  uint64_t size_ = 0;
  std::ifstream stream_;
};

uint64_t big_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) {
    value = value << 8U | static_cast<uint8_t>(byte);
  }
  return value;
}

void check_avi(const File& file, const std::string& header) {
  // What a writer leaves when it cannot seek back.
  constexpr uint64_t unknown = 0xffffffff;
  std::string size = header.substr(4, 4);
  std::ranges::reverse(size);
  if (big_endian(size) != unknown) {
    file.require(8 + big_endian(size));
  }
}

void check_mp4(File& file) {
  bool indexed = false;
  for (uint64_t offset = 0; offset + 8 <= file.size();) {
    const std::string header = file.header_at(offset);
    const std::string type = header.substr(4, 4);
    uint64_t size = big_endian(header.substr(0, 4));
    size = size == 1 ? big_endian(header.substr(8, 8)) : size;
    size = std::min(size, UINT64_MAX - offset);
    indexed = indexed || type == "moov";
    if (type == "moov" || type == "moof" || type == "mdat") {
      file.require(offset + size);
    }
    // A box of size 0 runs to the end of the file.
    if (size < 8 || size > file.size()) {
      break;
    }
    offset += size;
  }
  if (!indexed) {
    file.refuse("the file is truncated: it has no index (the 'moov' box)");
  }
}

}  // namespace

const char* identify_container(const std::string& path) {
  constexpr std::array first_boxes{"ftyp", "moov", "mdat", "wide", "free", "skip"};
  File file(path);
  const std::string header = file.header_at(0);
  if (header.starts_with("RIFF") && (file.size() < 12 || header.substr(8, 3) == "AVI")) {
    check_avi(file, header);
    return "avi";
  }
  if (std::ranges::count(first_boxes, header.substr(4, 4)) != 0) {
    check_mp4(file);
    return "mov";
  }
  file.refuse("it is not an AVI, MP4 or QuickTime video");
}

}  // namespace video

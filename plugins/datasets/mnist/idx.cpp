#include "idx.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <vector>

namespace mnist {
namespace {

using Word = std::array<uint8_t, 4>;

constexpr uint8_t unsigned_byte_type = 0x08;
constexpr unsigned chunk_bytes = 1U << 17U;
// No deflate stream expands by more.
constexpr double largest_gzip_ratio = 1032;

// What a file that does not start as IDX most likely is.
std::string guess_content(const Word& start) {
  const std::string text(start.begin(), start.end());
  const size_t first = text.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (first == std::string::npos || text[first] == '<') {
    return "is a web page (HTML) or other text, not IDX data; download it again";
  }
  if (text.starts_with("\x1f\x8b")) {
    return "is gzipped twice; run gunzip on it once";
  }
  if (text.starts_with("PK")) {
    return "is a zip archive; unzip it";
  }
  return "is not an IDX file; download it again";
}

}  // namespace

void IdxFile::Close::operator()(gzFile_s* stream) const {
  gzclose(stream);
}

// zlib goes by the content, and passes a file that is not gzipped straight through.
IdxFile::IdxFile(std::filesystem::path file, int rank, std::string items)
    : file_(std::move(file)), items_(std::move(items)), stream_(gzopen(file_.c_str(), "rbe")) {
  if (!stream_) {
    refuse("cannot be opened: " + std::generic_category().message(errno));
  }
  gzbuffer(stream_.get(), chunk_bytes);
  read_header(rank);
  check_claim();
}

void IdxFile::read_header(int rank) {
  const auto read_word = [this] {
    Word word{};
    if (read(word) < word.size()) {
      refuse("is empty or truncated: it ends inside its header; download it again");
    }
    return word;
  };
  const Word start = read_word();
  if (start[0] != 0 || start[1] != 0) {
    refuse(guess_content(start));
  }
  if (start[2] != unsigned_byte_type) {
    refuse("holds IDX type " + std::to_string(start[2]) + ", but " + items_ +
           " must be unsigned bytes (type 8)");
  }
  if (start[3] != rank) {
    refuse("has rank " + std::to_string(start[3]) + ", but a file of " + items_ + " has rank " +
           std::to_string(rank) + "; are the images and the labels swapped?");
  }
  for (int axis = 0; axis < rank; ++axis) {
    int64_t length = 0;
    for (const uint8_t digit : read_word()) {
      length = length * 256 + digit;
    }
    shape_.push_back(length);
  }
}

void IdxFile::check_claim() {
  double claimed_bytes = 1;
  for (const int64_t length : shape_) {
    claimed_bytes *= static_cast<double>(length);
  }
  if (claimed_bytes == 0) {
    refuse("holds no " + items_ + ": its shape is " + pb::to_string(shape_));
  }
  const uintmax_t file_bytes = std::filesystem::file_size(file_);
  const double ratio = gzdirect(stream_.get()) != 0 ? 1 : largest_gzip_ratio;
  if (claimed_bytes > static_cast<double>(file_bytes) * ratio) {
    refuse("is truncated or damaged: its header claims " + std::to_string(shape_[0]) + " " +
           items_ + ", in the shape " + pb::to_string(shape_) + ", which its " +
           std::to_string(file_bytes) + " bytes cannot hold; download it again");
  }
}

Bytes IdxFile::read_values() {
  const auto claimed = static_cast<size_t>(pb::element_count(shape_));
  const std::string claim = std::to_string(shape_[0]) + " " + items_ + " that its header claims";
  Bytes values;
  std::vector<uint8_t> chunk(chunk_bytes);
  // Reading on to the end is also what makes zlib test the checksum.
  while (const size_t count = read(chunk)) {
    if (count > claimed - values.size()) {
      refuse("is damaged: it holds more than the " + claim + "; download it again");
    }
    values.insert(values.end(), chunk.data(), chunk.data() + count);
  }
  if (values.size() < claimed) {
    const size_t whole_items = values.size() / (claimed / static_cast<size_t>(shape_[0]));
    refuse("is truncated: it holds " + std::to_string(whole_items) + " of the " + claim +
           "; download it again");
  }
  return values;
}

size_t IdxFile::read(std::span<uint8_t> bytes) {
  const int count = gzread(stream_.get(), bytes.data(), static_cast<unsigned>(bytes.size()));
  int status = Z_OK;
  gzerror(stream_.get(), &status);
  switch (status) {
    case Z_OK: return static_cast<size_t>(count);
    case Z_ERRNO: refuse("cannot be read: " + std::generic_category().message(errno));
    case Z_MEM_ERROR: throw std::bad_alloc();
    case Z_BUF_ERROR: refuse("is truncated: its gzip stream ends early; download it again");
    default: refuse("is damaged: its gzip stream is corrupt; download it again");
  }
}

void IdxFile::refuse(const std::string& fault) const {
  throw pb::Error(file_.string() + ": the file " + fault);
}

}  // namespace mnist

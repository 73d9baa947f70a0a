// An IDX file of bytes, gzipped or not: two zero bytes, the type, the rank, a big-endian 32-bit
// length for each axis, and then the values. Every failure is a pb::Error that names the file.
#pragma once

#include <zlib.h>

#include <deque>
#include <filesystem>
#include <memory>
#include <plugbench/tensor.hpp>
#include <span>
#include <string>

namespace mnist {

// A deque grows as the bytes really arrive and never copies them, so a false header costs nothing.
using Bytes = std::deque<uint8_t>;

class IdxFile {
 public:
  // Reads the header alone. `items` is what messages call the entries of the first axis.
  IdxFile(std::filesystem::path file, int rank, std::string items);

  [[nodiscard]] const pb::Shape& shape() const { return shape_; }
  // Call it once.
  Bytes read_values();

 private:
  struct Close {
    void operator()(gzFile_s* stream) const;
  };

  void read_header(int rank);
  void check_claim();
  // Gives fewer bytes than asked for only at the end of the file.
  size_t read(std::span<uint8_t> bytes);
  [[noreturn]] void refuse(const std::string& fault) const;

  std::filesystem::path file_;
  std::string items_;
  std::unique_ptr<gzFile_s, Close> stream_;
  pb::Shape shape_;
};

}  // namespace mnist

// The input is an IDX file, gzipped or not. A plain one must read the same once it is gzipped.
#include "plugins/datasets/mnist/idx.hpp"

#include <optional>

#include "tests/fuzz/harness.hpp"

namespace fuzz {
namespace {

std::string gzipped(std::string plain) {
  constexpr int small_window_with_gzip_header = 9 + 16;
  z_stream stream{};
  require(deflateInit2(&stream, 1, Z_DEFLATED, small_window_with_gzip_header, 1, 0) == Z_OK,
          "zlib cannot start");
  std::string packed(deflateBound(&stream, plain.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_in = static_cast<uInt>(plain.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  require(deflate(&stream, Z_FINISH) == Z_STREAM_END, "zlib cannot finish");
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::optional<mnist::Bytes> read(std::string_view bytes, int rank) {
  std::optional<mnist::Bytes> values;
  passes<pb::Error>([&] {
    mnist::IdxFile file(folder().write("idx", bytes), rank, "items");
    values = file.read_values();
    require(std::ssize(*values) == pb::element_count(file.shape()), "the shape is not filled");
  });
  return values;
}

}  // namespace

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  const std::string labels = "\0\0\x08\x01\0\0\0\x03\x07\x02\x09"s;
  const std::string images = "\0\0\x08\x03\0\0\0\x02\0\0\0\x03\0\0\0\x02ghijklmnopqr"s;
  return {labels, images, gzipped(labels),
          gzipped(images.substr(0, 9)) + gzipped(images.substr(9))};
}

bool accepts(std::string_view input) {
  if (input.starts_with("\x1f\x8b")) {
    return read(input, 1) || read(input, 3);
  }
  const int rank = input.size() > 3 && input[3] == 1 ? 1 : 3;
  const std::optional<mnist::Bytes> values = read(input, rank);
  require(values == read(gzipped(std::string(input)), rank), "gzip changes what is read");
  return values.has_value();
}

}  // namespace fuzz

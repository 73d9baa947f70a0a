#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <memory>
#include <plugbench/error.hpp>
#include <string>
#include <string_view>
#include <system_error>

#include "plugins/formats/picture/decoders.hpp"

namespace picture {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

File open_file(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::not_found) {
    throw pb::NotFound("no such file; give the path of a JPEG, PNG, OpenEXR or .bin picture");
  }
  // Opening a pipe would wait for a writer.
  if (!error && !fs::is_regular_file(status)) {
    throw pb::Error("not a regular file; give the path of one picture");
  }
  File file(std::fopen(path.c_str(), "rbe"));
  if (!file) {
    throw pb::Error("cannot be opened: " + std::generic_category().message(errno));
  }
  return file;
}

void go_to_start(std::FILE* file) {
  if (std::ferror(file) != 0 || std::fseek(file, 0, SEEK_SET) != 0) {
    throw pb::Error("cannot be read: " + std::generic_category().message(errno));
  }
}

Raster decode_by_content(const fs::path& path) {
  const File file = open_file(path);
  std::array<char, 4> first{};
  const std::string_view start(first.data(), std::fread(first.data(), 1, first.size(), file.get()));
  go_to_start(file.get());
  if (start.empty()) {
    throw pb::Error("the file is empty");
  }
  if (start.starts_with("\xff\xd8\xff")) {
    return decode_jpeg(file.get());
  }
  if (start == "\x89PNG") {
    return decode_png(file.get());
  }
  if (start == "v/1\x01") {
    return decode_exr(path);
  }
  // The suffix only chooses the better explanation for a file that will be refused.
  const uint64_t file_bytes = fs::file_size(path);
  if (fits_bin(file.get(), file_bytes) || path.extension() == ".bin") {
    go_to_start(file.get());
    return decode_bin(file.get(), file_bytes);
  }
  throw pb::Error(start.starts_with('<')
                      ? "holds a web page or other markup, not a picture; download it again"
                      : "not a JPEG, PNG, OpenEXR or .bin picture; convert it to one of these");
}

void check_finite(const Raster& raster) {
  const auto* reals = std::get_if<std::vector<float>>(&raster.samples);
  if (reals == nullptr) {
    return;
  }
  const auto found = std::ranges::find_if(*reals, [](float real) { return !std::isfinite(real); });
  if (found != reals->end()) {
    const int64_t pixel = (found - reals->begin()) / raster.channels();
    throw pb::Error("the pixel at x = " + std::to_string(pixel % raster.width) +
                    ", y = " + std::to_string(pixel / raster.width) +
                    " is not finite; replace the picture's infinities and NaNs");
  }
}

}  // namespace

void check_size(int64_t width, int64_t height) {
  const std::string claim =
      "claims " + std::to_string(width) + "x" + std::to_string(height) + " pixels";
  if (width < 1 || height < 1) {
    throw pb::Error(claim + ", so its header is damaged");
  }
  if (width > most_pixels / height) {
    throw pb::Error(claim + ", and the limit is 2^28; scale it down");
  }
  if (std::max(width, height) > longest_side) {
    throw pb::Error(claim + ", and the limit for a side is 2^22; scale it down");
  }
}

Raster decode(const fs::path& path) {
  try {
    Raster raster = decode_by_content(path);
    check_finite(raster);
    return raster;
  } catch (const pb::Error& error) {
    throw pb::Error(path.string() + ": " + error.what(), error.status());
  }
}

}  // namespace picture

// Reads JPEG, PNG, OpenEXR and .bin files. `decode` gives the samples as the file stores them, and
// `to_linear` turns those into light. Both may be called from several threads at once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <variant>
#include <vector>

namespace picture {

constexpr int64_t most_pixels = int64_t{1} << 28;
// Up to here, an fp32 coordinate in [0, 1) tells every pixel's centre from its edges.
constexpr int64_t longest_side = int64_t{1} << 22;

// Rows from the top, with the channels of a pixel side by side.
struct Raster {
  int64_t width = 0;
  int64_t height = 0;
  int64_t colours = 0;     // 1 or 3
  bool has_alpha = false;  // follows the colours, and is not yet multiplied in
  int orientation = 1;     // EXIF's, from 1 to 8, and not yet applied
  // Integers span their whole range, and their colours are sRGB. Reals are finite and linear.
  std::variant<std::vector<uint8_t>, std::vector<uint16_t>, std::vector<float>> samples;

  [[nodiscard]] int64_t channels() const { return colours + (has_alpha ? 1 : 0); }
};

// The same layout: upright, in linear light, and over black where the file is transparent.
struct Picture {
  int64_t width = 0;
  int64_t height = 0;
  int64_t channels = 0;  // 1 or 3
  std::vector<float> values;
};

// Tells the format by the content. Throws pb::NotFound or pb::Error, with the path in the message.
Raster decode(const std::filesystem::path& path);

Picture to_linear(Raster raster);

}  // namespace picture

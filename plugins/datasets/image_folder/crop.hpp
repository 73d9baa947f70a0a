// Resizes a picture and cuts a square from it, computing only the pixels of that square.
#pragma once

#include <cstdint>

#include "plugins/datasets/picture/picture.hpp"

namespace image_folder {

struct Size {
  int64_t width = 0;
  int64_t height = 0;
};

// Of the upright picture, once it is scaled so that its short side is `short_side`.
Size resized(const picture::Raster& raster, int64_t short_side);

// Both widen with the reduction, so that fine detail does not alias.
enum class Filter { bilinear, bicubic };

// A square within the upright, resized picture.
struct Crop {
  Size whole;
  int64_t left = 0;
  int64_t top = 0;
  int64_t side = 0;
  bool flipped = false;  // left to right, after cutting
};

// `raster` holds opaque bytes. Writes a red, a green and a blue plane, which are equal for grey.
void write_crop(const picture::Raster& raster, const Crop& crop, Filter filter, uint8_t* planes);

}  // namespace image_folder

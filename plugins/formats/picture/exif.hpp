#pragma once

#include <cstdint>
#include <span>

namespace picture {

// The orientation, from 1 to 8, in EXIF data that starts at its TIFF header. Where there is no
// valid one it is 1, as in a viewer: editors often break EXIF data and leave the pixels whole.
int exif_orientation(std::span<const uint8_t> tiff);

}  // namespace picture

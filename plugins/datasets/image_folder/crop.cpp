// Works along the stored rows whatever the orientation. For each line of the square, it blends the
// stored rows that the line covers into one row of reals, a loop that vectorises, and then blends
// along that row. The orientation and the flip decide only the order of the taps and the strides
// of the output.
#include "plugins/datasets/image_folder/crop.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "plugins/datasets/picture/exif.hpp"

namespace image_folder {
namespace {

// One axis of the square.
struct Axis {
  int64_t resized_length;
  int64_t start;
  bool flipped;   // within the square
  bool mirrored;  // the stored pixels run the other way
};

// The stored pixels that make one pixel of the square.
struct Span {
  int64_t first;
  int64_t count;
  size_t first_weight;
};

struct Taps {
  std::vector<Span> spans;
  std::vector<float> weights;  // those of a span add up to 1
  int64_t begin;               // of all that the spans cover
  int64_t end;
};

// At a distance in pixels of the coarser picture. The cubic is Keys's, with a = -1/2.
double filter_height(Filter filter, double distance) {
  if (filter == Filter::bilinear) {
    return 1 - distance;
  }
  return distance < 1 ? (1.5 * distance - 2.5) * distance * distance + 1
                      : ((-0.5 * distance + 2.5) * distance - 4) * distance + 2;
}

Taps taps_of(const Axis& axis, Filter filter, int64_t stored_length, double spare, int64_t side) {
  const double ratio =
      (static_cast<double>(stored_length) - spare) / static_cast<double>(axis.resized_length);
  const double widening = std::max(ratio, 1.0);
  const double reach = filter == Filter::bicubic ? 2 * widening : widening;
  Taps taps{{}, {}, stored_length, 0};
  for (int64_t i = 0; i < side; ++i) {
    const int64_t upright = axis.start + (axis.flipped ? side - 1 - i : i);
    const int64_t position = axis.mirrored ? axis.resized_length - 1 - upright : upright;
    const double centre = (static_cast<double>(position) + 0.5) * ratio - 0.5;
    const int64_t first = std::max<int64_t>(0, std::lrint(std::floor(centre - reach)) + 1);
    const int64_t end = std::min<int64_t>(stored_length, std::lrint(std::ceil(centre + reach)));
    const auto height = [&](int64_t pixel) {
      return filter_height(filter, std::abs(static_cast<double>(pixel) - centre) / widening);
    };
    double total = 0;
    for (int64_t pixel = first; pixel < end; ++pixel) {
      total += height(pixel);
    }
    taps.spans.push_back({first, end - first, taps.weights.size()});
    for (int64_t pixel = first; pixel < end; ++pixel) {
      taps.weights.push_back(static_cast<float>(height(pixel) / total));
    }
    taps.begin = std::min(taps.begin, first);
    taps.end = std::max(taps.end, end);
  }
  return taps;
}

void add_row(const uint8_t* __restrict row, float weight, int64_t count, float* __restrict sums) {
  for (int64_t i = 0; i < count; ++i) {
    sums[i] += weight * static_cast<float>(row[i]);
  }
}

// `row` starts at the stored pixel `across.begin`.
template <size_t Colours>
void write_line(const float* row, const Taps& across, int64_t step, int64_t plane_bytes,
                uint8_t* line) {
  int64_t at = 0;
  for (const Span& span : across.spans) {
    const float* pixel = row + (span.first - across.begin) * int64_t{Colours};
    const float* weights = across.weights.data() + span.first_weight;
    std::array<float, Colours> sums{};
    sums.fill(0.5F);  // so that truncating rounds
    for (int64_t tap = 0; tap < span.count; ++tap) {
      for (float& sum : sums) {
        sum += weights[tap] * *pixel++;
      }
    }
    for (int64_t plane = 0; plane < 3; ++plane) {
      // A cubic overshoots at an edge.
      line[at + plane * plane_bytes] = static_cast<uint8_t>(
          std::clamp(static_cast<int>(sums[Colours == 1 ? 0 : plane]), 0, 255));
    }
    at += step;
  }
}

}  // namespace

Size resized(const picture::Raster& raster, int64_t short_side) {
  const double width = static_cast<double>(raster.width) - raster.spare_width;
  const double height = static_cast<double>(raster.height) - raster.spare_height;
  // The product is exact, so the short side comes out whole.
  const auto scaled = [&](double length) {
    return static_cast<int64_t>(length * static_cast<double>(short_side) / std::min(width, height));
  };
  const Size size{scaled(width), scaled(height)};
  return picture::Turn(raster.orientation).transposes ? Size{size.height, size.width} : size;
}

void write_crop(const picture::Raster& raster, const Crop& crop, Filter filter, uint8_t* planes) {
  const picture::Turn turn(raster.orientation);
  Axis along_row{crop.whole.width, crop.left, crop.flipped, turn.mirrors_x};
  Axis along_column{crop.whole.height, crop.top, false, turn.mirrors_y};
  int64_t pixel_step = 1;
  int64_t line_step = crop.side;
  if (turn.transposes) {
    std::swap(along_row, along_column);
    std::swap(pixel_step, line_step);
  }
  const Taps across = taps_of(along_row, filter, raster.width, raster.spare_width, crop.side);
  const Taps down = taps_of(along_column, filter, raster.height, raster.spare_height, crop.side);

  const uint8_t* samples = std::get<std::vector<uint8_t>>(raster.samples).data();
  const auto write = raster.colours == 1 ? write_line<1> : write_line<3>;
  std::vector<float> row(static_cast<size_t>((across.end - across.begin) * raster.colours));
  for (const Span& span : down.spans) {
    std::ranges::fill(row, 0.0F);
    const float* weights = down.weights.data() + span.first_weight;
    for (int64_t tap = 0; tap < span.count; ++tap) {
      const int64_t first_pixel = (span.first + tap) * raster.width + across.begin;
      add_row(samples + first_pixel * raster.colours, weights[tap], std::ssize(row), row.data());
    }
    write(row.data(), across, pixel_step, crop.side * crop.side, planes);
    planes += line_step;
  }
}

}  // namespace image_folder

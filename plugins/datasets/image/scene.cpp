// Positions are in pixels, with y down, and colours are sRGB from 0 to 255.
#include "plugins/datasets/image/scene.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <plugbench/random.hpp>

namespace image {
namespace {

constexpr int side = scene_side;
constexpr int shore = 660;
constexpr float sun_x = 660;
constexpr float sun_y = 345;
constexpr float sun_radius = 58;

using Colour = std::array<float, 3>;

Colour blend(const Colour& under, const Colour& over, float share) {
  const float weight = std::clamp(share, 0.0F, 1.0F);
  Colour result{};
  for (size_t i = 0; i < result.size(); ++i) {
    result[i] = under[i] + (over[i] - under[i]) * weight;
  }
  return result;
}

// Smooth, between -1 and 1, with features about one unit wide. Neither coordinate is negative.
float noise(const pb::Random& random, float x, float y) {
  const auto column = static_cast<int64_t>(x);
  const auto row = static_cast<int64_t>(y);
  const auto ease = [](float part) { return part * part * (3 - 2 * part); };
  const float across = ease(x - static_cast<float>(column));
  const auto along_row = [&](int64_t index) {
    const float left = random.uniform(index * 65536 + column);
    return left + (random.uniform(index * 65536 + column + 1) - left) * across;
  };
  const float top = along_row(row);
  return 2 * (top + (along_row(row + 1) - top) * ease(y - static_cast<float>(row))) - 1;
}

float fractal(const pb::Random& random, float x, float y, int octaves) {
  float sum = 0;
  for (int octave = 0; octave < octaves; ++octave) {
    const auto scale = static_cast<float>(1 << octave);
    sum += noise(random, x * scale, y * scale + 100 * static_cast<float>(octave)) / scale;
  }
  return sum;
}

class Canvas {
 public:
  Colour& at(int x, int y) { return pixels_[static_cast<size_t>(y) * side + x]; }

  // Calls shade(colour, x, y) for each pixel in the rectangle.
  template <class Shade>
  void paint(int left, int top, int right, int bottom, const Shade& shade) {
    for (int y = std::max(top, 0); y < std::min(bottom, side); ++y) {
      for (int x = std::max(left, 0); x < std::min(right, side); ++x) {
        at(x, y) = shade(at(x, y), static_cast<float>(x), static_cast<float>(y));
      }
    }
  }

  [[nodiscard]] std::vector<uint8_t> samples() const {
    std::vector<uint8_t> result;
    result.reserve(pixels_.size() * 3);
    for (const Colour& pixel : pixels_) {
      for (const float value : pixel) {
        result.push_back(static_cast<uint8_t>(std::lround(value)));
      }
    }
    return result;
  }

 private:
  std::vector<Colour> pixels_ = std::vector<Colour>(size_t{side} * side);
};

void paint_sky(Canvas& canvas, const pb::Random& random) {
  canvas.paint(0, 0, side, shore, [&](Colour colour, float x, float y) {
    colour = blend({16, 28, 82}, {112, 78, 158}, y / 200);
    colour = blend(colour, {246, 122, 110}, (y - 150) / 210);
    colour = blend(colour, {255, 204, 122}, (y - 320) / 150);
    const float distance = std::hypot(x - sun_x, y - sun_y);
    colour = blend(colour, {255, 214, 140}, 1 / (1 + distance * distance / 14000));
    colour = blend(colour, {255, 250, 226}, sun_radius - distance);
    const float cloud = fractal(random, x / 260, y / 34, 4) - std::abs(y - 235) / 150;
    return blend(colour, {255, 176, 160}, std::min(cloud, 0.8F));
  });
}

void paint_stars(Canvas& canvas, const pb::Random& random) {
  for (int star = 0; star < 260; ++star) {
    const pb::Random own = random.fork(star);
    const auto column = static_cast<int>(own.below(side, 0));
    const auto row = static_cast<int>(190 * own.uniform(1) * own.uniform(2));
    const float radius = 0.6F + own.uniform(3);
    canvas.paint(column - 2, row - 2, column + 3, row + 3, [&](Colour colour, float x, float y) {
      const float distance =
          std::hypot(x - static_cast<float>(column), y - static_cast<float>(row));
      return blend(colour, {255, 250, 240}, (radius - distance) * (1 - y / 200));
    });
  }
}

struct Ridge {
  float level;
  float relief;
  Colour rock;
  Colour lit;
  Colour mist;
};

void paint_ridge(Canvas& canvas, const pb::Random& random, const Ridge& ridge) {
  std::array<float, side> crests{};
  for (size_t x = 0; x < crests.size(); ++x) {
    crests[x] = ridge.level + ridge.relief * fractal(random, static_cast<float>(x) / 210, 0, 7);
  }
  const auto top = static_cast<int>(std::ranges::min(crests));
  canvas.paint(0, top, side, shore, [&](Colour colour, float x, float y) {
    const float depth = y - crests[static_cast<size_t>(x)];
    if (depth <= 0) {
      return colour;
    }
    const float grain = fractal(random, (x + 0.6F * y) / 30, y / 44, 4);
    const Colour face = blend(ridge.rock, ridge.lit, 1.4F * grain + 0.3F - depth / 110);
    return blend(colour, blend(face, ridge.mist, (y - ridge.level) / 150), depth);
  });
}

void paint_pine(Canvas& canvas, int column, int foot, float height, const Colour& needles) {
  const auto reach = static_cast<int>(height / 4) + 2;
  const float tip = static_cast<float>(foot) - height;
  const float tier = 3 + height / 22;
  canvas.paint(column - reach, static_cast<int>(tip) + 1, column + reach, foot,
               [&](Colour colour, float x, float y) {
                 const float offset = std::abs(x - static_cast<float>(column));
                 const float phase = (y - tip + height - 0.45F * offset) / tier;
                 const float bough = 0.5F + 0.5F * (phase - std::floor(phase));
                 return blend(colour, needles, 0.22F * (y - tip) * bough + 0.6F - offset);
               });
}

void paint_lake(Canvas& canvas, const pb::Random& random) {
  canvas.paint(0, shore, side, side, [&](Colour colour, float x, float y) {
    const float depth = y - shore;
    const float ripple = fractal(random, x / 46, 9 * std::sqrt(depth), 2);
    const float source_x = std::clamp(x + ripple * (2 + depth / 24), 0.0F, side - 1.0F);
    const float source_y =
        std::clamp(shore - 1.25F * depth + ripple * depth / 22, 0.0F, shore - 1.0F);
    colour = canvas.at(static_cast<int>(source_x), static_cast<int>(source_y));
    return blend(colour, {18, 66, 108}, 0.22F + depth / 1100 + 0.08F * ripple);
  });
}

}  // namespace

picture::Raster paint_scene() {
  const pb::Random random(7);
  Canvas canvas;
  paint_sky(canvas, random.fork("clouds"));
  paint_stars(canvas, random.fork("stars"));
  paint_ridge(canvas, random.fork("far"),
              {425, 80, {122, 84, 146}, {244, 170, 168}, {238, 158, 146}});
  paint_ridge(canvas, random.fork("middle"),
              {520, 56, {62, 62, 122}, {136, 100, 154}, {160, 120, 160}});
  paint_ridge(canvas, random.fork("near"), {596, 30, {24, 58, 84}, {52, 104, 108}, {70, 104, 134}});
  const pb::Random forest = random.fork("forest");
  for (int column = 0; column < side; column += 7) {
    const pb::Random own = forest.fork(column);
    paint_pine(canvas, column + static_cast<int>(own.below(6, 0)), shore, 18 + 34 * own.uniform(1),
               blend({10, 34, 44}, {28, 78, 62}, own.uniform(2)));
  }
  paint_lake(canvas, random.fork("ripples"));
  paint_pine(canvas, 165, side, 370, {12, 34, 42});
  paint_pine(canvas, 52, side, 560, {6, 20, 30});
  paint_pine(canvas, 985, side, 290, {6, 20, 30});
  return {.width = side, .height = side, .colours = 3, .samples = canvas.samples()};
}

}  // namespace image

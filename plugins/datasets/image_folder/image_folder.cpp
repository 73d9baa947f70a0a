// Pictures in a folder for each class, as ImageNet has them, cropped as VGG16 was trained.
#include <array>
#include <cmath>
#include <optional>
#include <plugbench/dataset.hpp>
#include <span>

#include "plugins/datasets/image_folder/catalogue.hpp"
#include "plugins/datasets/image_folder/crop.hpp"
#include "plugins/datasets/image_folder/tree.hpp"

namespace image_folder {
namespace {

// 256 for a crop of 224.
int64_t short_side_of(const pb::Options& options) {
  const int64_t crop = options.integer("crop");
  const int64_t side = options.has("resize") ? options.integer("resize") : crop * 8 / 7;
  if (side < crop) {
    throw pb::Error("resize is " + std::to_string(side) + ", too small to cut a crop of " +
                    std::to_string(crop) + " from; raise resize, or leave it out");
  }
  return side;
}

// As torchvision centres a crop: an odd margin is halved to the even neighbour.
int64_t half_of(int64_t margin) {
  return margin / 2 + (margin % 4 == 3 ? 1 : 0);
}

// Turns a crop's bytes into (byte * scale - mean) / std.
class Normalizer {
 public:
  explicit Normalizer(const pb::Options& options) {
    const double scale = options.real("scale");
    const std::vector<double> means = by_channel(options, "mean", 0);
    const std::vector<double> deviations = by_channel(options, "std", 1);
    for (size_t channel = 0; channel < values_.size(); ++channel) {
      for (size_t level = 0; level < values_[channel].size(); ++level) {
        values_[channel][level] = static_cast<float>(
            (static_cast<double>(level) * scale - means[channel]) / deviations[channel]);
        if (!std::isfinite(values_[channel][level])) {
          throw pb::Error("scale, mean and std give inputs that fp32 cannot hold; check them");
        }
      }
    }
  }

  void apply(std::span<const uint8_t> planes, float* reals) const {
    const size_t count = planes.size() / values_.size();
    for (size_t channel = 0; channel < values_.size(); ++channel) {
      for (const uint8_t level : planes.subspan(channel * count, count)) {
        *reals++ = values_[channel][level];
      }
    }
  }

 private:
  static std::vector<double> by_channel(const pb::Options& options, const std::string& name,
                                        double absent) {
    std::vector<double> given = options.has(name) ? options.reals(name) : std::vector{absent};
    if (given.size() != 1 && given.size() != 3) {
      throw pb::Error(name + " has " + std::to_string(given.size()) +
                      " numbers; give one, or one each for red, green and blue");
    }
    given.resize(3, given.front());
    return given;
  }

  std::array<std::array<float, 256>, 3> values_{};  // by channel and byte
};

class ImageFolder {
 public:
  explicit ImageFolder(const pb::DatasetRequest& request)
      : side_(request.options.integer("crop")),
        short_side_(short_side_of(request.options)),
        augments_(request.options.boolean("augment") && request.split == PB_SPLIT_TRAIN),
        scale_(request.options.real("scale")),
        filter_(request.options.has("interpolation") &&
                        request.options.text("interpolation") == "bicubic"
                    ? Filter::bicubic
                    : Filter::bilinear),
        normalizer_(request.options.has("mean") || request.options.has("std")
                        ? std::optional(Normalizer(request.options))
                        : std::nullopt),
        random_(pb::Random(request.seed).fork("image folder")),
        unusable_(request.options),
        catalogue_(request.options.text("root"), request.split, unusable_) {}

  static bool has_test_split(const pb::Options& options) {
    return find_splits(options.text("root")).test.has_value();
  }

  [[nodiscard]] pb::DatasetInfo info() const {
    const pb::Shape shape{3, side_, side_};
    return {catalogue_.length(),
            {normalizer_ ? pb::Field{"input", pb::float32, shape}
                         : pb::Field{"input", pb::uint8, shape, 0, scale_},
             pb::labels("target", catalogue_.classes())}};
  }

  void fill(const pb::Context& context, const pb::Fill& fill) const {
    const bool at_random = augments_ && context.phase == PB_PHASE_TRAIN;
    const pb::Tensor inputs = fill.field(0);
    std::vector<uint8_t> bytes(normalizer_ ? static_cast<size_t>(inputs.row_count()) : 0);
    for (int64_t row = 0; row < fill.rows(); ++row) {
      const pb::Random random = random_.fork(fill.epoch()).fork(fill.sample(row));
      const int64_t first = row * inputs.row_count();
      uint8_t* planes = normalizer_ ? bytes.data() : inputs.data<uint8_t>() + first;
      const int64_t used = unusable_.load(
          fill.sample(row), catalogue_.length(), context.phase, random,
          [&](int64_t index) { return catalogue_.path(index).string(); },
          [&](int64_t index) {
            const picture::Raster raster = read(index, fill);
            fill.begin_stage("resize");
            const Size whole = resized(raster, short_side_);
            write_crop(raster, at_random ? drawn_from(whole, random) : centre_of(whole), filter_,
                       planes);
          });
      if (normalizer_) {
        normalizer_->apply(bytes, inputs.data<float>() + first);
      }
      fill.field(1).data<int64_t>()[row] = catalogue_.label(used);
      fill.set_group(row, used);
    }
  }

  void report(const pb::Report& report) const {
    catalogue_.report(report);
    unusable_.report(report);
  }

 private:
  [[nodiscard]] picture::Raster read(int64_t index, const pb::Fill& fill) const {
    fill.begin_stage("read");
    picture::File file(catalogue_.path(index));
    file.preload();
    fill.begin_stage("decode");
    // The decoder's own reduction is coarse, so the last halving is left to our filter.
    return picture::to_opaque_bytes(file.decode(2 * short_side_));
  }

  [[nodiscard]] Crop centre_of(Size whole) const {
    return {whole, half_of(whole.width - side_), half_of(whole.height - side_), side_, false};
  }

  [[nodiscard]] Crop drawn_from(Size whole, const pb::Random& random) const {
    return {whole, random.below(whole.width - side_ + 1, 0),
            random.below(whole.height - side_ + 1, 1), side_, random.below(2, 2) == 1};
  }

  int64_t side_;
  int64_t short_side_;
  bool augments_;
  double scale_;
  Filter filter_;
  std::optional<Normalizer> normalizer_;  // without one, the back end scales the bytes
  pb::Random random_;
  entries::Unusable unusable_;
  Catalogue catalogue_;
};

}  // namespace
}  // namespace image_folder

PB_PLUGIN(
    "image_folder", "1.0",
    pb::dataset<image_folder::ImageFolder>("image_folder", "pictures in a folder for each class")
        .option(pb::path("root", "holds the class folders, or train and val that do").required())
        .option(pb::integer("crop", "the side of an input")
                    .at_least(1)
                    .at_most(8192)
                    .defaults_to("224"))
        .option(pb::integer("resize",
                            "a picture's short side before cropping; 8/7 of crop if unset")
                    .at_least(1)
                    .at_most(16384))
        .option(pb::choice("interpolation", "of the resizing; bilinear if unset",
                           {"bilinear", "bicubic"}))
        .option(pb::boolean("augment", "whether training crops and flips at random")
                    .defaults_to("true"))
        .option(pb::real("scale", "multiplies the bytes; by default 1/255")
                    .above(0)
                    .defaults_to("0.00392156862745098"))
        .option(pb::reals("mean", "subtracted after `scale`: one number, or one for each channel"))
        .option(
            pb::reals("std", "divides after that: one number, or one for each channel").above(0))
        .option(entries::Unusable::option())
        .defaults("{pipeline: {mode: prefetch, shuffle: true}}"))

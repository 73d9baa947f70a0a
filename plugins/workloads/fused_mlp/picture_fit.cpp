#include "picture_fit.hpp"

#include <png.h>

#include <algorithm>
#include <cmath>

namespace mlp {
namespace {

uint8_t to_srgb(float linear) {
  const float clamped = linear > 0 ? std::min(linear, 1.0F) : 0;
  const float encoded =
      clamped <= 0.0031308F ? 12.92F * clamped : 1.055F * std::pow(clamped, 1 / 2.4F) - 0.055F;
  return static_cast<uint8_t>(std::lround(255 * encoded));
}

void write_png(const std::string& file, int64_t width, int64_t height, int64_t channels,
               const std::vector<uint8_t>& pixels) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = static_cast<png_uint_32>(width);
  image.height = static_cast<png_uint_32>(height);
  image.format = channels == 1 ? PNG_FORMAT_GRAY : PNG_FORMAT_RGB;
  image.flags = PNG_IMAGE_FLAG_FAST;
  if (png_image_write_to_file(&image, file.c_str(), 0, pixels.data(), 0, nullptr) == 0) {
    throw pb::Error("cannot write " + file + ": " + image.message);
  }
}

}  // namespace

PictureFit::PictureFit(const pb::EvaluatorRequest& request) : samples_(request.data.length) {
  const std::vector<pb::Field>& fields = request.data.fields;
  for (std::ptrdiff_t i = 0; i < static_cast<std::ptrdiff_t>(fields.size()); ++i) {
    const pb::Field& field = fields[i];
    if (field.type != pb::float32 || field.scale != 1) {
      continue;
    }
    if (field.name == "target") {
      target_ = i;
      channels_ = pb::element_count(field.shape);
    } else if (field.name == "input" && field.shape == pb::Shape{2}) {
      points_ = i;
    }
  }
  if (channels_ != 1 && channels_ != 3) {
    throw pb::Unsupported("PSNR needs a grey or an RGB target, in fp32");
  }
}

void PictureFit::find_grid(const float* first_point) {
  const double width = std::round(0.5 / first_point[0]);
  const double height = std::round(0.5 / first_point[1]);
  if (width >= 1 && height >= 1 && width * height == static_cast<double>(samples_)) {
    width_ = static_cast<int64_t>(width);
    height_ = static_cast<int64_t>(height);
    fit_.resize(static_cast<size_t>(samples_ * channels_));
    reference_.resize(fit_.size());
  }
}

void PictureFit::add(const pb::EvaluatorBatch& batch) {
  const float* points = points_ >= 0 ? pb::Tensor(batch.fields[points_]).data<float>() : nullptr;
  const float* target = pb::Tensor(batch.fields[target_]).data<float>();
  const float* prediction = pb::Tensor(batch.outputs[0]).data<float>();
  if (points != nullptr && values_ == 0) {
    find_grid(points);
  }
  const auto cell = [](float coordinate, int64_t cells) {
    const double place = double{coordinate} * static_cast<double>(cells);
    return place > 0 ? static_cast<int64_t>(std::min(place, static_cast<double>(cells - 1))) : 0;
  };
  for (int64_t row = 0; row < batch.valid_rows; ++row) {
    for (int64_t c = 0; c < channels_; ++c, ++values_) {
      const int64_t i = row * channels_ + c;
      if (!std::isfinite(prediction[i])) {
        throw pb::Error("the fitted picture is not finite", PB_DIVERGED);
      }
      const uint8_t fitted = to_srgb(prediction[i]);
      const uint8_t wanted = to_srgb(target[i]);
      squared_error_ += (fitted - wanted) * (fitted - wanted);
      if (points != nullptr && !fit_.empty()) {
        const int64_t pixel =
            cell(points[2 * row + 1], height_) * width_ + cell(points[2 * row], width_);
        fit_[pixel * channels_ + c] = fitted;
        reference_[pixel * channels_ + c] = wanted;
      }
    }
  }
}

void PictureFit::finish(const pb::Report& report) {
  // A perfect fit has no finite PSNR. It gets that of one value that is off by half a level.
  const double mean_error = std::max(squared_error_, 0.25) / static_cast<double>(values_);
  report.metric("psnr", 10 * std::log10(255 * 255 / mean_error));
  if (fit_.empty()) {
    return;
  }
  for (const auto& [name, pixels] : {std::pair{"fit", &fit_}, {"reference", &reference_}}) {
    if (const auto file = report.artifact(name, std::string(name) + ".png")) {
      write_png(*file, width_, height_, channels_, *pixels);
    }
  }
}

}  // namespace mlp

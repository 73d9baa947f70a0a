// The image fit from end to end, against the pictures that it saves.
#include "tests/support/program.hpp"

#include <doctest/doctest.h>
#include <png.h>

#include <cmath>

using namespace testing;

namespace {

constexpr png_uint_32 width = 37;
constexpr png_uint_32 height = 21;
using Pixels = std::vector<uint8_t>;

Pixels write_picture(const std::filesystem::path& file, png_uint_32 format) {
  const size_t channels = PNG_IMAGE_PIXEL_CHANNELS(format);
  Pixels pixels(channels * width * height);
  for (size_t i = 0; i < pixels.size(); ++i) {
    const size_t pixel = i / channels;
    pixels[i] = static_cast<uint8_t>(pixel % width * 3 + pixel / width * 5 + i % channels * 20);
  }
  png_image image{nullptr, PNG_IMAGE_VERSION, width, height, format};
  REQUIRE(png_image_write_to_file(&image, file.c_str(), 0, pixels.data(), 0, nullptr) != 0);
  return pixels;
}

Pixels read_picture(const Finished& run, const char* artifact, png_uint_32 format) {
  const auto file = run.folder / run.at(0).at("artifacts").at(artifact).get<std::string>();
  png_image image{nullptr, PNG_IMAGE_VERSION};
  REQUIRE(png_image_begin_read_from_file(&image, file.c_str()) != 0);
  CHECK((image.width == width && image.height == height && image.format == format));
  Pixels pixels(size_t{PNG_IMAGE_PIXEL_CHANNELS(image.format)} * image.width * image.height);
  REQUIRE(png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr) != 0);
  return pixels;
}

}  // namespace

TEST_CASE("a fit saves its reference unchanged and reports the PSNR of the picture that it saves") {
  for (const png_uint_32 format : {png_uint_32{PNG_FORMAT_RGB}, png_uint_32{PNG_FORMAT_GRAY}}) {
    Program program;
    const Pixels original = write_picture(program.home.path() / "ramp.png", format);
    const Finished run = program.run(
        "{model: {type: fused_mlp, encoding: hashgrid, levels: 6}, device: cpu, batch_size: 500,"
        " dataset: {type: image, path: ramp.png}, measure: {repeats: 1, steps: 200,"
        " warmup_steps: 0}}");
    REQUIRE(run.statuses() == "ok");
    CHECK((read_picture(run, "reference", format) == original));
    const Pixels fit = read_picture(run, "fit", format);
    double squares = 0;
    for (size_t i = 0; i < original.size(); ++i) {
      squares += std::pow(fit.at(i) - original[i], 2);
    }
    const double psnr = run.at(0).at("metrics").at("psnr");
    CHECK(psnr == doctest::Approx(10 * std::log10(65025.0 * double(original.size()) / squares)));
    CHECK(psnr > 30);
  }
}

TEST_CASE("the model's defaults follow its encoding") {
  Program program;
  const Finished run = program.run(
      "{model: fused_mlp, device: cpu, batch_size: 8, sweep: {model.encoding: [oneblob, hashgrid]},"
      " measure: {repeats: 1, steps: 1, warmup_steps: 0, evaluate: false}}");
  REQUIRE(run.statuses() == "ok ok");
  CHECK(run.at(0).at("parameters") == 82304);
  CHECK(run.at(1).at("parameters") == 714704);
  CHECK(run.at(0).at("config").at("optimizer").at("epsilon") == 1e-8);
  CHECK(run.at(1).at("config").at("optimizer").at("epsilon") == 1e-15);
}

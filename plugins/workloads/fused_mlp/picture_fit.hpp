// The evaluator of an image fit: PSNR in 8-bit sRGB over all samples, and both pictures as PNG.
#pragma once

#include <plugbench/evaluator.hpp>

namespace mlp {

// The samples are a picture if the first is the centre of the top left pixel of a grid that has as
// many pixels as there are samples. Otherwise there is a PSNR and no file.
class PictureFit {
 public:
  explicit PictureFit(const pb::EvaluatorRequest& request);
  void add(const pb::EvaluatorBatch& batch);
  void finish(const pb::Report& report);

 private:
  void find_grid(const float* first_point);

  int64_t samples_;
  int64_t channels_ = 0;
  std::ptrdiff_t points_ = -1;  // the field, where it holds fp32 pairs
  std::ptrdiff_t target_ = -1;
  int64_t width_ = 0;
  int64_t height_ = 0;
  int64_t values_ = 0;
  double squared_error_ = 0;
  std::vector<uint8_t> fit_;
  std::vector<uint8_t> reference_;
};

}  // namespace mlp

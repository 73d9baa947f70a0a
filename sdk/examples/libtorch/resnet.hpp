// ResNet-18 in libtorch's own operators, with torchvision's weight names.
#pragma once

#include <torch/types.h>

#include <cmath>
#include <optional>
#include <plugbench/graph.hpp>
#include <plugbench/model.hpp>

namespace on_torch {

// The constructor only works out shapes, so that the host can refuse a model before it allocates.
class ResNet {
 public:
  // The input's shape is [C, H, W].
  ResNet(const pb::Shape& input, int64_t classes) {
    pb::Shape shape = input;
    stem_ = add_conv_norm(shape, 64, 7, 2, "conv1", "bn1");
    shape = {shape[0], reduced(shape[1], 2), reduced(shape[2], 2)};
    for (int stage = 1; stage <= 4; ++stage) {
      const std::string name = "layer" + std::to_string(stage);
      add_block(shape, int64_t{32} << stage, stage == 1 ? 1 : 2, name + ".0");
      add_block(shape, int64_t{32} << stage, 1, name + ".1");
    }
    const pb::Init start = pb::uniform(1 / std::sqrt(static_cast<double>(shape[0])));
    dense_ = add_weight({"fc.weight", {classes, shape[0]}}, start);
    add_weight({"fc.bias", {classes}}, start);
    info_.forward_macs += classes * shape[0];
  }

  [[nodiscard]] const pb::ModelInfo& info() const { return info_; }
  // In the order of the info's weights, once they are allocated.
  [[nodiscard]] const std::vector<torch::Tensor>& weights() const { return weights_; }

  void allocate(torch::MemoryFormat layout) {
    for (size_t i = 0; i < starts_.size(); ++i) {
      const pb::Init start = starts_[i];
      torch::Tensor weight = torch::full(info_.weights[i].shape, start.scale, torch::kFloat);
      if (start.kind == PB_INIT_NORMAL) {
        weight.normal_(0, start.scale);
      } else if (start.kind == PB_INIT_UNIFORM) {
        weight.uniform_(-start.scale, start.scale);
      }
      weight = weight.dim() == 4 ? weight.contiguous(layout) : weight;
      weights_.push_back(weight.requires_grad_(info_.weights[i].flags != PB_TENSOR_STATISTIC));
    }
  }

  [[nodiscard]] torch::Tensor forward(torch::Tensor x, bool training) const {
    x = torch::max_pool2d(run(stem_, x, training).relu_(), 3, 2, 1);
    for (const Block& block : blocks_) {
      const torch::Tensor y = run(block.second, run(block.first, x, training).relu_(), training);
      x = y.add_(block.shortcut ? run(*block.shortcut, x, training) : x).relu_();
    }
    x = torch::adaptive_avg_pool2d(x, {1, 1}).flatten(1);
    return torch::linear(x, weights_[dense_], weights_[dense_ + 1]);
  }

 private:
  struct ConvNorm {
    size_t filters;  // the norm's weight, bias, mean and variance follow
    int64_t window;
    int64_t stride;
  };
  struct Block {
    ConvNorm first;
    ConvNorm second;
    std::optional<ConvNorm> shortcut;
  };

  // Under an odd window that is padded by half.
  static int64_t reduced(int64_t length, int64_t stride) { return (length - 1) / stride + 1; }

  size_t add_weight(const pb::TensorInfo& weight, pb::Init start) {
    info_.parameters += weight.flags == PB_TENSOR_STATISTIC ? 0 : pb::element_count(weight.shape);
    info_.weights.push_back(weight);
    starts_.push_back(start);
    return starts_.size() - 1;
  }

  // Turns `shape` from the input's into the output's.
  ConvNorm add_conv_norm(pb::Shape& shape, int64_t channels, int64_t window, int64_t stride,
                         const std::string& conv, const std::string& norm) {
    const pb::Shape filters{channels, shape[0], window, window};
    const double sigma = std::sqrt(2.0 / static_cast<double>(channels * window * window));
    const ConvNorm added{add_weight({conv + ".weight", filters}, pb::normal(sigma)), window,
                         stride};
    add_weight({norm + ".weight", {channels}}, pb::constant(1));
    add_weight({norm + ".bias", {channels}}, pb::constant(0));
    add_weight({norm + ".running_mean", {channels}, PB_TENSOR_STATISTIC}, pb::constant(0));
    add_weight({norm + ".running_var", {channels}, PB_TENSOR_STATISTIC}, pb::constant(1));
    shape = {channels, reduced(shape[1], stride), reduced(shape[2], stride)};
    info_.forward_macs += pb::element_count(filters) * shape[1] * shape[2];
    return added;
  }

  void add_block(pb::Shape& shape, int64_t channels, int64_t stride, const std::string& name) {
    pb::Shape input = shape;
    Block block{add_conv_norm(shape, channels, 3, stride, name + ".conv1", name + ".bn1"),
                add_conv_norm(shape, channels, 3, 1, name + ".conv2", name + ".bn2"), std::nullopt};
    if (stride != 1) {
      block.shortcut =
          add_conv_norm(input, channels, 1, stride, name + ".downsample.0", name + ".downsample.1");
    }
    blocks_.push_back(block);
  }

  [[nodiscard]] torch::Tensor run(const ConvNorm& layer, const torch::Tensor& x,
                                  bool training) const {
    const torch::Tensor* own = &weights_[layer.filters];
    const torch::Tensor y = torch::conv2d(x, own[0], {}, layer.stride, layer.window / 2);
    return torch::batch_norm(y, own[1], own[2], own[3], own[4], training, 0.1, 1e-5, false);
  }

  pb::ModelInfo info_;
  std::vector<pb::Init> starts_;
  std::vector<torch::Tensor> weights_;
  ConvNorm stem_{};
  std::vector<Block> blocks_;
  size_t dense_ = 0;
};

}  // namespace on_torch

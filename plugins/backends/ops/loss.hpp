// A loss adds `weight` times its mean to the step's loss, and writes the gradient of that product
// times the loss scale: the two share nearly all their work. Operands are planar.
#pragma once

#include <cmath>

#include "plugins/backends/graph/graph.hpp"

namespace engine {

// The op "softmax_loss", on [rows, classes] logits and [rows] int64 labels. Where `counted` is
// present, it is one value in the exact type: the number of labels other than `ignored_label`. The
// mean is then over those, or 0 if there is none, and the other rows have a gradient of 0. Any
// other label that is no class is an error on the host, and must give NaN on a GPU. The gradient
// may be at the logits' address. The last `padding` columns are no classes, and have a gradient
// of 0.
struct SoftmaxLoss {
  double weight;
  Tensor logits, labels, gradient;
  Tensor counted;
  int64_t ignored_label = 0;
  int64_t padding = 0;

  static SoftmaxLoss of(const Call& call);
};

enum class LossKind { sigmoid_cross_entropy, l2, relative_l2, binary_cross_entropy, mean };
constexpr double relative_l2_floor = 0.01;

// The op "element_loss". The mean is over all elements. The target is in the exact type.
struct ElementLoss {
  LossKind kind;
  double weight;
  Tensor prediction, target, gradient;

  static ElementLoss of(const Call& call);
};

template <class T>
struct Penalty {
  T loss;
  T slope;
};

// One element's share of an ElementLoss.
template <class T>
PB_HOST_DEVICE Penalty<T> penalty(LossKind kind, T prediction, T target) {
  if (kind == LossKind::sigmoid_cross_entropy) {
    // In this form no exponential can overflow.
    const T tail = std::exp(-std::fabs(prediction));
    const T probability = (prediction < 0 ? tail : 1) / (1 + tail);
    return {(prediction < 0 ? 0 : prediction) - prediction * target + std::log1p(tail),
            probability - target};
  }
  if (kind == LossKind::binary_cross_entropy) {
    // PyTorch's bounds, which keep a probability of 0 or 1 finite.
    const T yes = std::log(prediction);
    const T no = std::log1p(-prediction);
    const T spread = prediction * (1 - prediction);
    return {-target * (yes < -100 ? -100 : yes) - (1 - target) * (no < -100 ? -100 : no),
            (prediction - target) / (spread < T(1e-12) ? T(1e-12) : spread)};
  }
  if (kind == LossKind::mean) {
    return {prediction, 1};
  }
  // The denominator of the relative form counts as a constant.
  const T denominator = kind == LossKind::l2 ? 1 : prediction * prediction + T(relative_l2_floor);
  const T difference = prediction - target;
  return {difference * difference / denominator, 2 * difference / denominator};
}

// Throws if the label is no class.
int64_t checked_label(int64_t label, int64_t classes);

}  // namespace engine

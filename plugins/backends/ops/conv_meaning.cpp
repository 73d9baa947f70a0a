#include "plugins/backends/ops/conv_meaning.hpp"

#include <plugbench/random.hpp>

#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/sliding.hpp"

namespace engine {
namespace {

// Winograd and FFT kernels spread rounding errors, by this share of the sums around a result.
double share_for_transforms(const Operands& operands) {
  const bool has_window = pb::element_count(operands.attributes.integers("window")) > 1;
  return has_window ? operands.precision.of_transforms() : 0;
}

// The forward pass sums over the inputs in a result's window, and the data gradient over the
// results that read an input. In both, input 0 is the source of the terms and input 1 the weights.
class WindowSums {
 public:
  WindowSums(const Operands& operands, bool forward)
      : operands_(operands),
        forward_(forward),
        source_(operands.inputs[0].extent()),
        result_(Tensor{operands.results[0].shape}.extent()),
        groups_(window_of(operands.attributes).groups),
        taps_(operands.inputs[1].extent().positions),
        transforms_(share_for_transforms(operands)),
        sliding_(window_of(operands.attributes),
                 forward ? operands.inputs[0].shape : operands.results[0].shape,
                 forward ? operands.results[0].shape : operands.inputs[0].shape) {}

  // `total` has the bias and the addend.
  Estimate at(int64_t index, Sum total) {
    const Row row = row_of(index);
    for_each_term(sliding_, index, [&](int64_t position, int64_t tap) {
      for (int64_t i = 0; i < depth(); ++i) {
        total.add_product(operands_.inputs[0][row.source + i * source_.positions + position],
                          operands_.inputs[1][row.weight + i * row.weight_stride + tap]);
      }
    });
    Estimate result = operands_.precision.of(total);
    if (transforms_ > 0) {
      result.tolerance += transforms_ * std::max(nearby_size(index), typical_size());
    }
    return result;
  }

  [[nodiscard]] int64_t channel_of(int64_t index) const {
    return index / result_.positions % result_.channels;
  }

 private:
  // Where the terms of one result's channel start, and the weights' stride from one to the next.
  struct Row {
    int64_t source;
    int64_t weight;
    int64_t weight_stride;
  };

  [[nodiscard]] int64_t depth() const { return source_.channels / groups_; }

  [[nodiscard]] Row row_of(int64_t index) const {
    const int64_t width = result_.channels / groups_;
    const int64_t channel = channel_of(index);
    const int64_t sample = index / result_.positions / result_.channels;
    const int64_t first = channel / width * depth();
    const int64_t source = (sample * source_.channels + first) * source_.positions;
    return forward_ ? Row{source, channel * depth() * taps_, taps_}
                    : Row{source, (first * width + channel % width) * taps_, width * taps_};
  }

  template <class Body>
  void for_each_term(const Sliding& sliding, int64_t index, const Body& body) const {
    const int64_t position = index % result_.positions;
    forward_ ? sliding.for_each_input(position, body) : sliding.for_each_reader(position, body);
  }

  // A transform spreads the error of the larger sums nearby over a result, even one whose own terms
  // are all 0.
  double nearby_size(int64_t index) {
    constexpr int64_t reach = 4;
    Sliding widened = sliding_;
    for (Sliding::Line* line : {&widened.lines[1], &widened.lines[2]}) {
      line->size += 2 * reach;
      line->before += reach * line->dilation;
    }
    const Row row = row_of(index);
    double largest = 0;
    for_each_term(widened, index, [&](int64_t position, int64_t /*tap*/) {
      const auto [known, is_new] = pixel_squares_.try_emplace(row.source + position);
      for (int64_t i = 0; is_new && i < depth(); ++i) {
        const double value = operands_.inputs[0][known->first + i * source_.positions].value;
        known->second += value * value;
      }
      largest = std::max(largest, known->second);
    });
    const auto [filter, is_new] = filter_squares_.try_emplace(row.weight);
    for (int64_t i = 0; is_new && i < depth() * taps_; ++i) {
      const double value =
          operands_.inputs[1][row.weight + i / taps_ * row.weight_stride + i % taps_].value;
      filter->second += value * value / static_cast<double>(depth());
    }
    return std::sqrt(largest * filter->second);
  }

  // A Fourier transform spreads errors further still, so no size counts as less than this.
  double typical_size() {
    constexpr int64_t places = 16;
    for (int64_t i = sizes_.terms; i < places; ++i) {
      const double size = nearby_size(pb::Random(0).below(result_.count(), i));
      sizes_.add(std::isfinite(size) ? size : 0);
    }
    return std::sqrt(sizes_.squares / places);
  }

  const Operands& operands_;
  bool forward_;
  Extent source_;
  Extent result_;
  int64_t groups_;
  int64_t taps_;
  double transforms_;
  Sliding sliding_;
  std::map<int64_t, double> pixel_squares_;
  std::map<int64_t, double> filter_squares_;
  Sum sizes_;
};

double mean_square(const std::vector<Estimate>& values) {
  double squares = 0;
  for (const Estimate& each : values) {
    squares += each.value * each.value;
  }
  return squares / static_cast<double>(values.size());
}

}  // namespace

Meaning conv_meaning(const Operands& operands) {
  return
      [&operands, sums = WindowSums(operands, true),
       activation = activation_of(operands.attributes)](size_t /*result*/, int64_t index) mutable {
        Sum total;
        total.add(operands.inputs[2][sums.channel_of(index)]);
        total.add(operands.inputs[3][index]);
        return activated(activation, sums.at(index, total));
      };
}

Meaning conv_data_gradient_meaning(const Operands& operands) {
  return [&operands, sums = WindowSums(operands, false)](size_t /*result*/, int64_t index) mutable {
    Sum total;
    total.add(operands.inputs[4][index]);
    return sums.at(index, total);
  };
}

Meaning conv_weight_gradient_meaning(const Operands& operands) {
  const Operand& dy = operands.inputs[0];
  const Operand& x = operands.inputs[1];
  const Window window = window_of(operands.attributes);
  return [&, sliding = Sliding(window, x.shape, dy.shape), groups = window.groups,
          filter = Tensor{operands.results[0].shape}.extent(), inputs = x.extent(),
          outputs = dy.extent(),
          transforms = share_for_transforms(operands)](size_t /*result*/, int64_t index) {
    const int64_t output = index / filter.positions / filter.channels;
    const int64_t group = output / (filter.batch / groups);
    const std::vector<Estimate>& gradients = dy.channel(output);
    const std::vector<Estimate>& values =
        x.channel(group * filter.channels + index / filter.positions % filter.channels);
    Sum total;
    for (int64_t sample = 0; sample < inputs.batch; ++sample) {
      sliding.for_each_use(index % filter.positions, [&](int64_t result, int64_t input) {
        total.add_product(gradients[sample * outputs.positions + result],
                          values[sample * inputs.positions + input]);
      });
    }
    Estimate result = operands.precision.of(total);
    if (transforms > 0) {
      const double typical =
          mean_square(values) * mean_square(gradients) * static_cast<double>(gradients.size());
      result.tolerance += transforms * std::max(std::sqrt(typical), total.size());
    }
    return result;
  };
}

}  // namespace engine

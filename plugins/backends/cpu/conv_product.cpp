// Convolutions as matrix products, in channels-last order, with one matrix for each group:
//
//   y[pixel, output]        = patches of x[pixel, (tap, input)]   w[(tap, input), output]
//   dx[pixel, input]        = patches of dy[pixel, (tap, output)] w[(tap, output), input]
//   dw[output, (tap, input)] = dy[output, pixel]                  patches of x[pixel, (tap, input)]
//
// The second is one product for each phase of the stride. Patches are gathered a block at a time,
// and those of a 1x1 window at stride 1 are the tensor itself.
#include "plugins/backends/cpu/conv_direct.hpp"
#include "plugins/backends/cpu/product.hpp"
#include "plugins/backends/cpu/taps.hpp"

namespace cpu {
namespace {

// The matrix of the patches that one phase reads from a tensor.
class Patches {
 public:
  Patches(const Taps& taps, const std::array<size_t, 3>& phases, const Tensor& source,
          int64_t groups)
      : batch_(source.shape[0]), pixel_floats_(source.shape[1]), channels_(pixel_floats_ / groups) {
    for (size_t i = 0; i < axes_.size(); ++i) {
      axes_[i] = taps[i];
      axes_[i].phases = {taps[i].phases[phases[i]]};
    }
    const std::vector<Phase::Tap>& across = phase(2).taps;
    const bool adjacent = groups == 1 && !across.empty() &&
                          across.back().shift - across.front().shift + 1 == std::ssize(across);
    run_taps_ = adjacent ? std::ssize(across) : 1;
    for (const Phase::Tap& front : phase(0).taps) {
      for (const Phase::Tap& top : phase(1).taps) {
        for (const Phase::Tap& left : across) {
          taps_.push_back({(front.index * axes_[1].size + top.index) * axes_[2].size + left.index,
                           {front.shift, top.shift, left.shift}});
        }
      }
    }
  }

  [[nodiscard]] int64_t rows() const {
    return batch_ * phase(0).count * phase(1).count * phase(2).count;
  }
  [[nodiscard]] int64_t columns() const { return std::ssize(taps_) * channels_; }
  // The place in the whole window of the tap that a column belongs to.
  [[nodiscard]] int64_t tap_of(int64_t column) const { return taps_[column / channels_].index; }
  [[nodiscard]] bool writes_every_pixel() const {
    return std::ranges::all_of(
        axes_, [](const AxisTaps& axis) { return axis.phases[0].count == axis.targets; });
  }

  [[nodiscard]] Factor factor(const float* source, int64_t group) const {
    const float* first = source + group * channels_;
    if (is_source_itself()) {
      return {first, {pixel_floats_, 1}};
    }
    return {.gather = [this, first](Span rows, Span columns, float* to, int64_t stride) {
      gather(first, rows, columns, to, stride);
    }};
  }

  // Where the pixels of these rows are in the tensor that is written.
  void locate(Span rows, int64_t target_channels, int64_t* offsets) const {
    for_each_line(rows, [&](const Line& line) {
      int64_t pixel = line.sample;
      for (size_t i = 0; i < axes_.size(); ++i) {
        pixel = pixel * axes_[i].targets + phase(i).first + line.at[i] * phase(i).spacing;
      }
      for (int64_t i = 0; i < line.count; ++i) {
        offsets[line.row + i] = (pixel + i * phase(2).spacing) * target_channels;
      }
    });
  }

 private:
  struct Tap {
    int64_t index;
    std::array<int64_t, 3> shifts;
  };
  // Rows whose targets lie side by side along the width.
  struct Line {
    int64_t row;  // among those asked for
    int64_t count;
    int64_t sample;
    std::array<int64_t, 3> at;
  };

  [[nodiscard]] const Phase& phase(size_t axis) const { return axes_[axis].phases[0]; }

  [[nodiscard]] bool is_source_itself() const {
    return std::ranges::all_of(axes_, [](const AxisTaps& axis) {
      const Phase& only = axis.phases[0];
      return only.taps.size() == 1 && only.taps[0].shift == 0 && only.step == 1 &&
             only.count == axis.sources;
    });
  }

  template <class Body>
  void for_each_line(Span rows, const Body& body) const {
    for (Line line{}; line.row < rows.count; line.row += line.count) {
      line.sample = rows.first + line.row;
      for (size_t i = axes_.size(); i-- > 0; line.sample /= phase(i).count) {
        line.at[i] = line.sample % phase(i).count;
      }
      line.count = std::min(rows.count - line.row, phase(2).count - line.at[2]);
      body(line);
    }
  }

  void gather(const float* source, Span rows, Span columns, float* to, int64_t stride) const {
    const int64_t run_floats = run_taps_ * channels_;
    const int64_t line_length = axes_[2].sources * pixel_floats_;
    const int64_t step = phase(2).step * pixel_floats_;
    for_each_line(rows, [&](const Line& line) {
      for (int64_t column = columns.first, count = 0; column < columns.end(); column += count) {
        count = std::min(run_floats - column % run_floats, columns.end() - column);
        const auto& shifts = taps_[column / run_floats * run_taps_].shifts;
        const int64_t plane = line.at[0] * phase(0).step + shifts[0];
        const int64_t row = line.at[1] * phase(1).step + shifts[1];
        const bool inside = axes_[0].holds(plane) && axes_[1].holds(row);
        const int64_t start =
            ((line.sample * axes_[0].sources + plane) * axes_[1].sources + row) * line_length;
        int64_t at = line.at[2] * step + shifts[2] * pixel_floats_ + column % run_floats;
        float* target = to + line.row * stride + column - columns.first;
        for (int64_t i = 0; i < line.count; ++i, at += step, target += stride) {
          const int64_t first = std::max<int64_t>(at, 0);
          const int64_t held = inside ? std::min(at + count, line_length) - first : 0;
          if (held < count) {
            std::fill_n(target, count, 0.0F);
          }
          if (held > 0) {
            std::copy_n(source + start + first, held, target + first - at);
          }
        }
      }
    });
  }

  Taps axes_;  // each with one phase
  int64_t batch_;
  int64_t pixel_floats_;
  int64_t channels_;
  int64_t run_taps_;  // taps along the width that are one run of memory
  std::vector<Tap> taps_;
};

std::string name_of_product(engine::Activation activation = {}, const Tensor& addend = {}) {
  return "matrix product, " + vector_target() + (addend ? " + add" : "") +
         engine::suffix_of(activation);
}

struct Part {
  Patches patches;
  Product product;
};
using OperandsOf = std::function<ProductOperands(const Frame&, const Patches&, int64_t group)>;

// With `constant`, the right operands are packed only when the weights have changed.
Kernel kernel_of(const std::string& name, const std::vector<Part>& parts, bool constant,
                 const OperandsOf& operands_of) {
  Kernel kernel{name};
  for (const Part& part : parts) {
    kernel.workspace_bytes =
        std::max(kernel.workspace_bytes, bytes_of(part.product.scratch_floats()));
    kernel.cache_bytes += constant ? bytes_of(part.product.packed_floats()) : 0;
  }
  const auto each = [&](bool packs) {
    return [=](const Frame& frame) {
      auto* packed = constant ? static_cast<float*>(frame.cache) : nullptr;
      for (const Part& part : parts) {
        const auto of_group = [&](int64_t group) {
          return operands_of(frame, part.patches, group);
        };
        if (packs) {
          part.product.pack(frame.context, of_group, frame.workspace<float>(), packed);
        } else {
          part.product.run(frame.context, of_group, frame.workspace<float>(), packed);
        }
        packed += constant ? part.product.packed_floats() : 0;
      }
    };
  };
  kernel.run = each(false);
  if (constant) {
    kernel.refresh = each(true);
  }
  return kernel;
}

const float* from_column(const Frame& frame, const Tensor& tensor, int64_t column) {
  return tensor ? frame.at<float>(tensor) + column : nullptr;
}

// The weights of one group, as [(tap, output), input] for the taps of a phase.
Factor backward_weights(const float* w, const Patches& patches, int64_t outputs, int64_t inputs,
                        int64_t filter_floats) {
  if (patches.columns() == outputs) {
    return {w + patches.tap_of(0) * inputs, {filter_floats, 1}};
  }
  return {.gather = [=, &patches](Span rows, Span columns, float* to, int64_t stride) {
    for (int64_t row = rows.first; row < rows.end(); ++row, to += stride) {
      std::copy_n(w + row % outputs * filter_floats + patches.tap_of(row) * inputs + columns.first,
                  columns.count, to);
    }
  }};
}

}  // namespace

Kernel by_product(const engine::ConvForward& op, int32_t threads) {
  const int64_t groups = op.window.groups;
  const int64_t outputs = op.w.shape[0] / groups;
  const Patches all(forward_taps(op.window, op.x.shape, op.y.shape), {}, op.x, groups);
  const Product product({groups, all.rows(), outputs, all.columns()}, threads);
  const auto operands_of = [=](const Frame& frame, const Patches& patches, int64_t group) {
    const int64_t first = group * outputs;
    return ProductOperands{
        patches.factor(frame.at<float>(op.x), group),
        {frame.at<float>(op.w) + first * patches.columns(), {1, patches.columns()}},
        frame.at<float>(op.y) + first,
        groups * outputs,
        from_column(frame, op.addend, first),
        from_column(frame, op.bias, first),
        op.activation};
  };
  return kernel_of(name_of_product(op.activation, op.addend), {{all, product}}, op.w.constant,
                   operands_of);
}

Kernel by_product(const engine::ConvBackwardData& op, int32_t threads) {
  const int64_t groups = op.window.groups;
  const int64_t outputs = op.w.shape[0] / groups;
  const int64_t inputs = op.w.shape[1];
  const int64_t filter_floats = op.w.count() / op.w.shape[0];
  const Taps taps = backward_taps(op.window, op.dx.shape, op.dy.shape);
  std::vector<Part> parts;
  for (size_t front = 0; front < taps[0].phases.size(); ++front) {
    for (size_t top = 0; top < taps[1].phases.size(); ++top) {
      for (size_t left = 0; left < taps[2].phases.size(); ++left) {
        const Patches patches(taps, {front, top, left}, op.dy, groups);
        parts.push_back({patches, {{groups, patches.rows(), inputs, patches.columns()}, threads}});
      }
    }
  }
  const auto operands_of = [=](const Frame& frame, const Patches& patches, int64_t group) {
    ProductOperands operands{
        patches.factor(frame.at<float>(op.dy), group),
        backward_weights(frame.at<float>(op.w) + group * outputs * filter_floats, patches, outputs,
                         inputs, filter_floats),
        frame.at<float>(op.dx) + group * inputs, groups * inputs,
        from_column(frame, op.addend, group * inputs)};
    if (!patches.writes_every_pixel()) {
      operands.locate_rows = [&patches, channels = groups * inputs](Span rows, int64_t* offsets) {
        patches.locate(rows, channels, offsets);
      };
    }
    return operands;
  };
  return kernel_of(name_of_product({}, op.addend), parts, op.w.constant, operands_of);
}

Kernel by_product(const engine::ConvBackwardWeights& op, int32_t threads) {
  const int64_t groups = op.window.groups;
  const int64_t outputs = op.dw.shape[0] / groups;
  const Patches all(forward_taps(op.window, op.x.shape, op.dy.shape), {}, op.x, groups);
  const Product product({groups, outputs, all.columns(), all.rows(), true}, threads);
  const auto operands_of = [=](const Frame& frame, const Patches& patches, int64_t group) {
    const int64_t first = group * outputs;
    return ProductOperands{{frame.at<float>(op.dy) + first, {1, groups * outputs}},
                           patches.factor(frame.at<float>(op.x), group),
                           frame.at<float>(op.dw) + first * patches.columns(),
                           patches.columns()};
  };
  return kernel_of(name_of_product(), {{all, product}}, false, operands_of);
}

}  // namespace cpu

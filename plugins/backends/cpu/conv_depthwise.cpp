// Depthwise convolutions, in channels-last order, with the filters as [tap][channel]. A task takes
// whole rows of the tensor that is written, or for the weight gradient of dy. Each row that has no
// kernel of its own is cut into runs of pixels whose taps meet no padding, or the same padding.
#include "plugins/backends/cpu/block_copy.hpp"
#include "plugins/backends/cpu/conv_direct.hpp"
#include "plugins/backends/cpu/simd/depthwise_row.hpp"
#include "plugins/backends/cpu/taps.hpp"

namespace cpu {
namespace {

class Rows {
 public:
  Rows(const Taps& taps, const Tensor& target, int32_t threads)
      : axes_(taps),
        channels_(target.shape[1]),
        count_(target.shape[0] * taps[0].targets * taps[1].targets),
        tasks_(
            std::min({count_, divide_up(target.count(), grain), tasks_for_each_thread * threads})) {
    const AxisTaps& width = taps[2];
    if (const auto& all = width.phases[0].taps;
        width.phases[0].spacing == 1 && all.back().shift - all.front().shift + 1 == width.size) {
      // The data gradient meets the taps in reverse.
      const int64_t first = all.front().index;
      shape_ = {width.size,
                width.phases[0].step,
                all.front().shift,
                width.sources,
                width.targets,
                channels_,
                first * filter_stride(),
                first == 0 ? filter_stride() : -filter_stride()};
      row_kernel_ = row_kernel_for(shape_);
    }
    for (const Phase& phase : width.phases) {
      std::vector<int64_t> before{-1};
      for (int64_t i = 0; i < phase.count; ++i) {
        Segment segment{phase.first + i * phase.spacing, 0};
        std::vector<int64_t> inside;
        for (const auto& [index, shift] : phase.taps) {
          if (width.holds(i * phase.step + shift)) {
            segment.taps.push_back({index, i * phase.step + shift});
            inside.push_back(index);
          }
        }
        if (inside != before) {
          segments_.push_back(segment);
          before = inside;
        }
        ++segments_.back().pixels;
      }
    }
  }

  [[nodiscard]] int64_t tasks() const { return tasks_; }
  [[nodiscard]] int64_t channels() const { return channels_; }
  [[nodiscard]] int64_t taps() const { return axes_[0].size * axes_[1].size * axes_[2].size; }
  [[nodiscard]] int64_t filter_stride() const { return round_up(channels_, line_floats); }
  [[nodiscard]] int64_t filter_floats() const { return taps() * filter_stride(); }
  [[nodiscard]] int64_t row_floats() const { return axes_[2].targets * channels_; }

  // `whole` has the target's first row, and no lines.
  void convolve(int64_t task, const float* source, const DepthwiseRow& whole) const {
    const auto finish = [&](int64_t offset) {
      whole.activation.apply_rest(whole.target + offset, row_floats());
    };
    if (row_kernel_ == nullptr) {
      const auto on_run = [&](const PixelRun& pixels, int64_t offset) {
        convolve_channels(pixels, whole.filters, whole.bias, whole.activation,
                          whole.target + offset);
      };
      walk(task, source, whole.target, on_run, finish);
      return;
    }
    std::vector<PixelRun::Tap> lines;
    lines.reserve(axes_[0].size * axes_[1].size);
    for (int64_t row = task * count_ / tasks_; row < (task + 1) * count_ / tasks_; ++row) {
      find_lines(row, source, lines);
      DepthwiseRow one = whole;
      one.lines = lines;
      one.target += row * row_floats();
      one.source_ahead =
          lines.empty() ? source : lines.back().source + axes_[2].sources * channels_;
      row_kernel_(shape_, one);
      finish(row * row_floats());
    }
  }

  // Calls on_run(run, offset) for each run of a task's rows, and on_row(offset) after each row.
  template <class OnRun, class OnRow>
  void walk(int64_t task, const float* source, const float* target, const OnRun& on_run,
            const OnRow& on_row) const {
    const Phase& across = axes_[2].phases[0];
    std::vector<PixelRun::Tap> lines;
    std::vector<PixelRun::Tap> taps;
    for (int64_t row = task * count_ / tasks_; row < (task + 1) * count_ / tasks_; ++row) {
      find_lines(row, source, lines);
      RowAhead source_ahead = after(lines, source);
      RowAhead target_ahead{target + (row + 1) * row_floats(),
                            target + std::min(row + 2, count_) * row_floats()};
      for (const Segment& segment : segments_) {
        taps.clear();
        for (const PixelRun::Tap& line : lines) {
          for (const auto& [index, column] : segment.taps) {
            taps.push_back(
                {line.source + column * channels_, line.filter + index * filter_stride()});
          }
        }
        on_run(PixelRun{taps, segment.pixels, channels_, across.step * channels_,
                        across.spacing * channels_, &source_ahead, &target_ahead},
               row * row_floats() + segment.first * channels_);
      }
      on_row(row * row_floats());
    }
  }

 private:
  struct Segment {
    int64_t first;
    int64_t pixels;
    std::vector<Phase::Tap> taps;  // whose shifts are the columns that the first pixel reads
  };

  // The rows of the source that come after the last of these lines, as far as one step goes.
  [[nodiscard]] RowAhead after(const std::vector<PixelRun::Tap>& lines, const float* source) const {
    if (lines.empty()) {
      return {};
    }
    const auto& [depth, height, width] = axes_;
    const int64_t floats = width.sources * channels_;
    const int64_t rows = count_ / (depth.targets * height.targets) * depth.sources * height.sources;
    const int64_t step = height.phases[0].step;
    const int64_t first = lines.back().source - source + floats;
    return {source + first, source + std::min(first + step * floats, rows * floats),
            divide_up(step * width.sources, width.targets)};
  }

  // The rows of the source that a row reads, each with its first tap.
  void find_lines(int64_t row, const float* source, std::vector<PixelRun::Tap>& lines) const {
    const auto& [depth, height, width] = axes_;
    const int64_t top = row % height.targets;
    const int64_t front = row / height.targets % depth.targets;
    const int64_t sample = row / height.targets / depth.targets;
    const Phase& deep = depth.phases[front % depth.phases[0].spacing];
    const Phase& down = height.phases[top % height.phases[0].spacing];
    lines.clear();
    for (const Phase::Tap& plane_tap : deep.taps) {
      const int64_t plane = front / deep.spacing * deep.step + plane_tap.shift;
      for (const Phase::Tap& row_tap : down.taps) {
        const int64_t line = top / down.spacing * down.step + row_tap.shift;
        if (depth.holds(plane) && height.holds(line)) {
          const int64_t index = (sample * depth.sources + plane) * height.sources + line;
          lines.push_back(
              {source + index * width.sources * channels_,
               (plane_tap.index * height.size + row_tap.index) * width.size * filter_stride()});
        }
      }
    }
  }

  Taps axes_;
  int64_t channels_;
  int64_t count_;
  int64_t tasks_;
  std::vector<Segment> segments_;
  RowShape shape_{};
  RowKernel row_kernel_ = nullptr;
};

std::string name_of_depthwise() {
  return "depthwise, " + vector_target();
}

Kernel convolution(const Rows& rows, const Tensor& source, const Tensor& w, const Tensor& bias,
                   engine::Activation activation, const Tensor& target) {
  const Strides stored{1, rows.taps()};
  const Strides packed{rows.filter_stride(), 1};
  const auto filters = [constant = w.constant](const Frame& frame) {
    return static_cast<float*>(constant ? frame.cache : frame.workspace());
  };
  const auto pack = [=](const Frame& frame) {
    copy_floats(frame.at<float>(w), stored, filters(frame), packed, rows.taps(), rows.channels());
  };
  Kernel kernel{name_of_depthwise() + engine::suffix_of(activation)};
  kernel.run = [=](const Frame& frame) {
    if (!w.constant) {
      pack(frame);
    }
    const DepthwiseRow whole{.filters = filters(frame),
                             .bias = frame.at<float>(bias),
                             .activation = SplitActivation(activation),
                             .target = frame.at<float>(target)};
    pb::parallel_for(frame.context, rows.tasks(), [&](int64_t task, int32_t /*thread*/) {
      rows.convolve(task, frame.at<float>(source), whole);
    });
  };
  (w.constant ? kernel.cache_bytes : kernel.workspace_bytes) = bytes_of(rows.filter_floats());
  if (w.constant) {
    kernel.refresh = pack;
    kernel.cached = w;
    kernel.restore = [=](const Frame& frame) {
      copy_floats(filters(frame), packed, frame.at<float>(w), stored, rows.taps(), rows.channels());
    };
  }
  return kernel;
}

}  // namespace

Kernel depthwise(const engine::ConvForward& op, int32_t threads) {
  return convolution({forward_taps(op.window, op.x.shape, op.y.shape), op.y, threads}, op.x, op.w,
                     op.bias, op.activation, op.y);
}

Kernel depthwise(const engine::ConvBackwardData& op, int32_t threads) {
  return convolution({backward_taps(op.window, op.dx.shape, op.dy.shape), op.dx, threads}, op.dy,
                     op.w, {}, {}, op.dx);
}

// Each task has sums of its own, which are added in a fixed order.
Kernel depthwise(const engine::ConvBackwardWeights& op, int32_t threads) {
  const Rows rows(forward_taps(op.window, op.x.shape, op.dy.shape), op.dy, threads);
  const int64_t floats = rows.filter_floats();
  const auto run = [=](const Frame& frame) {
    auto* total = frame.workspace<float>();
    const float* dy = frame.at<float>(op.dy);
    pb::parallel_for(frame.context, rows.tasks(), [&](int64_t task, int32_t /*thread*/) {
      float* sums = total + task * floats;
      std::fill_n(sums, floats, 0.0F);
      rows.walk(
          task, frame.at<float>(op.x), dy,
          [&](const PixelRun& pixels, int64_t offset) {
            correlate_channels(pixels, dy + offset, sums);
          },
          [](int64_t /*offset*/) {});
    });
    for (int64_t task = 1; task < rows.tasks(); ++task) {
      apply({engine::Function::add}, {total, total + task * floats}, total, floats);
    }
    copy_floats(total, {1, rows.filter_stride()}, frame.at<float>(op.dw), {rows.taps(), 1},
                rows.channels(), rows.taps());
  };
  return {name_of_depthwise(), run, bytes_of(rows.tasks() * floats)};
}

}  // namespace cpu

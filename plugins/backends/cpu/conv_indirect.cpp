// The forward convolution for weights that do not change, in channels-last order. Windows are read
// in place through a table of addresses, so there are no patches to gather.
//
// Filters are packed once, as [group][panel of outputs][tap][input][output within the panel]. A
// task passes a block of pixels over a block of filters, and both fit the second-level cache. A
// panel that is too deep for that is taken in several passes. Tasks go through the filters for one
// block of pixels, and each prefetches the next one's, since at a small batch they come from
// memory.
#include "plugins/backends/cpu/block_copy.hpp"
#include "plugins/backends/cpu/conv_direct.hpp"
#include "plugins/backends/cpu/simd/indirect.hpp"
#include "plugins/backends/cpu/window_table.hpp"

namespace cpu {
namespace {

class IndirectConvolution {
 public:
  IndirectConvolution(const engine::ConvForward& op, int32_t threads)
      : op_(op),
        table_(op.window, op.x.shape, op.y.shape),
        groups_(op.window.groups),
        outputs_(op.w.shape[0] / groups_),
        depth_(table_.runs() * table_.run_floats()),
        pixels_(op.y.count() / op.y.shape[1]),
        lanes_(vector_floats()),
        panels_(divide_up(outputs_, tile_floats())),
        panel_(round_up(divide_up(outputs_, panels_), lanes_)),
        group_floats_(round_up(outputs_, lanes_) * depth_) {
    cut_filters(second_level_floats() / 8);
    cut_pixels(second_level_floats() / 3, threads);
  }

  [[nodiscard]] int64_t filter_floats() const { return groups_ * group_floats_; }
  // Of one thread.
  [[nodiscard]] uint64_t scratch_bytes() const {
    const int64_t spare = table_.copies() ? table_stride * table_.run_floats() : 0;
    return engine::aligned(most_runs_ * (table_stride * sizeof(float*) + bytes_of(spare)));
  }

  // From the weights to the cache, or back.
  void copy_filters(const Frame& frame, bool packs) const {
    pb::parallel_for(frame.context, groups_ * panels_, [&](int64_t task, int32_t /*thread*/) {
      const int64_t group = task / panels_;
      const int64_t first = task % panels_ * panel_;
      const int64_t columns = std::min(panel_, outputs_ - first);
      float* const weights = frame.at<float>(op_.w) + (group * outputs_ + first) * depth_;
      float* const panel =
          static_cast<float*>(frame.cache) + group * group_floats_ + first * depth_;
      const int64_t width = round_up(columns, lanes_);
      // A stretch of the depth at a time, which stays in cache while it is transposed.
      in_parts(depth_, widest_panel, [&](int64_t at, int64_t count) {
        if (packs) {
          copy_floats(weights + at, {1, depth_}, panel + at * width, {width, 1}, count, columns);
        } else {
          copy_floats(panel + at * width, {width, 1}, weights + at, {1, depth_}, count, columns);
        }
      });
    });
  }

  void run(const Frame& frame) const {
    const int64_t count = std::ssize(blocks_);
    pb::parallel_for(frame.context, pixel_blocks_ * count, [&](int64_t task, int32_t thread) {
      const int64_t first = task / count * pixels_ / pixel_blocks_;
      const int64_t end = (task / count + 1) * pixels_ / pixel_blocks_;
      const FilterBlock& block = blocks_[task % count];
      for (const Pass& pass : passes_) {
        run_pass(frame, first, end - first, block, pass,
                 frame.workspace<const float*>(thread * scratch_bytes()));
      }
    });
  }

 private:
  // One table serves so many pixels.
  static constexpr int64_t strip_pixels = 16 * tile_rows;
  static constexpr int64_t table_stride = strip_pixels + pixels_ahead;

  // Some panels of one group, or all those of several.
  struct FilterBlock {
    int64_t first_group;
    int64_t groups;
    int64_t first_column;
    int64_t columns;
  };
  // A part of the depth: whole runs, or some floats of one.
  struct Pass {
    int64_t first_run;
    int64_t runs;
    int64_t first;
    int64_t count;
  };

  // Calls body(first, count) for the fewest nearly equal parts that are no longer than `most`.
  template <class Body>
  static void in_parts(int64_t length, int64_t most, const Body& body) {
    const int64_t parts = divide_up(length, std::max<int64_t>(most, 1));
    for (int64_t i = 0; i < parts; ++i) {
      body(i * length / parts, (i + 1) * length / parts - i * length / parts);
    }
  }

  void cut_filters(int64_t block_floats) {
    const int64_t run = table_.run_floats();
    const int64_t deepest = block_floats / panel_;
    in_parts(table_.runs(), deepest / run, [&](int64_t first_run, int64_t runs) {
      most_runs_ = std::max(most_runs_, runs);
      in_parts(
          divide_up(run, line_floats), divide_up(deepest, line_floats),
          [&](int64_t line, int64_t lines) {
            const int64_t first = line * line_floats;
            passes_.push_back({first_run, runs, first, std::min(lines * line_floats, run - first)});
          });
    });
    in_parts(groups_, block_floats / group_floats_, [&](int64_t group, int64_t groups) {
      in_parts(panels_, groups > 1 ? panels_ : deepest / depth_, [&](int64_t first, int64_t count) {
        blocks_.push_back(
            {group, groups, first * panel_, std::min(count * panel_, outputs_ - first * panel_)});
      });
    });
  }

  // Each block of pixels reads all filters, so blocks are as large as the cache and an even load
  // allow. Filters that stay in cache cost nothing to read again.
  void cut_pixels(int64_t block_floats, int32_t threads) {
    const int64_t pixel_floats = divide_up(op_.x.count(), pixels_);
    const int64_t read_floats = std::min(pixel_floats, depth_ * groups_);
    const auto count = std::ssize(blocks_);
    const bool stay = count * std::ssize(passes_) == 1;
    // With this many pixels a block outlasts the fetching of its filters.
    constexpr int64_t enough = 2 * strip_pixels;
    const int64_t most = stay ? strip_pixels : std::max(block_floats / read_floats, enough);
    // Reading a block of filters, in the time of so many pixels.
    const int64_t overhead = stay ? 1 : tile_rows;
    // Where the filters are not much larger than the tensors, each thread keeps to its own pixels,
    // as it does in the layers before and after, and few lines pass between the cores.
    const int64_t unit =
        filter_floats() * threads <= 8 * (op_.x.count() + op_.y.count()) ? threads : 1;
    const int64_t least = std::min(round_up(divide_up(pixels_, most), unit), pixels_);
    int64_t best = INT64_MAX;
    for (int64_t blocks = least; blocks <= std::min(pixels_, least + 2 * int64_t{threads});
         blocks += unit) {
      const int64_t time =
          divide_up(blocks * count, threads) * (divide_up(pixels_, blocks) + overhead);
      if (time < best) {
        best = time;
        pixel_blocks_ = blocks;
      }
    }
  }

  [[nodiscard]] int64_t offset_of(const FilterBlock& block, const Pass& pass) const {
    const int64_t width = std::min(panel_, round_up(block.columns, lanes_));
    return block.first_group * group_floats_ + block.first_column * depth_ +
           (pass.first_run * table_.run_floats() + pass.first) * width;
  }

  // The next pass's filters follow this one's in memory, and are about as many.
  [[nodiscard]] FiltersAhead after(const float* filters, int64_t pixels, const FilterBlock& block,
                                   const Pass& pass) const {
    const int64_t floats = block.groups * round_up(block.columns, lanes_) * pass.runs * pass.count;
    const int64_t next = (offset_of(block, pass) + floats) % filter_floats();
    // An eighth more, for the runs of padding that are skipped.
    const int64_t bytes = static_cast<int64_t>(bytes_of(lanes_ * steps_in_round)) * 9 / 8;
    const int64_t pace = std::min(divide_up(bytes, divide_up(pixels, tile_rows)),
                                  static_cast<int64_t>(bytes_of(line_floats)));
    return {reinterpret_cast<const char*>(filters + next), floats == filter_floats() ? 0 : pace};
  }

  void run_pass(const Frame& frame, int64_t first_pixel, int64_t pixels, const FilterBlock& block,
                const Pass& pass, const float** table) const {
    const auto* filters = static_cast<const float*>(frame.cache);
    const bool is_first = &pass == &passes_.front();
    const int64_t channels = groups_ * outputs_;
    const float* addend = frame.at<float>(is_first ? op_.addend : op_.y);
    const float* bias = is_first ? frame.at<float>(op_.bias) : nullptr;
    FiltersAhead ahead = after(filters, pixels, block, pass);
    Windows windows{.runs = pass.runs,
                    .table = table,
                    .table_stride = table_stride,
                    .padding = table_.zeros(),
                    .count = pass.count,
                    .panel = panel_,
                    .panel_stride = panel_ * depth_,
                    .columns = block.columns,
                    .result_stride = channels,
                    .activation = &pass == &passes_.back() ? SplitActivation(op_.activation)
                                                           : SplitActivation()};
    in_parts(pixels, strip_pixels, [&](int64_t skipped, int64_t count) {
      const int64_t pixel = first_pixel + skipped;
      const int64_t known = std::min(count + pixels_ahead, pixels_ - pixel);
      table_.fill(frame.at<float>(op_.x), {pixel, known, pass.first_run, pass.runs}, table,
                  table_stride, reinterpret_cast<float*>(table + most_runs_ * table_stride));
      for (int64_t run = 0; run < pass.runs; ++run) {
        std::fill_n(table + run * table_stride + known, count + pixels_ahead - known,
                    table_.zeros());
      }
      windows.pixels = count;
      const int64_t first_column = block.first_group * outputs_ + block.first_column;
      for (int64_t i = 0; i < block.groups; ++i) {
        const int64_t column = first_column + i * outputs_;
        windows.first = (block.first_group + i) * table_.run_floats() + pass.first;
        windows.filters = filters + offset_of(block, pass) + i * group_floats_;
        windows.result = frame.at<float>(op_.y) + pixel * channels + column;
        windows.addend = addend != nullptr ? addend + pixel * channels + column : nullptr;
        windows.bias = bias != nullptr ? bias + column : nullptr;
        convolve_windows(windows, ahead);
      }
      float* const result = frame.at<float>(op_.y) + pixel * channels + first_column;
      const int64_t columns = block.groups * block.columns;
      const int64_t at_once = columns == channels ? count : 1;
      for (int64_t i = 0; windows.activation.rest && i < count; i += at_once) {
        windows.activation.apply_rest(result + i * channels, at_once * columns);
      }
    });
  }

  engine::ConvForward op_;
  WindowTable table_;
  int64_t groups_;
  int64_t outputs_;  // of one group
  int64_t depth_;
  int64_t pixels_;
  int64_t lanes_;
  int64_t panels_;
  int64_t panel_;
  int64_t group_floats_;
  std::vector<Pass> passes_;
  std::vector<FilterBlock> blocks_;
  int64_t most_runs_ = 0;
  int64_t pixel_blocks_ = 1;
};

}  // namespace

Kernel indirect(const engine::ConvForward& op, int32_t threads) {
  const auto convolution = std::make_shared<const IndirectConvolution>(op, threads);
  Kernel kernel{"indirect convolution, " + vector_target() + (op.addend ? " + add" : "") +
                engine::suffix_of(op.activation)};
  kernel.run = [=](const Frame& frame) { convolution->run(frame); };
  kernel.workspace_bytes = threads * convolution->scratch_bytes();
  kernel.cache_bytes = bytes_of(convolution->filter_floats());
  kernel.refresh = [=](const Frame& frame) { convolution->copy_filters(frame, true); };
  kernel.cached = op.w;
  kernel.restore = [=](const Frame& frame) { convolution->copy_filters(frame, false); };
  return kernel;
}

}  // namespace cpu

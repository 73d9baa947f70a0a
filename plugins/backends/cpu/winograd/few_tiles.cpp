// The forward pass of a picture with few tiles. Transformed filters are four times the size of the
// weights, and reading them from memory would take longer than the products. So the weights are
// only packed, as [vector of outputs][input][3][3][output], and are transformed as they are used.
//
// A task transforms a block's inputs, and takes some of the outputs, a line at a time, through
// every position and back. Tasks that share a block each transform it, which is quicker than to
// pass it from one core's cache to another's.
#include <numeric>

#include "plugins/backends/cpu/block_copy.hpp"
#include "plugins/backends/cpu/winograd/filter_products.hpp"
#include "plugins/backends/cpu/winograd/operands.hpp"
#include "plugins/backends/cpu/winograd/winograd.hpp"

namespace cpu::winograd {
namespace {

class FewTiles {
 public:
  FewTiles(const Problem& problem, int32_t threads)
      : problem_(problem),
        inputs_(problem.input.channels),
        lanes_(vector_floats()),
        lines_(divide_up(problem.output.channels, line_floats)),
        rows_(std::min(2 * row_unit, round_up(problem.tiles(), row_unit))),
        blocks_(divide_up(problem.tiles(), rows_)),
        shares_(std::min(lines_, threads / std::gcd(blocks_, int64_t{threads}))) {}

  [[nodiscard]] int64_t filter_floats() const {
    return round_up(problem_.output.channels, lanes_) * inputs_ * places;
  }
  // Of one thread.
  [[nodiscard]] int64_t scratch_floats() const {
    return groups() * slab_floats(group) + slab_floats(line_floats);
  }

  // From the weights to the filters, or back.
  void copy(const pb::Context& context, float* weights, float* filters, bool packs) const {
    const int64_t outputs = problem_.output.channels;
    pb::parallel_ranges(context, outputs, lanes_, [&](int64_t first, int64_t end) {
      const Strides stored{1, places * inputs_};
      const Strides packed{places * lanes_, 1};
      for (int64_t place = 0; place < places; ++place) {
        float* const weight = weights + (first * places + place) * inputs_;
        float* const filter = filters + first * places * inputs_ + place * lanes_;
        if (packs) {
          copy_floats(weight, stored, filter, packed, inputs_, end - first);
        } else {
          copy_floats(filter, packed, weight, stored, inputs_, end - first);
        }
      }
    });
  }

  void run(const pb::Context& context, const Source& source, const float* filters, const Sink& sink,
           float* scratch) const {
    pb::parallel_for(context, blocks_ * shares_, [&](int64_t task, int32_t thread) {
      const int64_t first = task / shares_ * rows_;
      const int64_t share = task % shares_;
      run_block({first, std::min(rows_, problem_.tiles() - first), 0, 1},
                {share * lines_ / shares_, (share + 1) * lines_ / shares_}, source, filters, sink,
                scratch + thread * scratch_floats());
    });
  }

 private:
  static constexpr int64_t places = int64_t{filter_side} * filter_side;

  void run_block(const Block& block, Range lines, const Source& source, const float* filters,
                 const Sink& sink, float* scratch) const {
    const auto inputs = [&](int64_t index) {
      return slab_at(scratch + index * slab_floats(group), group);
    };
    const auto part = [](int64_t index, int64_t unit, int64_t count) {
      return Range{index * unit, std::min((index + 1) * unit, count)};
    };
    for (int64_t index = 0; index < groups(); ++index) {
      transform_inputs(problem_, source, block, {0, block.tiles}, part(index, group, inputs_),
                       inputs(index));
    }
    float* const products = inputs(groups()).values;
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const Range outputs = part(line, line_floats, problem_.output.channels);
      for (int64_t output = outputs.begin; output < outputs.end; output += lanes_) {
        for (int64_t index = 0; index < groups(); ++index) {
          const auto [begin, end] = part(index, group, inputs_);
          multiply_by_filters({filters + (output * inputs_ + begin * lanes_) * places, end - begin,
                               block.tiles, inputs(index),
                               slab_at(products + output - outputs.begin, line_floats), index > 0});
        }
      }
      transform_products(problem_, slab_at(products, line_floats), block, {0, block.tiles}, outputs,
                         sink);
    }
  }

  [[nodiscard]] int64_t groups() const { return divide_up(inputs_, group); }
  [[nodiscard]] Slab slab_at(float* values, int64_t columns) const {
    return {values, columns, odd_lines(rows_ * columns)};
  }
  [[nodiscard]] int64_t slab_floats(int64_t columns) const {
    return problem_.positions() * slab_at(nullptr, columns).position_stride;
  }

  Problem problem_;
  int64_t inputs_;
  int64_t lanes_;
  int64_t lines_;
  int64_t rows_;  // of a block
  int64_t blocks_;
  int64_t shares_;  // of the lines
};

}  // namespace

Candidate with_few_tiles(const engine::ConvForward& op, const Problem& problem, int32_t threads) {
  const std::string name = "Winograd F(4x4,3x3), filters transformed in registers";
  return {name, [=] {
            const FewTiles convolution(problem, threads);
            const auto copy = [=](bool packs) {
              return [=](const Frame& frame) {
                convolution.copy(frame.context, frame.at<float>(op.w),
                                 static_cast<float*>(frame.cache), packs);
              };
            };
            Kernel kernel{name + ", " + vector_target() + suffix_of(op)};
            kernel.run = [=](const Frame& frame) {
              convolution.run(frame.context, source_of(frame, op.x),
                              static_cast<const float*>(frame.cache), sink_of(frame, op),
                              frame.workspace<float>());
            };
            kernel.workspace_bytes = bytes_of(threads * convolution.scratch_floats());
            kernel.cache_bytes = bytes_of(convolution.filter_floats());
            kernel.refresh = copy(true);
            kernel.cached = op.w;
            kernel.restore = copy(false);
            kernel.executed_flops = problem.flops();
            return kernel;
          }};
}

}  // namespace cpu::winograd

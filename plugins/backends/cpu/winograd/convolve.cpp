// The forward pass and the data gradient: each block's inputs are transformed, multiplied by the
// filters at each position, and transformed back.
#include <array>

#include "plugins/backends/cpu/winograd/depth.hpp"
#include "plugins/backends/cpu/winograd/operands.hpp"
#include "plugins/backends/cpu/winograd/schedule.hpp"
#include "plugins/backends/cpu/winograd/winograd.hpp"

namespace cpu::winograd {
namespace {

class Convolution {
 public:
  Convolution(const Problem& problem, Variant variant, int32_t threads)
      : problem_(problem),
        schedule_(problem, variant, threads),
        layout_(filter_layout_of(problem)),
        inputs_{nullptr, row_stride_for(problem.input.channels)},
        products_{nullptr, row_stride_for(problem.output.channels)},
        point_inputs_(schedule_.point_slab(problem.input.channels)),
        point_products_(schedule_.point_slab(layout_.panel)),
        threads_(threads) {
    inputs_.position_stride = odd_lines(schedule_.input_rows() * inputs_.row_stride);
    products_.position_stride = odd_lines(schedule_.output_rows() * products_.row_stride);
    inputs_offset_ = problem.positions() * products_.position_stride;
    // One thread takes the positions in order, so each one's products can replace the inputs of the
    // one before. That halves what the cache must hold.
    if (!variant.together) {
      inputs_offset_ = std::max(inputs_.position_stride, products_.position_stride);
      inputs_.position_stride = products_.position_stride = inputs_offset_;
    }
  }

  [[nodiscard]] int64_t filter_floats() const { return layout_.floats(); }
  [[nodiscard]] int64_t scratch_floats() const {
    const int64_t slabs = schedule_.together() ? 1 : threads_;
    const int64_t weights_at_points = problem_.along_depth ? depth_points * tap_floats() : 0;
    return std::max(slabs * slab_floats() + threads_ * point_floats(),
                    round_up(weights_at_points, line_floats));
  }

  void prepare(const pb::Context& context, const float* weights, bool flipped, float* filters,
               float* scratch) const {
    if (problem_.along_depth) {
      const int64_t outputs = flipped ? layout_.inputs : layout_.outputs;
      const int64_t count = tap_floats() / outputs;
      pb::parallel_for(context, outputs, [&](int64_t i, int32_t /*thread*/) {
        taps_to_points(count, flipped, weights + i * filter_side * count,
                       scratch + i * depth_points * count);
      });
      weights = scratch;
    }
    pb::parallel_for(context, layout_.pieces(), [&](int64_t piece, int32_t /*thread*/) {
      transform_filters(layout_, piece, weights, flipped, filters);
    });
  }

  void run(const pb::Context& context, const Source& source, const float* filters, const Sink& sink,
           float* scratch) const {
    if (schedule_.together()) {
      for (int64_t i = 0; i < schedule_.blocks(); ++i) {
        run_block(context, schedule_.block(i), source, filters, sink, scratch);
      }
      return;
    }
    pb::parallel_for(context, schedule_.blocks(), [&](int64_t i, int32_t thread) {
      run_block(pb::serial_context(), schedule_.block(i), source, filters, sink,
                scratch + thread * (slab_floats() + point_floats()));
    });
  }

 private:
  [[nodiscard]] int64_t slab_floats() const {
    return inputs_offset_ + problem_.positions() * inputs_.position_stride;
  }
  // Each thread has these, after its slab.
  [[nodiscard]] int64_t point_floats() const {
    return depth_points * (point_inputs_.position_stride + point_products_.position_stride);
  }
  [[nodiscard]] int64_t tap_floats() const {
    return layout_.inputs * layout_.outputs * filter_side * filter_side;
  }

  void run_block(const pb::Context& context, const Block& block, const Source& source,
                 const float* filters, const Sink& sink, float* slab) const {
    const Slab inputs = inputs_.starting_at(slab + inputs_offset_);
    const Slab products = products_.starting_at(slab);
    const Block read = problem_.inputs_of(block);
    pb::parallel_for(context, schedule_.row_tasks(), [&](int64_t task, int32_t /*thread*/) {
      transform_inputs(problem_, source, read, schedule_.rows(task, read.rows()),
                       {0, problem_.input.channels}, inputs);
    });
    pb::parallel_for(context, schedule_.product_tasks(), [&](int64_t task, int32_t thread) {
      if (problem_.along_depth) {
        multiply_points(schedule_.share(task), block, inputs, filters, products,
                        slab + slab_floats() + thread * point_floats());
      } else {
        multiply_share(schedule_.share(task), block, inputs, filters, products);
      }
    });
    const int64_t rows = block.tiles * divide_up(block.planes, sink.planes_at_once());
    pb::parallel_for(context, schedule_.row_tasks(), [&](int64_t task, int32_t /*thread*/) {
      transform_products(problem_, products, block, schedule_.rows(task, rows),
                         {0, problem_.output.channels}, sink);
    });
  }

  [[nodiscard]] Upcoming inputs_after(int64_t position, const Block& block,
                                      const Slab& inputs) const {
    return {inputs.at((position + 1) % problem_.positions()),
            problem_.inputs_of(block).rows() * inputs.row_stride};
  }

  void multiply_points(const Share& share, const Block& block, const Slab& inputs,
                       const float* filters, const Slab& products, float* own) const {
    const auto [position, panels] = share;
    const Slab left = point_inputs_.starting_at(own);
    const Slab sums = point_products_.starting_at(left.at(depth_points));
    const Upcoming next_inputs = inputs_after(position, block, inputs);
    inputs_to_points(problem_, block, layout_.inputs, inputs.starting_at(inputs.at(position)),
                     left);
    const int64_t calls = (panels.end - panels.begin) * depth_points;
    for (int64_t panel = panels.begin, call = 0; panel < panels.end; ++panel) {
      const int64_t width = layout_.width(panel);
      const int64_t count = layout_.inputs * width;
      for (int64_t point = 0; point < depth_points; ++point, ++call) {
        const float* right = filters + layout_.offset(position, panel, point);
        const std::array upcoming{Upcoming{right + count, count}, next_inputs.part(call, calls)};
        multiply(point_rows(block), width, layout_.inputs, {left.at(point), left.row_stride, 1},
                 {right, width}, {sums.at(point), sums.row_stride}, upcoming);
      }
      points_to_results(block, width, sums,
                        products.starting_at(products.at(position) + panel * layout_.panel));
    }
  }

  void multiply_share(const Share& share, const Block& block, const Slab& inputs,
                      const float* filters, const Slab& products) const {
    const auto [position, panels] = share;
    const Upcoming next_inputs = inputs_after(position, block, inputs);
    const int64_t calls = (panels.end - panels.begin) * problem_.taps;
    for (int64_t call = 0; call < calls; ++call) {
      const int64_t panel = panels.begin + call / problem_.taps;
      const int64_t tap = call % problem_.taps;
      const int64_t width = layout_.width(panel);
      const Overlap overlap = problem_.overlap(block, tap);
      const auto result = [&](int64_t row) {
        return products.at(position, row) + panel * layout_.panel;
      };
      for (int64_t row = 0; tap == 0 && overlap.rows < block.rows() && row < block.rows(); ++row) {
        if (row < overlap.output_row || row >= overlap.output_row + overlap.rows) {
          std::fill_n(result(row), width, 0.0F);
        }
      }
      const float* right = filters + layout_.offset(position, panel, tap);
      const int64_t count = layout_.inputs * width;
      const std::array upcoming{Upcoming{right + count, count}, next_inputs.part(call, calls)};
      multiply(overlap.rows, width, layout_.inputs,
               {inputs.at(position, overlap.input_row), inputs.row_stride, 1}, {right, width},
               {result(overlap.output_row), products.row_stride, tap > 0}, upcoming);
    }
  }

  Problem problem_;
  Schedule schedule_;
  FilterLayout layout_;
  Slab inputs_;
  Slab products_;
  Slab point_inputs_;
  Slab point_products_;
  int64_t threads_;
  int64_t inputs_offset_;
};

struct Operands {
  Tensor weights;
  bool flipped;
  std::function<Source(const Frame&)> source;
  std::function<Sink(const Frame&)> sink;
  std::string epilogue;  // for the name
};

Kernel kernel_of(const Problem& problem, Variant variant, const Operands& operands,
                 const Target& target) {
  const Convolution convolution(problem, variant, target.threads);
  Kernel kernel{variant.name() + ", " + vector_target() + operands.epilogue};
  kernel.workspace_bytes = bytes_of(convolution.scratch_floats());
  kernel.executed_flops = problem.flops();
  const auto prepare = [=](const Frame& frame, float* filters) {
    convolution.prepare(frame.context, frame.at<float>(operands.weights), operands.flipped, filters,
                        frame.workspace<float>());
  };
  if (!operands.weights.constant) {
    kernel.workspace_bytes += bytes_of(convolution.filter_floats());
  } else {
    kernel.cache_bytes = bytes_of(convolution.filter_floats());
    kernel.refresh = [=](const Frame& frame) { prepare(frame, static_cast<float*>(frame.cache)); };
  }
  kernel.run = [=](const Frame& frame) {
    auto* scratch = frame.workspace<float>();
    auto* filters = static_cast<float*>(frame.cache);
    if (!operands.weights.constant) {
      filters = scratch + convolution.scratch_floats();
      prepare(frame, filters);
    }
    convolution.run(frame.context, operands.source(frame), filters, operands.sink(frame), scratch);
  };
  return kernel;
}

Candidates candidates_for(const Problem& problem, const Operands& operands, const Target& target) {
  Candidates found;
  const Purpose purpose = operands.weights.constant ? Purpose::inference : Purpose::training;
  for (const Variant variant : variants_for(problem, target.threads, purpose)) {
    found.push_back({variant.name(), [=] {
                       return kernel_of(variant.applied_to(problem), variant, operands, target);
                     }});
  }
  return found;
}

}  // namespace

bool applies(const engine::Window& window) {
  const size_t rank = window.size.size();
  return window.is_plain() && rank >= 2 && window.size[rank - 2] == filter_side &&
         window.size[rank - 1] == filter_side && window.stride == pb::Shape(rank, 1);
}

Candidates candidates(const engine::ConvForward& op, const Target& target) {
  const Problem problem = problem_of(op.window, op.x.shape, unpooled(op.pool, op.y));
  const auto source = [op](const Frame& frame) { return source_of(frame, op.x); };
  const auto sink = [op](const Frame& frame) { return sink_of(frame, op); };
  Candidates found = candidates_for(problem, {op.w, false, source, sink, suffix_of(op)}, target);
  // With so few tiles, stored filters take longer to come from memory than to multiply, and would
  // add four times the weights to the model's memory.
  const int64_t few_tiles = 2 * vector_floats();
  if (op.w.constant && op.window.size.size() == 2 && problem.tiles() <= 2 * few_tiles) {
    if (problem.tiles() < few_tiles) {
      found.clear();
    }
    found.push_back(with_few_tiles(op, problem, target.threads));
  }
  return found;
}

Candidates candidates(const engine::ConvBackwardData& op, const Target& target) {
  return candidates_for(
      backwards(problem_of(op.window, op.dx.shape, unpooled(op.epilogue.pool, op.dy))),
      {op.w, true, [op](const Frame& frame) { return source_of(frame, op.dy, op.epilogue); },
       [op](const Frame& frame) {
         return Sink{frame.at<std::byte>(op.dx), op.dx.type == pb::bfloat16};
       },
       suffix_of(op.epilogue.activation, op.epilogue.pool)},
      target);
}

}  // namespace cpu::winograd

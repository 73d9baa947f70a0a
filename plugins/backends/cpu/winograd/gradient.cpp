// The weight gradient. At each position, the transformed filters' gradient sums inputs times
// gradients over all tiles; it is transformed back once, at the end. Threads that work apart each
// have a sum and a fixed run of blocks, so a thread count always gives the same bits.
#include <array>

#include "plugins/backends/cpu/winograd/depth.hpp"
#include "plugins/backends/cpu/winograd/operands.hpp"
#include "plugins/backends/cpu/winograd/schedule.hpp"
#include "plugins/backends/cpu/winograd/winograd.hpp"

namespace cpu::winograd {
namespace {

Slab slab_for(int64_t rows, int64_t channels) {
  return {nullptr, row_stride_for(channels), odd_lines(rows * row_stride_for(channels))};
}

class WeightGradient {
 public:
  WeightGradient(const Problem& problem, Variant variant, int32_t threads)
      : problem_(problem),
        schedule_(problem, variant, threads),
        layout_(filter_layout_of(problem)),
        inputs_(slab_for(schedule_.input_rows(), problem.input.channels)),
        gradients_(slab_for(schedule_.output_rows(), problem.output.channels)),
        point_inputs_(schedule_.point_slab(problem.input.channels)),
        point_gradients_(schedule_.point_slab(layout_.panel)),
        runs_(variant.together ? 1 : std::min<int64_t>(threads, schedule_.blocks())),
        run_threads_(variant.together ? threads : 1) {}

  // Every run's sum, and then every run's own memory, or at the end the gradient at the points.
  [[nodiscard]] int64_t scratch_floats() const {
    const int64_t at_points =
        problem_.along_depth ? layout_.outputs * depth_points * tap_floats() : 0;
    return runs_ * layout_.floats() + std::max(runs_ * own_floats(), at_points);
  }

  void run(const pb::Context& context, const Source& x, const Source& dy, float* dw, float* dbias,
           float* scratch) const {
    if (schedule_.together()) {
      run_blocks(context, 0, x, dy, scratch);
    } else {
      pb::parallel_for(context, runs_, [&](int64_t run, int32_t /*thread*/) {
        run_blocks(pb::serial_context(), run, x, dy, scratch);
      });
    }
    if (dbias != nullptr) {
      std::fill_n(dbias, layout_.outputs, 0.0F);
      for (int64_t i = 0; i < runs_ * schedule_.row_tasks(); ++i) {
        add(bias_sums(scratch, i / schedule_.row_tasks(), i % schedule_.row_tasks()), dbias);
      }
    }
    float* const taps = problem_.along_depth ? own(scratch, 0) : dw;
    pb::parallel_for(context, layout_.pieces(), [&](int64_t piece, int32_t /*thread*/) {
      transform_filter_gradients(layout_, piece, scratch, runs_, taps);
    });
    if (const int64_t count = tap_floats(); problem_.along_depth) {
      pb::parallel_for(context, layout_.outputs, [&](int64_t i, int32_t /*thread*/) {
        points_to_taps(count, taps + i * depth_points * count, dw + i * filter_side * count);
      });
    }
  }

 private:
  [[nodiscard]] int64_t slab_floats() const {
    return problem_.positions() * (inputs_.position_stride + gradients_.position_stride) +
           run_threads_ * point_floats();
  }
  [[nodiscard]] int64_t point_floats() const {
    return depth_points * (point_inputs_.position_stride + point_gradients_.position_stride);
  }
  // Of one output.
  [[nodiscard]] int64_t tap_floats() const { return layout_.inputs * filter_side * filter_side; }
  [[nodiscard]] int64_t own_floats() const {
    return slab_floats() + schedule_.row_tasks() * 2 * layout_.columns();
  }
  [[nodiscard]] float* own(float* scratch, int64_t run) const {
    return scratch + runs_ * layout_.floats() + run * own_floats();
  }
  // A task's sums over all blocks, followed by those over one, which keeps every sum short.
  [[nodiscard]] float* bias_sums(float* scratch, int64_t run, int64_t task) const {
    return own(scratch, run) + slab_floats() + task * 2 * layout_.columns();
  }
  void add(const float* row, float* sums) const {
    std::transform(row, row + layout_.outputs, sums, sums, std::plus<>());
  }

  void run_blocks(const pb::Context& context, int64_t run, const Source& x, const Source& dy,
                  float* scratch) const {
    const Slab inputs = inputs_.starting_at(own(scratch, run));
    const Slab gradients = gradients_.starting_at(inputs.at(problem_.positions()));
    const int64_t first = run * schedule_.blocks() / runs_;
    for (int64_t i = first; i < (run + 1) * schedule_.blocks() / runs_; ++i) {
      const Block block = schedule_.block(i);
      const Block read = problem_.inputs_of(block);
      pb::parallel_for(context, schedule_.row_tasks(), [&](int64_t task, int32_t /*thread*/) {
        transform_inputs(problem_, x, read, schedule_.rows(task, read.rows()),
                         {0, problem_.input.channels}, inputs);
        float* total = bias_sums(scratch, run, task);
        float* sums = total + layout_.columns();
        std::fill(i == first ? total : sums, sums + layout_.columns(), 0.0F);
        transform_gradients(problem_, dy, block, schedule_.rows(task, block.rows()), gradients,
                            sums);
        add(sums, total);
      });
      pb::parallel_for(context, schedule_.product_tasks(), [&](int64_t task, int32_t thread) {
        multiply_share(schedule_.share(task), block, inputs, gradients,
                       scratch + run * layout_.floats(), i != first,
                       gradients.at(problem_.positions()) + thread * point_floats());
      });
    }
  }

  void multiply_share(const Share& share, const Block& block, const Slab& inputs,
                      const Slab& gradients, float* sums, bool accumulate, float* points) const {
    const auto [position, panels] = share;
    const int64_t next = (position + 1) % problem_.positions();
    const Upcoming next_inputs{inputs.at(next),
                               problem_.inputs_of(block).rows() * inputs.row_stride};
    const Upcoming next_gradients{gradients.at(next), block.rows() * gradients.row_stride};
    const Slab left = point_inputs_.starting_at(points);
    const Slab right = point_gradients_.starting_at(left.at(depth_points));
    if (problem_.along_depth) {
      inputs_to_points(problem_, block, layout_.inputs, inputs.starting_at(inputs.at(position)),
                       left);
    }
    const int64_t calls = (panels.end - panels.begin) * layout_.taps;
    for (int64_t call = 0; call < calls; ++call) {
      const int64_t panel = panels.begin + call / layout_.taps;
      const int64_t tap = call % layout_.taps;
      const int64_t width = layout_.width(panel);
      float* result = sums + layout_.offset(position, panel, tap);
      const int64_t count = layout_.inputs * width;
      const std::array upcoming{Upcoming{result + count, count}, next_gradients.part(call, calls),
                                next_inputs.part(call, calls)};
      const Slab columns = gradients.starting_at(gradients.at(position) + panel * layout_.panel);
      if (!problem_.along_depth) {
        const Overlap overlap = problem_.overlap(block, tap);
        multiply(layout_.inputs, width, overlap.rows,
                 {inputs.at(position, overlap.input_row), 1, inputs.row_stride},
                 {columns.at(0, overlap.output_row), columns.row_stride},
                 {result, width, accumulate}, upcoming);
        continue;
      }
      if (tap == 0) {
        gradients_to_points(block, width, columns, right);
      }
      multiply(layout_.inputs, width, point_rows(block), {left.at(tap), 1, left.row_stride},
               {right.at(tap), right.row_stride}, {result, width, accumulate}, upcoming);
    }
  }

  Problem problem_;
  Schedule schedule_;
  FilterLayout layout_;
  Slab inputs_;
  Slab gradients_;
  Slab point_inputs_;
  Slab point_gradients_;
  int64_t runs_;
  int64_t run_threads_;
};

Kernel kernel_of(const engine::ConvBackwardWeights& op, const Problem& problem, Variant variant,
                 int32_t threads) {
  const WeightGradient gradient(problem, variant, threads);
  Kernel kernel{variant.name() + ", " + vector_target() +
                suffix_of(op.epilogue.activation, op.epilogue.pool)};
  kernel.workspace_bytes = bytes_of(gradient.scratch_floats());
  kernel.executed_flops = problem.flops();
  kernel.run = [=](const Frame& frame) {
    gradient.run(frame.context, source_of(frame, op.x), source_of(frame, op.dy, op.epilogue),
                 frame.at<float>(op.dw), frame.at<float>(op.dbias), frame.workspace<float>());
  };
  return kernel;
}

}  // namespace

Candidates candidates(const engine::ConvBackwardWeights& op, const Target& target) {
  const Problem problem = problem_of(op.window, op.x.shape, unpooled(op.epilogue.pool, op.dy));
  Candidates found;
  for (const Variant variant : variants_for(problem, target.threads, Purpose::weight_gradient)) {
    found.push_back({variant.name(), [=] {
                       return kernel_of(op, variant.applied_to(problem), variant, target.threads);
                     }});
  }
  return found;
}

}  // namespace cpu::winograd

// The weight gradient. At each position, the transformed filters' gradient sums inputs times
// gradients over all tiles; it is transformed back once, at the end. Threads that work apart each
// have a sum and a fixed run of blocks, so a thread count always gives the same bits.
#include <array>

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
        runs_(variant.together ? 1 : std::min<int64_t>(threads, schedule_.blocks())) {}

  // Every run's sum, and then every run's own memory.
  [[nodiscard]] int64_t scratch_floats() const { return runs_ * (layout_.floats() + own_floats()); }

  void run(const pb::Context& context, const Source& x, const Source& dy, float* dw, float* dbias,
           float* scratch) const {
    if (schedule_.together()) {
      run_blocks(context, 0, x, dy, scratch);
    } else {
      pb::parallel_for(context, runs_, [&](int64_t run, int32_t /*thread*/) {
        run_blocks(pb::serial_context(), run, x, dy, scratch);
      });
    }
    pb::parallel_for(context, layout_.pieces(), [&](int64_t piece, int32_t /*thread*/) {
      transform_filter_gradients(layout_, piece, scratch, runs_, dw);
    });
    if (dbias != nullptr) {
      std::fill_n(dbias, layout_.outputs, 0.0F);
      for (int64_t i = 0; i < runs_ * schedule_.row_tasks(); ++i) {
        add(bias_sums(scratch, i / schedule_.row_tasks(), i % schedule_.row_tasks()), dbias);
      }
    }
  }

 private:
  [[nodiscard]] int64_t slab_floats() const {
    return positions * (inputs_.position_stride + gradients_.position_stride);
  }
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
    const Slab inputs{own(scratch, run), inputs_.row_stride, inputs_.position_stride};
    const Slab gradients{inputs.at(positions), gradients_.row_stride, gradients_.position_stride};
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
      pb::parallel_for(context, schedule_.product_tasks(), [&](int64_t task, int32_t /*thread*/) {
        multiply_share(schedule_.share(task), block, inputs, gradients,
                       scratch + run * layout_.floats(), i != first);
      });
    }
  }

  void multiply_share(const Share& share, const Block& block, const Slab& inputs,
                      const Slab& gradients, float* sums, bool accumulate) const {
    const auto [position, panels] = share;
    const int64_t next = (position + 1) % positions;
    const Upcoming next_inputs{inputs.at(next),
                               problem_.inputs_of(block).rows() * inputs.row_stride};
    const Upcoming next_gradients{gradients.at(next), block.rows() * gradients.row_stride};
    const int64_t calls = (panels.end - panels.begin) * problem_.taps;
    for (int64_t call = 0; call < calls; ++call) {
      const int64_t panel = panels.begin + call / problem_.taps;
      const int64_t tap = call % problem_.taps;
      const int64_t width = layout_.width(panel);
      const Overlap overlap = problem_.overlap(block, tap);
      float* result = sums + layout_.offset(position, panel, tap);
      const int64_t count = layout_.inputs * width;
      const std::array upcoming{Upcoming{result + count, count}, next_gradients.part(call, calls),
                                next_inputs.part(call, calls)};
      multiply(layout_.inputs, width, overlap.rows,
               {inputs.at(position, overlap.input_row), 1, inputs.row_stride},
               {gradients.at(position, overlap.output_row) + panel * layout_.panel,
                gradients.row_stride},
               {result, width, accumulate}, upcoming);
    }
  }

  Problem problem_;
  Schedule schedule_;
  FilterLayout layout_;
  Slab inputs_;
  Slab gradients_;
  int64_t runs_;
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
  for (const Variant variant : variants_for(problem, target.threads, true)) {
    found.push_back(
        {variant.name(), [=] { return kernel_of(op, problem, variant, target.threads); }});
  }
  return found;
}

}  // namespace cpu::winograd

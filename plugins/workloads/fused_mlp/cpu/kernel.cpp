// The fused kernel on the CPU. Each thread's task takes one fixed share of the samples and sums its
// gradients apart, and the sums are added in the order of the tasks. So the same seed and number of
// threads give the same bits.
//
// With a hash grid the batch goes in rounds: every level is looked up, the tiles run, and then one
// task for each level adds to that level's gradient. No thread needs a copy of the table.
#include "../kernel.hpp"

#include <algorithm>
#include <numeric>

#include "levels.hpp"
#include "tiles.hpp"

namespace mlp {
namespace {

// Consecutive samples of the batch.
struct Range {
  int64_t first;
  int64_t samples;

  [[nodiscard]] Range part(int64_t index, int64_t parts) const {
    const int64_t begin = index * samples / parts;
    return {first + begin, (index + 1) * samples / parts - begin};
  }
};

class CpuKernel : public Kernel {
 public:
  CpuKernel(const Architecture& architecture, int64_t batch, int32_t threads)
      : layout_(architecture, batch),
        batch_(batch),
        tasks_(std::min<int64_t>(
            threads, (layout_.round_samples + cpu::tile_samples - 1) / cpu::tile_samples)) {}

  [[nodiscard]] std::string implementation() const override {
    return std::string("fused mlp, ") + cpu::instruction_set();
  }
  [[nodiscard]] uint64_t workspace_bytes() const override {
    return sizeof(float) * (layout_.shared_floats + tasks_ * layout_.task_floats) +
           sizeof(double) * tasks_;
  }

  void infer(const pb::Context& context, const pb::LayerCall& call) const override {
    arrange_weights(context, call);
    auto* prediction = pb::Tensor(*call.output).data<float>();
    for_each_round(context, call, [&](const Range& round) {
      pb::parallel_for(context, tasks_, [&](int64_t task, int32_t /*thread*/) {
        cpu::infer_share(share_of(context, call, round, task),
                         prediction + round.part(task, tasks_).first * network().outputs);
      });
    });
  }

  void train(const pb::Context& context, const pb::LayerCall& call) const override {
    arrange_weights(context, call);
    const float* target = pb::Tensor(call.inputs[1]).data<float>();
    const double term_weight = call.loss_weight / static_cast<double>(batch_ * network().outputs);
    auto* losses = reinterpret_cast<double*>(own_part(context, tasks_));
    const auto factor = static_cast<float>(term_weight * context.state->loss_scale);
    for_each_round(context, call, [&](const Range& round) {
      pb::parallel_for(context, tasks_, [&](int64_t task, int32_t /*thread*/) {
        if (round.first == 0) {
          std::fill_n(own_part(context, task), layout_.sum_floats, 0.0F);
          losses[task] = 0;
        }
        losses[task] +=
            cpu::train_share(share_of(context, call, round, task),
                             target + round.part(task, tasks_).first * network().outputs, factor);
      });
      add_to_table_gradient(context, call, round);
    });
    *call.loss += term_weight * std::accumulate(losses, losses + tasks_, 0.0);
    write_gradients(context, call);
  }

 private:
  [[nodiscard]] const Architecture& network() const { return layout_.network; }
  [[nodiscard]] const Encoding& encoding() const { return network().encoding; }
  [[nodiscard]] float* own_part(const pb::Context& context, int64_t task) const {
    return static_cast<float*>(context.workspace) + layout_.shared_floats +
           task * layout_.task_floats;
  }

  [[nodiscard]] const float* points(const pb::LayerCall& call, const Range& range) const {
    return pb::Tensor(call.inputs[0]).data<float>() + range.first * encoding().dimensions;
  }
  [[nodiscard]] float* plane(const pb::Context& context, int64_t level, const Range& range) const {
    return static_cast<float*>(context.workspace) + layout_.planes + level * layout_.plane_stride +
           range.first % layout_.round_samples * encoding().features;
  }
  // In the table, or in its gradient.
  [[nodiscard]] float* entries(const PbTensor* parameters, int64_t level) const {
    return pb::Tensor(parameters[network().matrices()]).data<float>() +
           int64_t{encoding().level[level].first_entry} * encoding().features;
  }

  [[nodiscard]] cpu::Share share_of(const pb::Context& context, const pb::LayerCall& call,
                                    const Range& round, int64_t task) const {
    const Range range = round.part(task, tasks_);
    return {layout_,
            static_cast<const float*>(context.workspace),
            own_part(context, task),
            plane(context, 0, range),
            range.samples,
            points(call, range)};
  }

  [[nodiscard]] cpu::LevelPass pass_of(const pb::Context& context, const pb::LayerCall& call,
                                       int64_t level, const Range& range) const {
    return {encoding().level[level], encoding().features, range.samples, points(call, range),
            plane(context, level, range)};
  }

  // Calls body(round) once that round's features have been looked up.
  template <class Body>
  void for_each_round(const pb::Context& context, const pb::LayerCall& call,
                      const Body& body) const {
    const int64_t levels = encoding().levels;
    // The fewest parts of a level that give every thread the same number of them.
    const int64_t parts = tasks_ / std::gcd(tasks_, levels);
    for (int64_t first = 0; first < batch_; first += layout_.round_samples) {
      const Range round{first, std::min(layout_.round_samples, batch_ - first)};
      pb::parallel_for(context, levels * parts, [&](int64_t task, int32_t /*thread*/) {
        const int64_t level = task / parts;
        cpu::look_up(pass_of(context, call, level, round.part(task % parts, parts)),
                     entries(call.parameters, level));
      });
      body(round);
    }
  }

  void add_to_table_gradient(const pb::Context& context, const pb::LayerCall& call,
                             const Range& round) const {
    pb::parallel_for(context, encoding().levels, [&](int64_t level, int32_t /*thread*/) {
      float* sums = entries(call.parameter_gradients, level);
      if (round.first == 0) {
        std::fill_n(sums, int64_t{encoding().level[level].entries} * encoding().features, 0.0F);
      }
      cpu::spread(pass_of(context, call, level, round), sums);
    });
  }

  void arrange_weights(const pb::Context& context, const pb::LayerCall& call) const {
    auto* shared = static_cast<float*>(context.workspace);
    pb::parallel_for(context, network().matrices(), [&](int64_t task, int32_t /*thread*/) {
      const auto matrix = static_cast<int>(task);
      const int64_t columns = network().columns(matrix);
      const int64_t stride = matrix == 0 ? layout_.feature_stride : layout_.stride;
      const float* weights = pb::Tensor(call.parameters[matrix]).data<float>();
      for (int64_t row = 0; row < network().rows(matrix); ++row, weights += columns) {
        if (matrix > 0 || encoding().levels > 0) {
          float* copy = shared + layout_.backward[matrix] + row * stride;
          std::fill(std::copy_n(weights, columns, copy), copy + stride, 0.0F);
        }
        for (int64_t i = 0; matrix < network().hidden_layers && i < columns; ++i) {
          shared[layout_.forward[matrix] + i * layout_.stride + row] = weights[i];
        }
      }
    });
  }

  void write_gradients(const pb::Context& context, const pb::LayerCall& call) const {
    constexpr int64_t grain = 16384;
    float* sums = own_part(context, 0);
    pb::parallel_ranges(context, layout_.sum_floats, grain, [&](int64_t begin, int64_t end) {
      for (int64_t task = 1; task < tasks_; ++task) {
        std::transform(sums + begin, sums + end, own_part(context, task) + begin, sums + begin,
                       std::plus<>());
      }
    });

    pb::parallel_for(context, network().matrices(), [&](int64_t task, int32_t /*thread*/) {
      const auto matrix = static_cast<int>(task);
      const bool transposed = matrix < network().hidden_layers;
      const float* sum = sums + layout_.gradient[matrix];
      auto* gradient = pb::Tensor(call.parameter_gradients[matrix]).data<float>();
      for (int64_t row = 0; row < network().rows(matrix); ++row) {
        for (int64_t i = 0; i < network().columns(matrix); ++i) {
          *gradient++ = sum[transposed ? i * layout_.stride + row : row * layout_.stride + i];
        }
      }
    });
  }

  cpu::Layout layout_;
  int64_t batch_;
  int64_t tasks_;
};

}  // namespace

std::unique_ptr<Kernel> make_cpu_kernel(const Architecture& architecture,
                                        const pb::LayerRequest& request) {
  if (request.type != pb::float32) {
    throw pb::Unsupported("the CPU's fused kernel computes in fp32, not in " +
                          pb::to_string(request.type));
  }
  return std::make_unique<CpuKernel>(architecture, request.inputs[0].shape[0],
                                     request.context->thread_count);
}

}  // namespace mlp

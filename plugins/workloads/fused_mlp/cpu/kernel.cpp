// The fused kernel on the CPU. Each thread's task takes one fixed share of the batch and sums its
// gradients apart, and the sums are added in the order of the tasks. So the same seed and number of
// threads give the same bits.
#include "../kernel.hpp"

#include <algorithm>
#include <numeric>

#include "tiles.hpp"

namespace mlp {
namespace {

class CpuKernel : public Kernel {
 public:
  CpuKernel(const Architecture& architecture, int64_t batch, int32_t threads)
      : layout_(architecture),
        batch_(batch),
        tasks_(std::min<int64_t>(threads, (batch + cpu::tile_samples - 1) / cpu::tile_samples)) {}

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
    pb::parallel_for(context, tasks_, [&](int64_t task, int32_t /*thread*/) {
      cpu::infer_share(share_of(context, call, task),
                       prediction + first_sample(task) * network().outputs);
    });
  }

  void train(const pb::Context& context, const pb::LayerCall& call) const override {
    arrange_weights(context, call);
    const float* target = pb::Tensor(call.inputs[1]).data<float>();
    const double term_weight = call.loss_weight / static_cast<double>(batch_ * network().outputs);
    auto* losses = reinterpret_cast<double*>(own_part(context, tasks_));
    pb::parallel_for(context, tasks_, [&](int64_t task, int32_t /*thread*/) {
      std::fill_n(own_part(context, task), layout_.sum_floats, 0.0F);
      losses[task] = cpu::train_share(share_of(context, call, task),
                                      target + first_sample(task) * network().outputs,
                                      static_cast<float>(term_weight * context.state->loss_scale));
    });
    *call.loss += term_weight * std::accumulate(losses, losses + tasks_, 0.0);
    write_gradients(context, call);
  }

 private:
  [[nodiscard]] const Architecture& network() const { return layout_.network; }
  [[nodiscard]] int64_t first_sample(int64_t task) const { return task * batch_ / tasks_; }
  [[nodiscard]] float* own_part(const pb::Context& context, int64_t task) const {
    return static_cast<float*>(context.workspace) + layout_.shared_floats +
           task * layout_.task_floats;
  }

  [[nodiscard]] cpu::Share share_of(const pb::Context& context, const pb::LayerCall& call,
                                    int64_t task) const {
    const Encoding& encoding = network().encoding;
    return {layout_,
            static_cast<const float*>(context.workspace),
            own_part(context, task),
            encoding.levels > 0 ? pb::Tensor(call.parameters[network().matrices()]).data<float>()
                                : nullptr,
            first_sample(task + 1) - first_sample(task),
            pb::Tensor(call.inputs[0]).data<float>() + first_sample(task) * encoding.dimensions};
  }

  void arrange_weights(const pb::Context& context, const pb::LayerCall& call) const {
    auto* shared = static_cast<float*>(context.workspace);
    pb::parallel_for(context, network().matrices(), [&](int64_t task, int32_t /*thread*/) {
      const auto matrix = static_cast<int>(task);
      const int64_t columns = network().columns(matrix);
      const int64_t stride = matrix == 0 ? layout_.feature_stride : layout_.stride;
      const float* weights = pb::Tensor(call.parameters[matrix]).data<float>();
      for (int64_t row = 0; row < network().rows(matrix); ++row, weights += columns) {
        if (matrix > 0 || network().encoding.levels > 0) {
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
    float* table = network().encoding.levels > 0
                       ? pb::Tensor(call.parameter_gradients[network().matrices()]).data<float>()
                       : nullptr;
    const auto add_up = [&](int64_t first, int64_t count, float* total) {
      pb::parallel_ranges(context, count, grain, [&](int64_t begin, int64_t end) {
        const float* so_far = sums + first;
        for (int64_t task = 1; task < tasks_; ++task, so_far = total) {
          std::transform(so_far + begin, so_far + end, own_part(context, task) + first + begin,
                         total + begin, std::plus<>());
        }
        if (so_far != total) {
          std::copy(so_far + begin, so_far + end, total + begin);
        }
      });
    };
    add_up(0, layout_.table_gradient, sums);
    add_up(layout_.table_gradient, network().encoding.table_size(), table);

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

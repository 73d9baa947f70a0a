// The CPU back end with faults planted in it, and optimizers for the tests of verification.
#include <cstdlib>
#include <plugbench/optimizer.hpp>

#include "plugins/backends/cpu/cpu_device.hpp"
#include "plugins/backends/entry/backend.hpp"
#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/attention.hpp"
#include "plugins/backends/ops/conv.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/normalize.hpp"
#include "plugins/backends/ops/pool.hpp"
#include "plugins/backends/ops/stored.hpp"
#include "plugins/backends/ops/write_slice.hpp"
#include "plugins/backends/oracle/reference_kernel.hpp"

namespace {

using engine::Call;
using engine::Frame;
using engine::Tensor;
using Run = std::function<void(const Frame&)>;

// `Fault` turns a kernel's run into a faulty one, or gives nothing to leave the kernel alone.
// With `Claims` it has a whole kernel for each compound op that the CPU would expand.
template <Run (*Fault)(const Call&, const Run&), bool Claims = false, bool ScalesLoss = false>
class Planted : public cpu::CpuDevice {
 public:
  static constexpr int64_t priority = 0;
  using CpuDevice::CpuDevice;

  [[nodiscard]] engine::Formats formats(int32_t precision, int32_t layout) const override {
    engine::Formats result = CpuDevice::formats(precision, layout);
    result.scales_loss = ScalesLoss;
    return result;
  }

  [[nodiscard]] bool has_kernel(const Call& call, const engine::Settings& settings) const override {
    return CpuDevice::has_kernel(call, settings) || (Claims && call.op->meaning == nullptr);
  }

  [[nodiscard]] engine::Candidates candidates(const Call& call,
                                              const engine::Settings& settings) override {
    engine::Candidates found = CpuDevice::has_kernel(call, settings)
                                   ? CpuDevice::candidates(call, settings)
                                   : engine::only(oracle::reference_kernel(call));
    for (engine::Candidate& candidate : found) {
      candidate.build = [call, build = candidate.build] {
        engine::Kernel kernel = build();
        kernel.implementation += " for " + call.name();
        if (const Run faulty = Fault(call, kernel.run)) {
          kernel.run = faulty;
          kernel.implementation += " with a fault";
        }
        return kernel;
      };
    }
    return found;
  }
};

// Runs the expansion of attention, or with `GradientOnly` that of its gradient.
template <class Device, bool GradientOnly = false>
class WithoutAttention : public Device {
 public:
  using Device::Device;

  [[nodiscard]] bool has_kernel(const Call& call, const engine::Settings& settings) const override {
    return call.name() != (GradientOnly ? "attention_gradient" : "attention") &&
           Device::has_kernel(call, settings);
  }
};

class WithoutIntegerProducts : public cpu::CpuDevice {
 public:
  static constexpr int64_t priority = 0;
  using CpuDevice::CpuDevice;

  [[nodiscard]] bool has_kernel(const Call& call, const engine::Settings& settings) const override {
    return call.name() != "integer_matmul" && CpuDevice::has_kernel(call, settings);
  }
};

// Packing loses a weight's first value. The kernel and the weight that it gives back then agree.
class LossyPacking : public cpu::CpuDevice {
 public:
  static constexpr int64_t priority = 0;
  using CpuDevice::CpuDevice;

  [[nodiscard]] engine::Candidates candidates(const Call& call,
                                              const engine::Settings& settings) override {
    engine::Kernel kernel = CpuDevice::candidates(call, settings).front().build();
    if (kernel.restore) {
      kernel.refresh = [weight = kernel.cached, pack = kernel.refresh](const Frame& frame) {
        *frame.at<float>(weight) = 0;
        pack(frame);
      };
    }
    return engine::only(kernel);
  }
};

// The element of a row-major index, in a view of fp32.
float& element(const Frame& frame, const Tensor& tensor, int64_t index) {
  return frame.at<float>(tensor)[engine::offset_of(index, tensor.shape, tensor.strides())];
}

Tensor shortened(const Tensor& tensor, size_t axis) {
  pb::Shape shape = tensor.shape;
  --shape[axis];
  return tensor.viewed(shape, tensor.strides());
}

// The very last pixel of a convolution's result repeats the one before it.
Run edge_tile(const Call& call, const Run& run) {
  return call.name() != "conv" ? Run() : [run, y = call.results[0]](const Frame& frame) {
    run(frame);
    float* last = frame.at<float>(y) + y.count() - y.shape[1];
    std::copy(last - y.shape[1], last, last);
  };
}

Run dropped_bias_gradient(const Call& call, const Run& run) {
  const std::string& name = call.name();
  const Tensor dbias = name == "activation_gradient" ? engine::ActivationBackward::of(call).dbias
                       : name == "conv_weight_gradient"
                           ? engine::ConvBackwardWeights::of(call).dbias
                       : name == "max_pool_gradient" ? engine::MaxPoolBackward::of(call).dbias
                                                     : Tensor{};
  return !dbias ? Run() : [run, dbias](const Frame& frame) {
    run(frame);
    std::fill_n(frame.at<float>(dbias), dbias.count(), 0.0F);
  };
}

// One scale in the middle of a matrix is an eighth or so too large, while the kernel runs or for
// good.
template <bool Lasts>
Run wrong_scale(const Call& call, const Run& run) {
  if (call.name() != "integer_matmul") {
    return {};
  }
  return [run, op = engine::StoredMatmul::of(call)](const Frame& frame) {
    const int64_t at = op.matrix.scale_at(op.matrix.columns / 3, op.matrix.blocks() / 2);
    uint16_t& scale = frame.at<uint16_t>(op.weights)[at / 2];
    scale += 16;
    run(frame);
    scale -= Lasts ? 0 : 16;
  };
}

Run skipped_update(const Call& call, const Run& /*run*/) {
  return call.update ? [](const Frame& /*frame*/) {} : Run();
}

Run lost_winners(const Call& call, const Run& run) {
  const Tensor all = call.name() == "conv" ? engine::ConvForward::of(call).pool.winners : Tensor{};
  return !all ? Run() : [run, all](const Frame& frame) {
    run(frame);
    std::fill_n(frame.at<uint8_t>(all), all.count(), 0);
  };
}

// A softmax leaves out its last column, which under a causal mask only the last query sees.
Run short_softmax(const Call& call, const Run& run) {
  return call.name() != "softmax" ? Run() : [run, y = call.results[0]](const Frame& frame) {
    run(frame);
    for (int64_t row = 1; row <= y.shape[0]; ++row) {
      element(frame, y, row * y.shape[1] - 1) = 0;
    }
  };
}

// Attention stops one key short of the end, as a wrong last tile would.
Run lost_last_key(const Call& call, const Run& /*run*/) {
  if (call.name() != "attention") {
    return {};
  }
  Call changed = call;
  changed.inputs[1] = shortened(call.inputs[1], 2);
  changed.inputs[2] = shortened(call.inputs[2], 2);
  return oracle::reference_kernel(changed).run;
}

// One kernel for all of attention, whose causal mask hides each query's own key.
Run shifted_mask(const Call& call, const Run& run) {
  return call.name() == "attention" && call.attributes.boolean("causal") ? lost_last_key(call, run)
                                                                         : Run();
}

// Runs a kernel as if an input of any type were zero in the middle of one axis.
Run without_middle(const Run& run, const Tensor& tensor, size_t axis) {
  pb::Shape shape = tensor.shape;
  const int64_t middle = std::exchange(shape[axis], 1) / 2;
  const Tensor lost = tensor.viewed(shape, tensor.strides(), middle * tensor.strides()[axis]);
  return [run, lost](const Frame& frame) {
    const int64_t size = pb::size_of(lost.type);
    std::vector<std::byte> held(lost.count() * size);
    const auto exchange = [&] {
      for (int64_t i = 0; i < lost.count(); ++i) {
        std::byte* at =
            frame.at<std::byte>(lost) + engine::offset_of(i, lost.shape, lost.strides()) * size;
        std::swap_ranges(at, at + size, &held[i * size]);
      }
    };
    exchange();
    run(frame);
    exchange();
  };
}

Run lost_value(const Call& call, const Run& run) {
  return call.name() != "attention" ? Run() : without_middle(run, engine::Attention::of(call).v, 2);
}

Run lost_query(const Call& call, const Run& run) {
  return call.name() != "attention_gradient"
             ? Run()
             : without_middle(run, engine::AttentionBackward::of(call).dy, 2);
}

// Attention's gradient drops the probabilities of another step.
Run stale_dropout(const Call& call, const Run& run) {
  return call.name() != "attention_gradient" ? Run() : [run](const Frame& frame) {
    --frame.block->state.step;
    run(frame);
    ++frame.block->state.step;
  };
}

// A norm with no shift divides its sum of squares by one less than the number of columns.
Run unbiased_variance(const Call& call, const Run& run) {
  return call.name() != "normalize" ? Run() : [run, y = call.results[0]](const Frame& frame) {
    run(frame);
    for (int64_t i = 0; i < y.count(); ++i) {
      element(frame, y, i) *= std::sqrt(1 - 1 / static_cast<float>(y.shape[1]));
    }
  };
}

// A norm's gradient treats the mean as a constant.
Run constant_mean(const Call& call, const Run& run) {
  if (call.name() != "normalize_gradient") {
    return {};
  }
  return [run, op = engine::NormalizeBackward::of(call)](const Frame& frame) {
    const int64_t columns = op.x.shape[1];
    std::vector<float> means(op.x.shape[0]);
    for (int64_t i = 0; i < op.x.count(); ++i) {
      means[i / columns] += element(frame, op.dy, i) * element(frame, op.scale, i % columns) /
                            static_cast<float>(columns);
    }
    run(frame);
    for (int64_t i = 0; i < op.x.count(); ++i) {
      element(frame, op.dx, i) +=
          means[i / columns] * element(frame, op.inverse_deviation, i / columns);
    }
  };
}

// A sum, such as a broadcast's gradient, stops one short on its first axis.
Run short_sum(const Call& call, const Run& /*run*/) {
  for (size_t axis = 0; call.name() == "reduce" && axis < call.inputs[0].shape.size(); ++axis) {
    if (call.inputs[0].shape[axis] > call.results[0].shape[axis]) {
      Call changed = call;
      changed.inputs[0] = shortened(call.inputs[0], axis);
      return oracle::reference_kernel(changed).run;
    }
  }
  return {};
}

// A round of decoding writes its keys and values to the place that `Place` makes of the right one.
template <int64_t (*Place)(int64_t right, int64_t first_seen)>
Run misplaced_cache(const Call& call, const Run& run) {
  const auto op =
      call.name() == "write_slice" ? engine::WriteSlice::of(call) : engine::WriteSlice{};
  if (!op.first || op.x.shape[3] == 1) {
    return {};
  }
  return [run, op, first_seen = std::optional<int64_t>()](const Frame& frame) mutable {
    int64_t& first = *frame.at<int64_t>(op.first);
    first_seen = first_seen.value_or(first);
    const int64_t right = std::exchange(first, Place(first, *first_seen));
    run(frame);
    first = right;
  };
}

int64_t one_further(int64_t right, int64_t /*first_seen*/) {
  return right + 1;
}

// As if a recording had frozen it, which only a later round shows.
int64_t as_at_first(int64_t /*right*/, int64_t first_seen) {
  return first_seen;
}

// Attention takes in the rest of the cache too.
Run all_keys(const Call& call, const Run& /*run*/) {
  if (call.name() != "attention" || !call.inputs[4]) {
    return {};
  }
  Call changed = call;
  changed.inputs[4] = {};
  return oracle::reference_kernel(changed).run;
}

// A token in decoding does not see itself.
Run unseen_own_key(const Call& call, const Run& run) {
  const Tensor count =
      call.name() == "attention" ? engine::Attention::of(call).key_count : Tensor{};
  return !count ? Run() : [run, count](const Frame& frame) {
    --*frame.at<int64_t>(count);
    run(frame);
    ++*frame.at<int64_t>(count);
  };
}

// In decoding every query head reads the first key head.
Run one_key_head(const Call& call, const Run& /*run*/) {
  if (call.name() != "attention" || !engine::Attention::of(call).key_count) {
    return {};
  }
  Call changed = call;
  pb::Shape strides = call.inputs[1].strides();
  strides[1] = 0;
  changed.inputs[1] = call.inputs[1].viewed(call.inputs[1].shape, strides);
  return oracle::reference_kernel(changed).run;
}

// A product of a few rows, which streams its weight, leaves one term out of each sum.
Run lost_term(const Call& call, const Run& run) {
  return call.name() != "matmul" || call.inputs[0].shape[0] > 4
             ? Run()
             : without_middle(run, call.inputs[0], 1);
}

// The last row gets its second best token.
Run runner_up(const Call& call, const Run& run) {
  return call.name() != "argmax" ? Run() : [run, call](const Frame& frame) {
    const Tensor& x = call.inputs[0];
    pb::dispatch<float, pb::Bfloat16>(x.type, [&]<class T>(T) {
      const std::span row(frame.at<T>(x) + x.count() - x.shape[1], x.shape[1]);
      T& best = *std::ranges::max_element(row, {}, [](T each) { return static_cast<float>(each); });
      const T held = std::exchange(best, T(-INFINITY));
      run(frame);
      best = held;
    });
  };
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// One result of one op, which two variables name, is 1% too large, or its first integer too large
// by 1. An op with no results does nothing.
Run slightly_off(const Call& call, const Run& run) {
  if (call.name() != variable("PLUGBENCH_TEST_OP")) {
    return {};
  }
  const size_t index = std::stoul(variable("PLUGBENCH_TEST_RESULT"));
  if (call.results.empty() && index == 0) {
    return [](const Frame& /*frame*/) {};
  }
  const Tensor result = index < call.results.size() ? call.results[index] : Tensor{};
  if (result && result.type == pb::int64) {
    return [run, result](const Frame& frame) {
      run(frame);
      ++*frame.at<int64_t>(result);
    };
  }
  return !result || result.type != pb::float32 ? Run() : [run, result](const Frame& frame) {
    run(frame);
    for (int64_t i = 0; i < result.count(); ++i) {
      element(frame, result, i) *= 1.01F;
    }
  };
}

// No fault, but every kernel finds NaN in its workspace.
Run dirty_workspace(const Call& /*call*/, const Run& run) {
  return [run](const Frame& frame) {
    std::fill_n(frame.workspace<uint8_t>(), frame.context.workspace_bytes, 0xff);
    run(frame);
  };
}

// Plain descent, which passes the biases over. `Sign` turns it around, or stops it.
template <uint64_t Flags, int Sign = 1>
class Forgetful {
 public:
  static constexpr uint64_t flags = Flags;
  explicit Forgetful(const pb::Options& options)
      : rate_(static_cast<float>(Sign * options.real("learning_rate"))) {}
  [[nodiscard]] static int64_t state_count() { return 0; }
  void update(const pb::Context& /*context*/, const pb::Update& update) const {
    for (int64_t i = 0; update.rank > 1 && i < update.count; ++i) {
      update.weights[i] -= rate_ * update.gradient[i];
    }
  }

 private:
  float rate_;
};

}  // namespace

PB_PLUGIN("planted", "1.0", engine::backend<Planted<edge_tile>>("edge_tile", ""),
          engine::backend<Planted<dropped_bias_gradient>>("dropped_bias_gradient", ""),
          engine::backend<Planted<skipped_update>>("skipped_update", ""),
          engine::backend<Planted<lost_winners>>("lost_winners", ""),
          engine::backend<WithoutAttention<Planted<short_softmax>>>("short_softmax", ""),
          engine::backend<WithoutAttention<Planted<dirty_workspace>>>("no_attention", ""),
          engine::backend<WithoutAttention<Planted<dirty_workspace>, true>>("no_attention_gradient",
                                                                            ""),
          engine::backend<Planted<lost_value>>("lost_value", ""),
          engine::backend<Planted<lost_last_key>>("lost_last_key", ""),
          engine::backend<Planted<lost_query>>("lost_query", ""),
          engine::backend<Planted<stale_dropout>>("stale_dropout", ""),
          engine::backend<Planted<shifted_mask, true>>("shifted_mask", ""),
          engine::backend<Planted<unbiased_variance>>("unbiased_variance", ""),
          engine::backend<Planted<constant_mean>>("constant_mean", ""),
          engine::backend<Planted<short_sum>>("short_sum", ""),
          engine::backend<Planted<misplaced_cache<one_further>>>("shifted_cache", ""),
          engine::backend<Planted<misplaced_cache<as_at_first>>>("stuck_cache", ""),
          engine::backend<Planted<all_keys>>("all_keys", ""),
          engine::backend<Planted<unseen_own_key>>("unseen_own_key", ""),
          engine::backend<Planted<one_key_head>>("one_key_head", ""),
          engine::backend<Planted<lost_term>>("lost_term", ""),
          engine::backend<Planted<wrong_scale<false>>>("misread_scale", ""),
          engine::backend<Planted<wrong_scale<true>>>("damaged_scale", ""),
          engine::backend<WithoutIntegerProducts>("no_integer_products", ""),
          engine::backend<LossyPacking>("lossy_packing", ""),
          engine::backend<Planted<runner_up>>("runner_up", ""),
          engine::backend<Planted<slightly_off, true, true>>("slightly_off", ""),
          engine::backend<Planted<dirty_workspace>>("dirty_workspace", ""),
          pb::optimizer<Forgetful<PB_OPTIMIZER_ELEMENTWISE>>("forgetful", ""),
          pb::optimizer<Forgetful<0>>("whole", ""),
          pb::optimizer<Forgetful<PB_OPTIMIZER_ELEMENTWISE, -1>>("ascent", ""),
          pb::optimizer<Forgetful<0, -1>>("whole_ascent", ""),
          pb::optimizer<Forgetful<0, 0>>("idle", ""))

#include "plugins/backends/cpu/cpu_device.hpp"

#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <map>

#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/simd/peak.hpp"
#include "plugins/backends/cpu/thread_pool.hpp"
#include "plugins/backends/ops/step_state.hpp"

namespace cpu {
namespace {

// Each of oneDNN's instruction sets is a mask that holds the bits of those that it includes.
bool has(dnnl_cpu_isa_t wanted) {
  return (dnnl_get_effective_cpu_isa() & wanted) == wanted;
}

std::string instruction_set() {
  const std::string name = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
  const std::string prefix = "cpu_isa_";
  return name.starts_with(prefix) ? name.substr(prefix.size()) : name;
}

struct Entry {
  bool (*has_kernel)(const engine::Call&, const Target&);
  Candidates (*candidates)(const engine::Call&, const Target&);
};

template <class Op>
bool has_kernel_for(const engine::Call& call, const Target& target) {
  if constexpr (requires(Op op) { accepts(op, target); }) {
    return accepts(Op::of(call), target);
  } else {
    return true;
  }
}

template <class Op>
Candidates candidates_for(const engine::Call& call, const Target& target) {
  const Op op = Op::of(call);
  if constexpr (requires { host::make_kernel(op); }) {
    return engine::only(host::make_kernel(op));
  } else if constexpr (requires { make_kernel(op); }) {
    return engine::only(make_kernel(op));
  } else if constexpr (requires { make_kernel(op, target.threads); }) {
    return engine::only(make_kernel(op, target.threads));
  } else {
    return make_candidates(op, target);
  }
}

template <class Op>
constexpr Entry entry{has_kernel_for<Op>, candidates_for<Op>};

const std::map<std::string, Entry>& table() {
  using namespace engine;
  static const std::map<std::string, Entry> entries{
      {"activation_gradient", entry<ActivationBackward>},
      {"add_squares", entry<AddSquares>},
      {"adjust_loss_scale", entry<AdjustLossScale>},
      {"argmax", entry<Argmax>},
      {"attention", entry<Attention>},
      {"attention_gradient", entry<AttentionBackward>},
      {"average_pool", entry<AveragePoolForward>},
      {"average_pool_gradient", entry<AveragePoolBackward>},
      {"batch_norm", entry<BatchNormForward>},
      {"batch_norm_gradient", entry<BatchNormBackward>},
      {"chain", entry<Elementwise>},
      {"check_finite", entry<CheckFinite>},
      {"clip_gradients", entry<ClipGradients>},
      {"conv", entry<ConvForward>},
      {"conv_data_gradient", entry<ConvBackwardData>},
      {"conv_weight_gradient", entry<ConvBackwardWeights>},
      {"convert", entry<Convert>},
      {"cumulative_sum", entry<CumulativeSum>},
      {"dropout", entry<Dropout>},
      {"element_loss", entry<ElementLoss>},
      {"function", entry<Elementwise>},
      {"gather", entry<Gather>},
      {"integer_matmul", entry<StoredMatmul>},
      {"matmul", entry<Matmul>},
      {"max_pool", entry<MaxPoolForward>},
      {"max_pool_gradient", entry<MaxPoolBackward>},
      {"normalize", entry<Normalize>},
      {"normalize_gradient", entry<NormalizeBackward>},
      {"reduce", entry<Reduce>},
      {"resample", entry<Resample>},
      {"rotary", entry<Rotary>},
      {"round_rows", entry<RoundRows>},
      {"scatter", entry<Scatter>},
      {"scatter_add", entry<ScatterAdd>},
      {"softmax", entry<Softmax>},
      {"softmax_gradient", entry<SoftmaxBackward>},
      {"softmax_loss", entry<SoftmaxLoss>},
      {"stored_gather", entry<StoredGather>},
      {"stored_matmul", entry<StoredMatmul>},
      {"top_k", entry<TopK>},
      {"write_slice", entry<WriteSlice>},
  };
  return entries;
}

Target target_of(const engine::Settings& settings, const PbContext& context) {
  return {settings.phase == PB_PHASE_TRAIN, context.thread_count, has(dnnl_cpu_isa_avx512_core),
          settings.fast_algorithms};
}

}  // namespace

CpuDevice::CpuDevice(int32_t index, int32_t threads) : HostDevice(index, start_pool(threads)) {
#if HWY_ARCH_X86
  // ONEDNN_MAX_CPU_ISA limits our own kernels too. A better target has a lower bit.
  if (!has(dnnl_cpu_isa_avx512_core)) {
    hwy::DisableTargets((has(dnnl_cpu_isa_avx2) ? HWY_AVX2 : HWY_SSE2) - 1);
  }
#endif
}

void CpuDevice::describe_device(int32_t index, const pb::Report& report) {
  HostDevice::describe_device(index, report);
  report.property("instruction_set", instruction_set());
}

void CpuDevice::describe_libraries(const pb::Report& report) {
  const dnnl_version_t& version = *dnnl_version();
  report.property("oneDNN", std::to_string(version.major) + "." + std::to_string(version.minor) +
                                "." + std::to_string(version.patch));
}

engine::Formats CpuDevice::formats(int32_t precision, int32_t layout) const {
  engine::Formats chosen;
  chosen.rounds_activations = true;
  chosen.layout =
      layout == PB_LAYOUT_CHANNELS_FIRST ? engine::Layout::planar : engine::Layout::channels_last;
  if (precision == PB_PRECISION_BF16) {
    // oneDNN would emulate bf16 on any AVX-512 CPU, and the result would time the emulation.
    if (!has(dnnl_cpu_isa_avx512_core_bf16)) {
      throw pb::Unsupported("bf16 needs a CPU with AVX512-BF16 or AMX, and this one has " +
                            instruction_set() + "; use 'precision: fp32'");
    }
    chosen.compute = pb::bfloat16;
  } else if (precision != PB_PRECISION_FP32) {
    throw pb::Unsupported(std::string("the CPU back end has fp32 and bf16, but no ") +
                          (precision == PB_PRECISION_TF32 ? "tf32" : "fp16"));
  }
  return chosen;
}

bool CpuDevice::has_kernel(const engine::Call& call, const engine::Settings& settings) const {
  const auto found = table().find(call.name());
  return found != table().end() && found->second.has_kernel(call, target_of(settings, context()));
}

engine::Candidates CpuDevice::candidates(const engine::Call& call,
                                         const engine::Settings& settings) {
  return table().at(call.name()).candidates(call, target_of(settings, context()));
}

double CpuDevice::peak_flops(int32_t precision) {
  if (precision != PB_PRECISION_FP32) {
    return 0;
  }
  // A few milliseconds each, so that some of the tries meet no interruption.
  constexpr int64_t rounds = 1 << 19;
  constexpr int tries = 25;
  const int32_t threads = context().thread_count;
  double best = 0;
  for (int i = 0; i < tries; ++i) {
    std::atomic<double> flops = 0;
    const double seconds = seconds_of([&] {
      pb::parallel_for(context(), threads, [&](int64_t /*task*/, int32_t /*thread*/) {
        flops += multiply_and_add(rounds);
      });
    });
    best = std::max(best, flops / seconds);
  }
  return best;
}

}  // namespace cpu

#include "tag_check.hpp"

#include <memory>
#include <plugbench/launch.hpp>
#include <plugbench/layer.hpp>

namespace conv1d {
namespace {

constexpr int64_t period = 256;

template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Looks at both ends of the row and at its middle, since an upload that races with the step leaves
// a part of the batch behind. Each row takes another channel.
template <class T>
struct JudgeRow {
  Expectation expected;
  double rounding;
  int64_t channels;
  int64_t length;
  const PbStepState* state;
  const T* signal;
  const Real<T>* tags;
  T* verdicts;

  [[nodiscard]] PB_HOST_DEVICE bool agrees(int64_t row, int64_t at, double tag) const {
    const int64_t first = at - (expected.taps - 1) / 2;
    const int64_t end = first + expected.taps;
    const int64_t taps = (end < length ? end : length) - (first > 0 ? first : 0);
    const auto value =
        static_cast<Real<T>>(signal[(row * channels + row % channels) * length + at]);
    const double error = value / (expected.gain * static_cast<double>(taps)) - tag;
    const double tolerance = 0.25 + rounding * tag;
    return error <= tolerance && -error <= tolerance;
  }

  PB_HOST_DEVICE void operator()(int64_t row) const {
    const auto tag = static_cast<double>(expected.replays_first_batch ? 0 : state->step % period);
    const bool right =
        tags[row] == tag &&
        (expected.gain == 0 ||
         (agrees(row, 0, tag) && agrees(row, length / 2, tag) && agrees(row, length - 1, tag)));
    verdicts[row] = T(right ? 0.0F : 1.0F);
  }
};

// One thread. Replaces the rows' verdicts with the count.
template <class T>
struct CountStep {
  int64_t rows;
  const PbStepState* state;
  int64_t* count;
  T* verdicts;

  PB_HOST_DEVICE void operator()(int64_t /*index*/) const {
    int64_t wrong = 0;
    for (int64_t row = 0; row < rows; ++row) {
      if (static_cast<Real<T>>(verdicts[row]) != 0) {
        wrong = 1;
        verdicts[row] = T(0.0F);
      }
    }
    *count = (state->step == 0 ? 0 : *count) + wrong;
    verdicts[0] = T(static_cast<float>(*count));
  }
};

// A layer's saved memory lasts for one step, and a parameter would count among the model's.
std::shared_ptr<int64_t> allocate_count([[maybe_unused]] PbDevice device) {
#ifdef PB_HAS_CUDA
  if (device.type == PB_DEVICE_CUDA) {
    void* memory = nullptr;
    pb::cuda::check(cudaMalloc(&memory, sizeof(int64_t)), "allocating the count of wrong batches");
    return {static_cast<int64_t*>(memory), [](int64_t* owned) { cudaFree(owned); }};
  }
#endif
  return std::make_shared<int64_t>(0);
}

class TagCheck {
 public:
  static constexpr uint64_t flags = PB_LAYER_EXACT_FIELDS;

  explicit TagCheck(const Expectation& expected) : expected_(expected) {}

  pb::LayerPlan plan(const pb::LayerRequest& request) {
    if ((pb::compiled_devices & PB_DEVICE_BIT(request.context->device.type)) == 0) {
      throw pb::Unsupported("conv1d was built without kernels for the GPU");
    }
    count_ = allocate_count(request.context->device);
    return {"tag check", {request.inputs[0].shape[0], 1}};
  }

  void forward(const pb::Context& context, const pb::LayerCall& call) const {
    const pb::Tensor signal(call.inputs[0]);
    const pb::Tensor verdicts(*call.output);
    // In bf16, the coarsest type, the weights and the output are each within 2^-8.
    const bool exact =
        context.precision == PB_PRECISION_FP32 || context.precision == PB_PRECISION_FP64;
    pb::dispatch<float, double, pb::Bfloat16, pb::Float16>(signal.type(), [&](auto value) {
      using T = decltype(value);
      pb::for_each_index(
          context, signal.length(0),
          JudgeRow<T>{expected_, exact ? 0 : 0x1p-7, signal.length(1), signal.length(2),
                      context.state, signal.data<T>(), pb::Tensor(call.inputs[1]).data<Real<T>>(),
                      verdicts.data<T>()});
      pb::for_each_index(
          context, 1,
          CountStep<T>{signal.length(0), context.state, count_.get(), verdicts.data<T>()});
    });
  }

 private:
  Expectation expected_;
  std::shared_ptr<int64_t> count_;
};

}  // namespace

pb::Node count_wrong_batches(pb::Graph& graph, pb::Node signal, pb::Node tags,
                             const Expectation& expectation) {
  return pb::add_layer(graph, TagCheck(expectation), {signal, tags}, "check");
}

}  // namespace conv1d

// Faults in the steps that only a GPU merges, for verification to find.
#include <plugbench/optimizer.hpp>

#include "plugins/backends/cuda/cuda_device.hpp"
#include "plugins/backends/cuda/kernels/kernels.hpp"
#include "plugins/backends/cuda/queues.hpp"
#include "plugins/backends/entry/backend.hpp"

namespace {

template <void (*Spoil)(engine::MaxPoolBackward&)>
class FaultyPool : public gpu::CudaDevice {
 public:
  using CudaDevice::CudaDevice;

  [[nodiscard]] engine::Candidates candidates(const engine::Call& call,
                                              const engine::Settings& settings) override {
    if (call.name() != "max_pool_gradient") {
      return CudaDevice::candidates(call, settings);
    }
    engine::MaxPoolBackward spoiled = engine::MaxPoolBackward::of(call);
    Spoil(spoiled);
    return engine::only(gpu::make_kernel(spoiled));
  }
};

void drop_slope(engine::MaxPoolBackward& op) {
  op.activation = {};
}

void drop_bias(engine::MaxPoolBackward& op) {
  op.dbias = {};
}

// Plain descent, which leaves out the end of a long vector.
class Short {
 public:
  static constexpr uint64_t flags = PB_OPTIMIZER_ELEMENTWISE;
  explicit Short(const pb::Options& options)
      : rule_{static_cast<float>(options.real("learning_rate"))} {}
  [[nodiscard]] static int64_t state_count() { return 0; }
  void update(const pb::Context& context, pb::Update update) const {
    update.count = update.rank == 1 ? std::min<int64_t>(update.count, 256) : update.count;
    pb::for_each(context, update, rule_);
  }

 private:
  struct Rule {
    static constexpr int state_count = 0;
    float rate;
    void begin(const pb::StepState& /*step*/) {}
    float operator()(float weight, float gradient, float* /*state*/) const {
      return weight - rate * gradient;
    }
  };
  Rule rule_;
};

}  // namespace

PB_PLUGIN("planted_cuda", "1.0",
          engine::backend<FaultyPool<drop_slope>>("drop_slope", "", false, &gpu::queue_table()),
          engine::backend<FaultyPool<drop_bias>>("drop_bias", "", false, &gpu::queue_table()),
          pb::optimizer<Short>("short", ""))

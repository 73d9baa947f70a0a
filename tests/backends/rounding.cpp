// Back ends that exist only for tests, made of the reference's kernels.
#include "plugins/backends/entry/backend.hpp"
#include "plugins/backends/host/host_device.hpp"
#include "plugins/backends/reference/kernels.hpp"

namespace {

// The oracle of the 16-bit precisions: fp64 arithmetic, with each result rounded as it is stored.
// Against unrounded values, a ReLU or a max pool that tips the other way would hide real faults.
class Rounding : public host::HostDevice {
 public:
  static constexpr int64_t priority = 0;
  static void describe_libraries(const pb::Report& /*report*/) {}
  Rounding(int32_t index, int32_t /*threads*/) : HostDevice(index, pb::serial_context()) {}

  [[nodiscard]] engine::Formats formats(int32_t precision, int32_t /*layout*/) const override {
    const bool half = precision == PB_PRECISION_FP16;
    const PbType wider = precision == PB_PRECISION_BF16 ? pb::bfloat16 : pb::float32;
    return {half ? pb::float16 : wider, pb::float32, engine::Layout::planar, half};
  }
  [[nodiscard]] engine::Candidates candidates(const engine::Operation& operation,
                                              const engine::Settings& /*settings*/) override {
    return engine::only(reference::make_kernel(operation));
  }
};

// Forgets the padding in a convolution's data gradient.
class Faulty : public Rounding {
 public:
  using Rounding::Rounding;
  [[nodiscard]] engine::Candidates candidates(const engine::Operation& operation,
                                              const engine::Settings& settings) override {
    engine::Operation changed = operation;
    if (auto* op = std::get_if<engine::ConvBackwardData>(&changed)) {
      op->window.before.back() = 0;
    }
    return Rounding::candidates(changed, settings);
  }
};

// Offers each dense layer a slow kernel, two that do not apply, and a fast one, on a clock that
// the kernels advance themselves.
class Tunable : public Rounding {
 public:
  using Rounding::Rounding;
  [[nodiscard]] engine::Candidates candidates(const engine::Operation& operation,
                                              const engine::Settings& settings) override {
    if (!std::holds_alternative<engine::DenseForward>(operation)) {
      return Rounding::candidates(operation, settings);
    }
    const auto taking = [this](const char* name, double seconds) {
      const engine::Kernel kernel{name, [=, this](const engine::Frame&) { clock_ += seconds; }};
      return engine::only(kernel).front();
    };
    return {
        taking("slow", 0.03),
        {"absent", []() -> engine::Kernel { throw pb::Unsupported("not here"); }},
        engine::only({"declines", [](const engine::Frame&) { throw pb::Unsupported("no"); }})[0],
        taking("fast", 0.02),
        taking("as fast within noise", 0.0199)};
  }
  [[nodiscard]] double seconds_of(const std::function<void()>& work) override {
    clock_ = 0;
    work();
    return clock_;
  }

 private:
  double clock_ = 0;
};

}  // namespace

PB_PLUGIN("rounding", "1.0", engine::backend<Rounding>("rounding", ""),
          engine::backend<Faulty>("faulty", ""), engine::backend<Tunable>("tunable", "", true))

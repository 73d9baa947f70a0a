// Back ends that exist only for tests, made of the reference's kernels.
#include <bit>
#include <plugbench/random.hpp>

#include "plugins/backends/entry/backend.hpp"
#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/oracle/reference_device.hpp"
#include "plugins/backends/oracle/reference_kernel.hpp"
#include "tests/backends/tf32_bounds.hpp"

namespace {

// The first two inputs of these are their factors.
bool is_product(const engine::Call& call) {
  const std::string& name = call.name();
  return name == "matmul" || name == "conv" || name.starts_with("conv_");
}

// The oracle of the 16-bit precisions: fp64 arithmetic, with each result rounded as it is stored.
// Against unrounded values, a ReLU or a max pool that tips the other way would hide real faults.
class Rounding : public oracle::ReferenceDevice {
 public:
  using ReferenceDevice::ReferenceDevice;

  [[nodiscard]] engine::Formats formats(int32_t precision, int32_t /*layout*/) const override {
    const bool half = precision == PB_PRECISION_FP16;
    const PbType wider = precision == PB_PRECISION_BF16 ? pb::bfloat16 : pb::float32;
    return {half ? pb::float16 : wider, pb::float32, engine::Layout::planar, half};
  }
  // It stores what devices store in 16 bits. They have a kernel for each compound op that says how
  // to place its operands, and fold neither a sum nor a pool into a convolution.
  [[nodiscard]] bool has_kernel(const engine::Call& call,
                                const engine::Settings& settings) const override {
    if (call.name() == "conv" && call.inputs.back()) {
      return false;
    }
    return ReferenceDevice::has_kernel(call, settings) ||
           (call.op->expand != nullptr && call.op->is_compound == nullptr &&
            call.op->place != nullptr);
  }
};

// Forgets the padding in a convolution's data gradient.
class Faulty : public Rounding {
 public:
  using Rounding::Rounding;
  [[nodiscard]] engine::Candidates candidates(const engine::Call& call,
                                              const engine::Settings& settings) override {
    engine::Call changed = call;
    if (call.name() == "conv_data_gradient") {
      pb::Shape before = call.attributes.integers("before");
      before.back() = 0;
      changed.attributes.set("before", before);
    }
    return Rounding::candidates(changed, settings);
  }
};

// Takes every compound op and every fusion, in fp64.
class Greedy : public oracle::ReferenceDevice {
 public:
  using ReferenceDevice::ReferenceDevice;
  [[nodiscard]] bool has_kernel(const engine::Call& call,
                                const engine::Settings& /*settings*/) const override {
    return !call.update;
  }
};

// Has no kernel for the primitive "gather".
class Lacking : public Rounding {
 public:
  using Rounding::Rounding;
  [[nodiscard]] bool has_kernel(const engine::Call& call,
                                const engine::Settings& settings) const override {
    return call.name() != "gather" && Rounding::has_kernel(call, settings);
  }
};

// Each candidate for a convolution or a matrix product changes the factors of its products in one
// way.
class ChangedFactors : public Rounding {
 public:
  // Takes a value, its tensor and its place in that tensor's buffer.
  using Change = std::function<double(double, const engine::Tensor&, int64_t)>;

  ChangedFactors(int32_t index, std::vector<Change> changes)
      : Rounding(index, 1), changes_(std::move(changes)) {}

  // The products of attention are reached through its expansion.
  [[nodiscard]] bool has_kernel(const engine::Call& call,
                                const engine::Settings& settings) const override {
    return !call.name().starts_with("attention") && Rounding::has_kernel(call, settings);
  }

  [[nodiscard]] engine::Candidates candidates(const engine::Call& call,
                                              const engine::Settings& settings) override {
    if (!is_product(call)) {
      return Rounding::candidates(call, settings);
    }
    engine::Candidates candidates;
    for (const Change& change : changes_) {
      candidates.push_back(engine::only(with_changed_factors(call, change)).front());
    }
    return candidates;
  }

 private:
  // It changes copies, since the factors may overlap each other or the addend.
  static engine::Kernel with_changed_factors(const engine::Call& call, const Change& change) {
    engine::Kernel kernel = oracle::reference_kernel(call);
    kernel.run = [call, change](engine::Frame frame) {
      engine::Call changed = call;
      std::vector<void*> addresses(frame.addresses.begin(), frame.addresses.end());
      std::array<std::vector<float>, 2> copies;
      for (size_t i = 0; i < copies.size(); ++i) {
        const engine::Tensor& factor = call.inputs[i];
        for (int64_t at = 0; at < factor.span(); ++at) {
          const double value = change(frame.at<float>(factor)[at], factor, factor.offset + at);
          copies[i].push_back(static_cast<float>(value));
        }
        changed.inputs[i].buffer = static_cast<engine::BufferId>(addresses.size());
        changed.inputs[i].offset = 0;
        addresses.push_back(copies[i].data());
      }
      frame.addresses = addresses;
      oracle::reference_kernel(changed).run(frame);
    };
    return kernel;
  }

  std::vector<Change> changes_;
};

// The most that TF32 can take from a factor, as a share of it.
constexpr double tf32_error = 0x1p-10;

// Its first candidate takes that much from every factor. The others come in pairs: one moves each
// factor that far in a random direction, and the next moves it in the opposite one.
class Tf32Bounds : public ChangedFactors {
 public:
  Tf32Bounds(int32_t index, int32_t /*threads*/) : ChangedFactors(index, extremes()) {}

 private:
  static std::vector<Change> extremes() {
    std::vector<Change> changes{[](double value, auto&, auto) { return value * (1 - tf32_error); }};
    for (int n = 0; n + 1 < testing::tf32_bounds; ++n) {
      changes.emplace_back([n](double value, const engine::Tensor& tensor, int64_t i) {
        const bool up = (pb::Random(n / 2).fork(tensor.buffer).uniform(i) < 0.5F) == (n % 2 == 0);
        return value * (up ? 1 + tf32_error : 1 - tf32_error);
      });
    }
    return changes;
  }
};

// Tensor cores that round their factors, ones that cut them off, and ones that are wrong by 1%.
class Tf32 : public ChangedFactors {
 public:
  Tf32(int32_t index, int32_t /*threads*/)
      : ChangedFactors(index, {cut_after_adding(0x1000), cut_after_adding(0),
                               [](double value, auto&, auto) { return value * 1.005; }}) {}

 private:
  static Change cut_after_adding(uint32_t half) {
    return [half](double value, auto&, auto) {
      const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
      return std::bit_cast<float>((bits + half) & ~0x1fffU);
    };
  }
};

// Offers each dense layer a slow kernel, two that do not apply, two that fail, and a fast one, on a
// clock that the kernels advance themselves.
class Tunable : public Rounding {
 public:
  using Rounding::Rounding;
  [[nodiscard]] engine::Candidates candidates(const engine::Call& call,
                                              const engine::Settings& settings) override {
    if (call.name() != "matmul") {
      return Rounding::candidates(call, settings);
    }
    const auto taking = [this](const char* name, double seconds) {
      const engine::Kernel kernel{name, [=, this](const engine::Frame&) { clock_ += seconds; }};
      return engine::only(kernel).front();
    };
    return {
        taking("slow", 0.03),
        {"absent", []() -> engine::Kernel { throw pb::Unsupported("not here"); }},
        engine::only({"declines", [](const engine::Frame&) { throw pb::Unsupported("no"); }})[0],
        {"broken", []() -> engine::Kernel { throw pb::Error("it does not compile"); }},
        engine::only({"fails", [this](const engine::Frame&) { fail(); }})[0],
        taking("fast", 0.02),
        taking("as fast within noise", 0.0199)};
  }
  [[nodiscard]] double seconds_of(const std::function<void()>& work) override {
    clock_ = 0;
    work();
    return clock_;
  }

 private:
  virtual void fail() { throw pb::Error("it does not launch"); }

  double clock_ = 0;
};

// Offers two candidates for each convolution and matrix product, and counts what tuning costs.
class Counting : public Rounding {
 public:
  using Rounding::Rounding;
  [[nodiscard]] engine::Candidates candidates(const engine::Call& call,
                                              const engine::Settings& settings) override {
    if (!is_product(call)) {
      return Rounding::candidates(call, settings);
    }
    // x or dy, in each pass of a convolution.
    const auto batch = static_cast<double>(call.inputs[0].shape[0]);
    const auto run = [this, batch](const engine::Frame& /*frame*/) {
      ++counts_["runs"];
      counts_["samples"] += batch;
    };
    return {engine::only({"first", run})[0], engine::only({"second", run})[0]};
  }
  [[nodiscard]] double seconds_of(const std::function<void()>& work) override {
    work();
    return 0.02;
  }
  void read_counters(const pb::Report& report) override {
    for (const auto& [name, count] : counts_) {
      report.metric(name, count);
    }
  }

 private:
  std::map<std::string, double> counts_;
};

// Its kernel that fails takes the device with it.
class Fragile : public Tunable {
 public:
  using Tunable::Tunable;
  void zero(void* target, uint64_t bytes) override {
    if (lost_) {
      throw pb::Error("the context is gone");
    }
    Tunable::zero(target, bytes);
  }

 private:
  void fail() override {
    lost_ = true;
    throw pb::Error("an illegal address");
  }

  bool lost_ = false;
};

// None of its kernels for a dense layer runs.
class Hopeless : public Tunable {
 public:
  using Tunable::Tunable;
  [[nodiscard]] engine::Candidates candidates(const engine::Call& call,
                                              const engine::Settings& settings) override {
    engine::Candidates all = Tunable::candidates(call, settings);
    std::erase_if(all, [](const engine::Candidate& each) {
      return each.name == "slow" || each.name.find("fast") != std::string::npos;
    });
    return all;
  }
};

}  // namespace

PB_PLUGIN("rounding", "1.0", engine::backend<Rounding>("rounding", ""),
          engine::backend<Faulty>("faulty", ""), engine::backend<Tunable>("tunable", "", true),
          engine::backend<Greedy>("greedy", ""), engine::backend<Lacking>("lacking", ""),
          engine::backend<Counting>("counting", "", true),
          engine::backend<Fragile>("fragile", "", true),
          engine::backend<Hopeless>("hopeless", "", true),
          engine::backend<Tf32Bounds>("tf32_bounds", ""), engine::backend<Tf32>("tf32", ""))

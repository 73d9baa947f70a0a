// Components that stand in for bad hardware: at some call they flip one bit, or grow slow.
#include <bit>
#include <chrono>
#include <plugbench/layer.hpp>
#include <plugbench/model.hpp>
#include <plugbench/network.hpp>
#include <plugbench/optimizer.hpp>

namespace {

class Fault {
 public:
  explicit Fault(const pb::Options& options)
      : place_(options.text("place")),
        first_(options.integer("call")),
        last_(first_ + options.integer("calls") - 1) {}

  // Flips the lowest bit of a value, which is another one each time.
  void strike(const char* place, float* values, int64_t count) {
    calls_ += place_ == place ? 1 : 0;
    if (place_ == place && calls_ >= first_ && calls_ <= last_) {
      float& value = values[calls_ % count];
      value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) ^ 1U);
    }
  }

 private:
  std::string place_;
  int64_t first_;
  int64_t last_;
  int64_t calls_ = 0;
};

// The identity.
class Wire {
 public:
  explicit Wire(const pb::Options& options)
      : fault_(options), slow_after_seconds_(options.real("slow_after")) {}

  static pb::LayerPlan plan(const pb::LayerRequest& request) {
    return {"a copy", pb::Tensor(request.inputs[0]).shape()};
  }
  void forward(const pb::Context& /*context*/, const pb::LayerCall& call) {
    copy(call.inputs[0], *call.output, "forward");
    dawdle();
  }
  static pb::Node expand(pb::Graph& g, const std::vector<pb::Node>& inputs) {
    return g.multiply(inputs[0], g.scalar(1));
  }
  void backward(const pb::Context& /*context*/, const pb::LayerCall& call) {
    copy(*call.output_gradient, call.input_gradients[0], "backward");
  }

 private:
  using Clock = std::chrono::steady_clock;

  void copy(const PbTensor& from, const PbTensor& to, const char* place) {
    const pb::Tensor source(from);
    if (source.type() == pb::float32) {
      std::copy_n(source.data<const float>(), source.count(), pb::Tensor(to).data<float>());
      fault_.strike(place, pb::Tensor(to).data<float>(), source.count());
    } else {
      std::copy_n(source.data<const double>(), source.count(), pb::Tensor(to).data<double>());
    }
  }

  // A call then takes 2 ms, and 4 ms once the time has come.
  void dawdle() const {
    const auto now = Clock::now();
    const bool is_late = now - made_ > std::chrono::duration<double>(slow_after_seconds_);
    while (slow_after_seconds_ > 0 &&
           Clock::now() - now < std::chrono::milliseconds(is_late ? 4 : 2)) {
    }
  }

  Fault fault_;
  double slow_after_seconds_;
  Clock::time_point made_ = Clock::now();
};

void describe(pb::Graph& g, const pb::Options& options) {
  pb::Node x = g.dropout(g.relu(g.batch_norm(g.dense(g.input("input"), 16, "fc1"))), 0.25);
  x = pb::add_layer(g, Wire(options), {x}, "wire");
  x = g.dense(x, 3, "fc2");
  g.output("logits", x);
  g.minimize(g.softmax_cross_entropy(x, g.input("target")));
}

class FlakyOptimizer {
 public:
  explicit FlakyOptimizer(const pb::Options& options) : fault_(options) {}

  [[nodiscard]] static int64_t state_count() { return 0; }
  void update(const pb::Context& context, const pb::Update& update) const {
    for (int64_t i = 0; i < update.count; ++i) {
      update.weights[i] -= 0.01F * context.state->learning_rate_factor * update.gradient[i];
    }
    if (std::string(update.name) == "fc1.weight") {
      fault_.strike("update", update.weights, update.count);
    }
  }

 private:
  mutable Fault fault_;
};

// Fits some numbers to the first inputs.
class FlakyModel {
 public:
  static constexpr int64_t count = 5;

  explicit FlakyModel(const PbModelRequest& request)
      : request_(request), fault_(pb::Options(request.options)) {}

  [[nodiscard]] static pb::ModelInfo info() {
    return {count, count, 0, {{"means", {count}}}, {{"gaps", {count}}}};
  }
  void prepare() {}
  void step(const PbStep& step) {
    const auto* inputs = static_cast<const float*>(step.fields[0].data);
    double loss = 0;
    for (int64_t i = 0; i < count; ++i) {
      gaps_[i] = weights_[i] - inputs[i];
      loss += gaps_[i] * gaps_[i] / 2;
    }
    fault_.strike("forward", gaps_.data(), count);
    if (step.phase == PB_PHASE_TRAIN) {
      *step.loss = loss;
      PbContext context = *request_.context;
      const PbStepState state{PB_STEP_STATE_SIZE,
                              step.index,
                              1,
                              static_cast<float>(step.learning_rate_factor),
                              1,
                              1,
                              0};
      context.state = &state;
      const PbUpdate update{PB_UPDATE_SIZE, "means", 1, count, weights_.data(), gaps_.data()};
      pb::call(request_.optimizer_table->update, request_.optimizer, &context, &update);
    }
  }
  void read(int32_t what, int64_t /*index*/, float* values) const {
    std::ranges::copy(what == PB_READ_WEIGHT ? weights_ : gaps_, values);
  }

 private:
  PbModelRequest request_;
  Fault fault_;
  std::array<float, count> weights_{1, 2, 3, 4, 5};
  std::array<float, count> gaps_{};
};

pb::Component with_fault(pb::Component component) {
  return component.option(pb::text("place", "forward, backward or update").defaults_to("nowhere"))
      .option(pb::integer("call", "the first that flips a bit").defaults_to("1"))
      .option(pb::integer("calls", "how many do").defaults_to("1"));
}

constexpr const char* defaults =
    "dataset: {type: synthetic, shape: [8], classes: 3}\nbatch_size: 4";

}  // namespace

PB_PLUGIN(
    "flaky", "1.0",
    with_fault(pb::network<describe>("flaky_net", "a network with a bad wire"))
        .option(pb::real("slow_after", "the seconds after which it slows down").defaults_to("0"))
        .defaults(defaults),
    with_fault(pb::model<FlakyModel>("flaky_model", "a whole model")).defaults(defaults),
    with_fault(pb::optimizer<FlakyOptimizer>("flaky_sgd", "plain descent")))

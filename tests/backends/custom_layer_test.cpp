#include <doctest/doctest.h>

#include <cmath>
#include <numeric>
#include <plugbench/layer.hpp>
#include <plugbench/random.hpp>
#include <span>

#include "tests/backends/agreement.hpp"
#include "tests/backends/custom_layers.hpp"

using namespace testing;

namespace {

// y = tanh(x w^T), in fp32 alone. With `Loss`, it goes on to the mean squared error.
template <bool Loss>
class Squash {
 public:
  static constexpr uint64_t flags = Loss ? PB_LAYER_ENDS_IN_LOSS : 0;
  static constexpr int64_t outputs = 4;

  pb::LayerPlan plan(const pb::LayerRequest& request) {
    if (request.type != pb::float32) {
      throw pb::Unsupported("it has only fp32");
    }
    rows_ = request.inputs[0].shape[0];
    width_ = pb::Tensor(request.inputs[0]).row_count();
    const uint64_t bytes = rows_ * outputs * sizeof(float);
    return {"squash",
            {rows_, outputs},
            {{"fc.weight", {outputs, width_}, pb::uniform(0.3)}},
            outputs * width_,
            bytes,
            bytes};
  }

  void forward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    compute(call, static_cast<float*>(call.saved));
    std::copy_n(static_cast<float*>(call.saved), rows_ * outputs,
                pb::Tensor(*call.output).data<float>());
  }

  void backward(const pb::Context& context, const pb::LayerCall& call) const {
    auto* y = static_cast<float*>(Loss ? context.workspace : call.saved);
    const float* x = pb::Tensor(call.inputs[0]).data<float>();
    const float* w = pb::Tensor(call.parameters[0]).data<float>();
    auto* dx = pb::Tensor(call.input_gradients[0]).data<float>();
    auto* dw = pb::Tensor(call.parameter_gradients[0]).data<float>();
    std::fill_n(dx, rows_ * width_, 0.0F);
    std::fill_n(dw, outputs * width_, 0.0F);
    if (Loss) {
      compute(call, y);
    }
    for (int64_t i = 0; i < rows_ * outputs; ++i) {
      float dy = 0;
      if (Loss) {
        const double share = call.loss_weight / static_cast<double>(rows_ * outputs);
        const float error = y[i] - pb::Tensor(call.inputs[1]).data<float>()[i];
        *call.loss += share * error * error;
        dy = static_cast<float>(2 * share * error);
      } else {
        dy = pb::Tensor(*call.output_gradient).data<float>()[i];
      }
      for (int64_t k = 0; k < width_; ++k) {
        dx[i / outputs * width_ + k] += dy * (1 - y[i] * y[i]) * w[i % outputs * width_ + k];
        dw[i % outputs * width_ + k] += dy * (1 - y[i] * y[i]) * x[i / outputs * width_ + k];
      }
    }
  }

  static pb::Node expand(pb::Graph& g, const std::vector<pb::Node>& inputs) {
    const pb::Node y =
        g.tanh(g.dense(inputs[0], outputs, pb::Spec("fc").no_bias().weights(pb::uniform(0.3))));
    return Loss ? g.l2_loss(y, inputs[1]) : y;
  }

 private:
  void compute(const pb::LayerCall& call, float* y) const {
    const float* x = pb::Tensor(call.inputs[0]).data<float>();
    const float* w = pb::Tensor(call.parameters[0]).data<float>();
    for (int64_t i = 0; i < rows_ * outputs; ++i) {
      float sum = 0;
      for (int64_t k = 0; k < width_; ++k) {
        sum += x[i / outputs * width_ + k] * w[i % outputs * width_ + k];
      }
      y[i] = std::tanh(sum);
    }
  }

  int64_t rows_ = 0;
  int64_t width_ = 0;
};

struct WithoutExpansion {
  static pb::LayerPlan plan(const pb::LayerRequest& /*request*/) {
    throw pb::Unsupported("it runs only on a GPU");
  }
  static void forward(const pb::Context& /*context*/, const pb::LayerCall& /*call*/) {}
};

// Loses the last of its results, and of its weight's gradient.
template <bool Loss>
class Hasty : public Squash<Loss> {
 public:
  void forward(const pb::Context& context, const pb::LayerCall& call) const {
    Squash<Loss>::forward(context, call);
    const pb::Tensor y(*call.output);
    y.data<float>()[y.count() - 1] = 0;
  }
  void backward(const pb::Context& context, const pb::LayerCall& call) const {
    Squash<Loss>::backward(context, call);
    const pb::Tensor dw(call.parameter_gradients[0]);
    dw.data<float>()[dw.count() - 1] = 0;
  }
};

// x less its mean over the batch, in any type, and with no expansion.
struct Centre {
  static pb::LayerPlan plan(const pb::LayerRequest& request) {
    return {"centre", {request.inputs[0].shape[0], 1}};
  }
  static void forward(const pb::Context& /*context*/, const pb::LayerCall& call) {
    const pb::Tensor x(call.inputs[0]);
    pb::dispatch<float, double>(x.type(), [&]<class T>(T) {
      const std::span values(x.data<T>(), x.count());
      const T mean = std::accumulate(values.begin(), values.end(), T{0}) / T(values.size());
      std::ranges::transform(values, pb::Tensor(*call.output).data<T>(),
                             [mean](T value) { return value - mean; });
    });
  }
};

// y = gain * x * mask, in any type and with no expansion. Its mistakes are the same in fp64.
struct Gain {
  double input_gradient_factor = 1;
  double gain_gradient_factor = 1;
  // The share of the rows that each step drops, and that of the steps that drop them all.
  float row_rate = 0;
  float step_rate = 0;

  static pb::LayerPlan plan(const pb::LayerRequest& request) {
    return {"gain", pb::Tensor(request.inputs[0]).shape(), {{"gain", {1}, pb::constant(0.7)}}};
  }
  [[nodiscard]] double mask(const pb::Context& context, const pb::Tensor& x, int64_t i) const {
    const pb::Random random = pb::Random(context.seed).fork(context.state->step);
    const int64_t row = context.replica * x.length(0) + i / x.row_count();
    const bool kept = random.uniform(row + 1) >= row_rate && random.uniform(0) >= step_rate;
    return kept ? 1 + 0.1 * static_cast<double>(context.state->step + context.state->update) : 0;
  }
  void forward(const pb::Context& context, const pb::LayerCall& call) const {
    const pb::Tensor x(call.inputs[0]);
    const float gain = *pb::Tensor(call.parameters[0]).data<float>();
    pb::dispatch<float, double>(x.type(), [&]<class T>(T) {
      for (int64_t i = 0; i < x.count(); ++i) {
        pb::Tensor(*call.output).data<T>()[i] = T(mask(context, x, i) * gain * x.data<T>()[i]);
      }
    });
  }
  void backward(const pb::Context& context, const pb::LayerCall& call) const {
    const pb::Tensor x(call.inputs[0]);
    const float gain = *pb::Tensor(call.parameters[0]).data<float>();
    double sum = 0;
    pb::dispatch<float, double>(x.type(), [&]<class T>(T) {
      for (int64_t i = 0; i < x.count(); ++i) {
        const double dy = mask(context, x, i) * pb::Tensor(*call.output_gradient).data<T>()[i];
        pb::Tensor(call.input_gradients[0]).data<T>()[i] = T(input_gradient_factor * gain * dy);
        sum += dy * x.data<T>()[i];
      }
    });
    *pb::Tensor(call.parameter_gradients[0]).data<float>() =
        static_cast<float>(gain_gradient_factor * sum);
  }
};

// Its kernels and its expansion are one and the same Gain.
struct Wrapped : Gain {
  static constexpr uint64_t flags = PB_LAYER_FLAT_NAMES;
  [[nodiscard]] pb::Node expand(pb::Graph& g, const std::vector<pb::Node>& inputs) const {
    return pb::add_layer(g, Gain(*this), inputs);
  }
};

struct Boastful : Squash<false> {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the SDK calls it by type
  pb::LayerPlan plan(const pb::LayerRequest& request) {
    pb::LayerPlan result = Squash::plan(request);
    result.forward_macs *= 100;
    return result;
  }
};

// Gives 0 for any inputs, or else counts those that are not 0.
struct Counter {
  bool counts;

  static pb::LayerPlan plan(const pb::LayerRequest& request) {
    return {"counter", pb::Tensor(request.inputs[0]).shape()};
  }
  void forward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    const pb::Tensor x(call.inputs[0]);
    std::transform(x.data<float>(), x.data<float>() + x.count(),
                   pb::Tensor(*call.output).data<float>(),
                   [this](float value) { return counts && value != 0 ? 1.0F : 0.0F; });
  }
};

// With `dead`, ReLUs leave the layer nothing but zeros for its input and its gradient.
template <class Layer>
std::string complaints_about(const Layer& layer, int64_t batch = 8, bool dead = false) {
  Backend cpu("cpu");
  const Network one{{{"input", pb::float32, {5}}, pb::labels("target", 3)},
                    [&](pb::Graph& g) {
                      const pb::Spec spec = pb::Spec().bias(pb::constant(dead ? -100 : 0.5));
                      pb::Node x = g.relu(g.dense(g.input("input"), 6, spec));
                      x = g.relu(g.dense(pb::add_layer(g, layer, {x}, "odd"), 7, spec));
                      g.minimize(g.softmax_cross_entropy(g.dense(x, 3), g.input("target")));
                    },
                    batch};
  return verify_step(cpu, one, {.replica = 1, .optimizer = sgd(0.1, 0)});
}

template <class Inner = Squash<false>, class Last = Squash<true>>
Network network(int64_t batch = 3) {
  return {{{"input", pb::float32, {2, 3, 3}}, {"target", pb::float32, {4}}},
          [](pb::Graph& g) {
            const pb::Node x =
                pb::add_layer(g, Inner(), {g.conv(g.input("input"), 3, {2, 2})}, "inner");
            g.minimize(pb::add_layer(g, Last(), {x, g.input("target")}), 3);
          },
          batch};
}

int64_t custom_kernels(const Session& session) {
  return std::ranges::count(session.info().kernels, "squash", &pb::KernelInfo::implementation);
}

}  // namespace

TEST_CASE("custom layers agree with their expansions") {
  Backend cpu("cpu");
  CHECK(compare_step(cpu, network(), {}) == "");
  CHECK(compare_training(cpu, network(), {.optimizer = sgd(0.1, 0.9)}, true) == "");
  Session session(cpu, network());
  // A forward and a backward call, and one call for the layer that ends in the loss.
  CHECK(custom_kernels(session) == 3);
  CHECK(session.weights().contains("inner.fc.weight"));
  CHECK(session.weights().contains("fc.weight"));
}

TEST_CASE("custom layers are verified on batches that their oracles could not afford") {
  Backend cpu("cpu");
  for (const int64_t batch : {1, 251, 252, 502, 20001}) {
    INFO(batch);
    CHECK(verify_step(cpu, network(batch), {.optimizer = sgd(0.1, 0.9)}) == "");
    CHECK(verify_step(cpu, network(batch), {.phase = PB_PHASE_INFER}) == "");
    CHECK(verify_step(cpu, network<Hasty<false>>(batch), {})
              .starts_with("layer 'inner', forward: 'squash' gave 0 for the result at [" +
                           std::to_string(batch - 1) + ", 3]"));
    CHECK(verify_step(cpu, network<Squash<false>, Hasty<true>>(batch), {}) ==
          doctest::Contains("backward: 'squash' gave a gradient of fc.weight"));
  }
}

TEST_CASE("a layer whose rows depend on one another is verified if fp64 can do the whole batch") {
  Backend cpu("cpu");
  const auto centred = [](int64_t batch) {
    return Network{{{"input", pb::float32, {1}}},
                   [](pb::Graph& g) {
                     g.output("y", g.tanh(pb::add_layer(g, Centre(), {g.input("input")}, "odd")));
                   },
                   batch};
  };
  CHECK(verify_step(cpu, centred(100), {.phase = PB_PHASE_INFER}) == "");
  CHECK(verify_step(cpu, centred(1000), {.phase = PB_PHASE_INFER}) == "");
  CHECK(verify_step(cpu, centred(2'000'001), {.phase = PB_PHASE_INFER})
            .starts_with("layer 'odd': it has no oracle: a row's results depend"));
}

TEST_CASE("a layer that depends on the step, the row and the replica is verified") {
  for (const int64_t batch : {8, 300}) {
    CHECK(complaints_about(Gain{}, batch) == "");
    CHECK(complaints_about(Gain{.row_rate = 0.3F}, batch) == "");
    CHECK(complaints_about(Gain{.step_rate = 0.6F}, batch) == "");
  }
}

TEST_CASE("a gradient that is wrong in every precision fails its finite differences") {
  using doctest::Contains;
  for (const bool dead : {false, true}) {
    CHECK(complaints_about(Gain{}, 8, dead) == "");
    CHECK(complaints_about(Gain{1.05, 1}, 8, dead)
              .starts_with("layer 'odd': the gradient of input 1 predicts"));
    CHECK(complaints_about(Gain{1, 1.05}, 8, dead) == Contains("the gradient of gain predicts"));
    CHECK(complaints_about(Gain{0, 0}, 8, dead)
              .starts_with("layer 'odd', backward: 'gain' gives 0 for every gradient"));
  }
  CHECK(complaints_about(Wrapped{}) == "");
  CHECK(complaints_about(Wrapped{{1, 1.05}}) == Contains("finite differences give"));
}

TEST_CASE("a fault in a layer is found where its own operands are all zero") {
  CHECK(complaints_about(Squash<false>(), 8, true) == "");
  CHECK(complaints_about(Hasty<false>(), 8, true) == doctest::Contains("'squash' gave 0"));
}

TEST_CASE("a layer that claims more work than its expansion has is not verified") {
  CHECK(complaints_about(Boastful()) ==
        doctest::Contains("claims 2400 multiply-adds for a sample, and its expansion has 24"));
}

TEST_CASE("a layer that counts wrong steps must be able to find one") {
  Backend cpu("cpu");
  const auto complaints = [&](bool counts) {
    const Network counted{{{"input", pb::float32, {4}}}, [=](pb::Graph& g) {
                            const pb::Node y = g.tanh(g.input("input"));
                            g.output("errors.odd", pb::add_layer(g, Counter{counts}, {y}, "odd"));
                          }};
    return verify_step(cpu, counted, {.phase = PB_PHASE_INFER});
  };
  CHECK(complaints(true) == "");
  CHECK(complaints(false) == doctest::Contains("finds nothing wrong with random inputs"));
}

TEST_CASE("an expansion runs without fusion and a note says when it had to") {
  Backend cpu("cpu");
  Session unfused(cpu, network(), {.flags = 0});
  CHECK(custom_kernels(unfused) == 0);
  CHECK(unfused.report().notes.empty());

  Backend reference("reference");
  Session declined(reference, network());
  CHECK(custom_kernels(declined) == 0);
  CHECK(declined.report().notes.at(0) ==
        "layer 'inner': it has only fp32; its expansion into other ops ran");
}

TEST_CASE("a custom layer's table that was left unfilled is refused") {
  Backend cpu("cpu");
  const PbLayerInterface table{};
  const Network unfilled{{}, [&](pb::Graph& g) { g.layer(&table, nullptr, {}, ""); }};
  CHECK_THROWS_WITH(Session(cpu, unfilled), doctest::Contains("needs its `size`"));
}

TEST_CASE("a custom layer that declines and has no expansion is unsupported") {
  Backend cpu("cpu");
  const Network stuck{{{"input", pb::float32, {2}}}, [](pb::Graph& g) {
                        g.output("y",
                                 pb::add_layer(g, WithoutExpansion(), {g.input("input")}, "odd"));
                      }};
  CHECK_THROWS_WITH(Session(cpu, stuck, {.phase = PB_PHASE_INFER}),
                    "layer 'odd': it runs only on a GPU");
}

namespace {

struct ExpandedLowRank : LowRank {
  static pb::Node expand(pb::Graph& g, const std::vector<pb::Node>& inputs) {
    const int64_t width = g.shape(inputs[0])[1];
    const pb::Node first = g.parameter({width, width}, pb::Spec("first").weights(pb::uniform(0.5)));
    return g.matmul(g.linear(inputs[0], first),
                    g.parameter({width, outputs}, pb::Spec("second").weights(pb::uniform(0.5))));
  }
};

struct ExpandedFork : Fork {
  static std::array<pb::Node, 2> expand(pb::Graph& g, const std::vector<pb::Node>& inputs) {
    const pb::Node squares = g.multiply(inputs[0], inputs[0]);
    const pb::Node sums = g.reshape(g.reduce_sum(squares, {1}), {-1, 1});
    return {g.multiply(inputs[0], inputs[1]), sums};
  }
};

// Batch norm of one channel of the dataset, in fp32 alone.
struct Standardize {
  std::string fault;

  static pb::LayerPlan plan(const pb::LayerRequest& request) {
    if (request.type != pb::float32) {
      throw pb::Unsupported("it has only fp32");
    }
    pb::LayerPlan plan{"standardize",
                       {request.inputs[0].shape[0], 1},
                       {{"bn.weight", {1}, pb::constant(1)}, {"bn.bias", {1}, pb::constant(0)}}};
    plan.saved_bytes = plan.output_shape[0] * sizeof(float);
    plan.states = {{"bn.running_mean", {1}, pb::constant(0)},
                   {"bn.running_var", {1}, pb::constant(1)}};
    return plan;
  }
  void forward(const pb::Context& context, const pb::LayerCall& call) const {
    const std::span x(pb::Tensor(call.inputs[0]).data<float>(), call.inputs[0].shape[0]);
    float& running_mean = *pb::Tensor(call.states[0]).data<float>();
    float& running_variance = *pb::Tensor(call.states[1]).data<float>();
    double mean = running_mean;
    double variance = running_variance;
    if (context.phase == PB_PHASE_TRAIN) {
      const auto rows = static_cast<double>(x.size());
      mean = std::accumulate(x.begin(), x.end(), 0.0) / rows;
      variance = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / rows - mean * mean;
      const double unbiased = fault == "biased" ? variance : variance * rows / (rows - 1);
      running_mean += static_cast<float>(0.1 * (mean - running_mean));
      running_variance += static_cast<float>(0.1 * (unbiased - running_variance));
    }
    auto* plain = static_cast<float*>(call.saved);
    for (size_t i = 0; i < x.size(); ++i) {
      plain[i] = static_cast<float>((x[i] - mean) / std::sqrt(variance + 1e-5));
      pb::Tensor(*call.output).data<float>()[i] =
          plain[i] * *pb::Tensor(call.parameters[0]).data<float>() +
          *pb::Tensor(call.parameters[1]).data<float>();
    }
  }
  static void backward(const pb::Context& /*context*/, const pb::LayerCall& call) {
    const std::span dy(pb::Tensor(*call.output_gradient).data<float>(), call.output->shape[0]);
    *pb::Tensor(call.parameter_gradients[0]).data<float>() =
        std::inner_product(dy.begin(), dy.end(), static_cast<float*>(call.saved), 0.0F);
    *pb::Tensor(call.parameter_gradients[1]).data<float>() =
        std::accumulate(dy.begin(), dy.end(), 0.0F);
  }
  static pb::Node expand(pb::Graph& g, const std::vector<pb::Node>& inputs) {
    return g.batch_norm(inputs[0], "bn");
  }
};

Network classifier(const std::function<pb::Node(pb::Graph&, pb::Node)>& body, int64_t batch = 7,
                   int64_t width = 4) {
  return {{{"input", pb::float32, {width}}, pb::labels("target", 3)},
          [body](pb::Graph& g) {
            const pb::Node logits = g.dense(body(g, g.input("input")), 3);
            g.minimize(g.softmax_cross_entropy(logits, g.input("target")));
          },
          batch};
}

template <class Dense>
Network products(const std::string& fault = "", int64_t batch = 7) {
  return classifier([=](pb::Graph& g, pb::Node x) { return with_products<Dense>(g, x, fault); },
                    batch);
}

// `used` has a bit for each output that the loss depends on.
template <class Layer>
Network forked(const std::string& fault = "", int used = 3, int64_t batch = 7) {
  return classifier(
      [=](pb::Graph& g, pb::Node x) {
        const pb::Node gains = g.parameter({5}, pb::Spec("gains").weights(pb::uniform(1)));
        const auto [scaled, sums] = pb::add_layer(g, Layer{fault}, {g.dense(x, 5), gains}, "fork");
        return used == 3 ? g.concat({scaled, sums}) : (used == 1 ? scaled : sums);
      },
      batch);
}

Network echoing(const std::string& fault = "", int64_t batch = 7) {
  return classifier(
      [=](pb::Graph& g, pb::Node x) {
        return pb::add_layer(g, Echo{fault}, {g.dense(x, 2)}, "echo");
      },
      batch);
}

Network standardized(const std::string& fault = "", int64_t batch = 7) {
  return classifier(
      [=](pb::Graph& g, pb::Node x) { return pb::add_layer(g, Standardize{fault}, {x}, "norm"); },
      batch, 1);
}

// The reason that the layer gives for declining a host of the first release.
template <class Layer>
std::string refusal_of_an_old_host() {
  const int64_t shape[] = {2, 4};
  const PbTensor input{nullptr, {PB_DEVICE_CPU, 0}, 2, pb::float32, shape};
  const PbContext context = pb::serial_context();
  // Whatever lies past `size` is not the host's.
  const PbLayerRequest request{
      PB_SIZE_THROUGH(PbLayerRequest, type), &context, 1, &input, pb::float32, ~uint64_t{0}};
  const PbLayerInterface table = pb::detail::LayerAdapter<Layer>::table();
  pb::detail::LayerAdapter<Layer> layer({});
  const PbLayerPlan* plan = nullptr;
  try {
    pb::call(table.plan, &layer, &request, &plan);
  } catch (const pb::Error& error) {
    return error.status() == PB_UNSUPPORTED ? error.what() : "";
  }
  return "";
}

}  // namespace

TEST_CASE("layers that call the back end's matmul agree with their expansions") {
  Backend cpu("cpu");
  Backend reference("reference");
  CHECK(compare_step(reference, products<ExpandedLowRank>(), {}) == "");
  for (const int64_t batch : {1, 7, 300}) {
    CHECK(compare_step(cpu, products<ExpandedLowRank>("", batch), {}) == "");
  }
  CHECK(compare_training(cpu, products<LowRank>(), {.optimizer = sgd(0.1, 0.9)}, true) == "");
  Backend narrow(test_plugins() + "/own_bf16.so", "own_bf16");
  CHECK(verify_step(narrow, products<ExpandedLowRank>(), {.precision = PB_PRECISION_BF16}) == "");
}

TEST_CASE("a product that is declared or called wrongly is found") {
  using doctest::Contains;
  Backend cpu("cpu");
  CHECK(verify_step(cpu, products<ExpandedLowRank>("transposed"), {})
            .starts_with("layer 'low', backward: 'low rank' gave"));
  CHECK(verify_step(cpu, products<LowRank>("transposed"), {}) ==
        Contains("the gradient of input 1 predicts"));
  CHECK_THROWS_WITH(Session(cpu, products<LowRank>("no_such_product")).train(),
                    "layer 'low', forward: it asked for product 6, but its plan has 6");
  CHECK_THROWS_WITH(Session(cpu, products<LowRank>("unaligned")).train(),
                    Contains("the operand y of product 0 is not aligned to 32 bytes"));
  Backend narrow(test_plugins() + "/own_bf16.so", "own_bf16");
  CHECK_THROWS_WITH(
      Session(narrow, products<LowRank>("master"), {.precision = PB_PRECISION_BF16}).train(),
      Contains("takes bfloat16, bfloat16 and bfloat16, not bfloat16, float32 and bfloat16"));
}

TEST_CASE("a layer with several outputs agrees with its expansion, whichever are used") {
  Backend cpu("cpu");
  Backend reference("reference");
  CHECK(compare_step(reference, forked<ExpandedFork>(), {}) == "");
  CHECK(compare_step(cpu, forked<ExpandedFork>("", 3, 300), {}) == "");
  for (const int used : {1, 2, 3}) {
    INFO(used);
    CHECK(compare_step(cpu, forked<Fork>("", used), {}) == "");
  }
  CHECK(compare_step(cpu, forked<ExpandedFork>("", 1), {}) == "");
  CHECK(verify_step(cpu, forked<ExpandedFork>(), {.phase = PB_PHASE_INFER}) == "");
}

TEST_CASE("a fault in a layer's second output or its gradient is found") {
  using doctest::Contains;
  Backend cpu("cpu");
  for (const int32_t phase : {PB_PHASE_TRAIN, PB_PHASE_INFER}) {
    CHECK(verify_step(cpu, forked<ExpandedFork>("second_output"), {.phase = phase}) ==
          Contains("for output 2 at"));
  }
  CHECK(verify_step(cpu, forked<ExpandedFork>("second_gradient"), {}) ==
        Contains("for the gradient of input 1 at"));
  CHECK(verify_step(cpu, forked<Fork>("second_gradient"), {}) ==
        Contains("the gradient of input 1 predicts"));
}

TEST_CASE("a layer's state lasts from step to step, and is saved and loaded as a statistic") {
  const Network network{
      {{"input", pb::float32, {1}}},
      [](pb::Graph& g) { g.output("y", pb::add_layer(g, Echo(), {g.input("input")}, "echo")); },
      2};
  for (const char* name : {"cpu", "reference"}) {
    Backend backend(name);
    Session session(backend, network, {.phase = PB_PHASE_INFER});
    CHECK(session.info().parameters == 1);
    CHECK(session.info().weights.at(1).name == "echo.memory");
    CHECK(session.info().weights.at(1).flags == PB_TENSOR_STATISTIC);
    session.set_field(0, {1, 2});
    CHECK(session.infer().at("y") == std::vector<float>{2, 4});
    CHECK(session.infer().at("y") == std::vector<float>{4, 8});
    CHECK(session.weights().at("echo.memory") == std::vector<float>{1.5, 3});
    session.write("echo.memory", {10, 20});
    CHECK(session.infer().at("y") == std::vector<float>{22, 44});
  }
}

TEST_CASE("layers with state agree with the reference and are verified") {
  Backend cpu("cpu");
  for (const int64_t batch : {7, 300}) {
    CHECK(compare_training(cpu, standardized("", batch), {.optimizer = sgd(0.1, 0.9)}, true) == "");
    CHECK(compare_training(cpu, echoing("", batch), {.optimizer = sgd(0.1, 0.9)}, true) == "");
  }
  CHECK(verify_step(cpu, standardized(), {.phase = PB_PHASE_INFER}) == "");
  CHECK(verify_step(cpu, echoing(), {.phase = PB_PHASE_INFER}) == "");
  CHECK(verify_step(cpu, standardized("", 2'000'001), {.phase = PB_PHASE_INFER})
            .starts_with("layer 'norm': it has no oracle: it keeps state"));
}

TEST_CASE("a fault in how a layer reads or writes its state is found") {
  using doctest::Contains;
  Backend cpu("cpu");
  CHECK(verify_step(cpu, standardized("biased"), {}) == Contains("for the state bn.running_var"));
  // Its memory is still all zeros.
  CHECK(verify_step(cpu, echoing("ignores_state"), {.phase = PB_PHASE_INFER}) ==
        Contains("for the state memory"));
  CHECK(verify_step(cpu, echoing("backward_writes_state"), {}) == Contains("for the state memory"));
}

TEST_CASE("a layer declines a host that cannot give it products or state") {
  CHECK(refusal_of_an_old_host<LowRank>() ==
        "it calls the back end's matmul, which needs a newer plugbench");
  CHECK(refusal_of_an_old_host<Echo>() == "it keeps state, which needs a newer plugbench");
  // Such a host refuses a flag that it does not know.
  CHECK(pb::detail::LayerAdapter<Fork>::table().flags == PB_LAYER_SEVERAL_OUTPUTS);
}

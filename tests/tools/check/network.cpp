// A dense layer, a custom gate y = gain * x * |x| with a kink in its slope, a doubling and a loss.
#include <cmath>
#include <plugbench/layer.hpp>
#include <plugbench/network.hpp>

#include "../../backends/custom_layers.hpp"
#include "fault.hpp"

namespace {

using testing::Fault;

constexpr int64_t width = 5;

class Gate {
 public:
  explicit Gate(Fault fault) : fault_(std::move(fault)) {}

  [[nodiscard]] pb::LayerPlan plan(const pb::LayerRequest& request) const {
    if (request.type != pb::float32) {
      throw pb::Unsupported("it has only fp32");
    }
    const pb::Tensor input(request.inputs[0]);
    const auto bytes = static_cast<uint64_t>(input.count()) * sizeof(float);
    return {"gate",
            input.shape(),
            {{"gain", {width}, pb::constant(1)}},
            0,
            fault_ == "small_workspace" ? bytes / 2 : bytes,
            bytes};
  }

  void forward(const pb::Context& context, const pb::LayerCall& call) {
    const pb::Tensor input(call.inputs[0]);
    auto* x = input.data<float>();
    const float* gain = pb::Tensor(call.parameters[0]).data<float>();
    auto* squares = static_cast<float*>(context.workspace);
    auto* sizes = static_cast<float*>(call.saved);
    auto* y = pb::Tensor(*call.output).data<float>();
    fault_.maybe_leak();
    const float drift = fault_ == "counts" ? static_cast<float>(++calls_) : 0;
    // Whole tiles of two rows.
    const int64_t rows = input.length(0) + (fault_ == "ragged_batch" ? input.length(0) % 2 : 0);
    pb::parallel_for(context, rows, [&](int64_t row, int32_t /*thread*/) {
      for (int64_t i = row * width; i < (row + 1) * width; ++i) {
        sizes[i] = std::abs(x[i]);
        squares[i] = x[i] * sizes[i];
        y[i] = gain[i % width] * squares[i] + drift;
        y[i] += fault_ == "task_order" && row > 0 ? (y[i - width] == 0 ? 1.0F : 0.0F) : 0.0F;
      }
    });
    if (fault_ == "writes_input") {
      x[0] = 0;
    }
  }

  void backward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    const pb::Tensor input(call.inputs[0]);
    const float* x = input.data<float>();
    const float* gain = pb::Tensor(call.parameters[0]).data<float>();
    const auto* sizes = static_cast<const float*>(call.saved);
    const float* dy = pb::Tensor(*call.output_gradient).data<float>();
    auto* dx = pb::Tensor(call.input_gradients[0]).data<float>();
    auto* gain_gradient = pb::Tensor(call.parameter_gradients[0]).data<float>();
    std::fill_n(gain_gradient, fault_ == "accumulates" ? 0 : width, 0);
    for (int64_t i = 0; i < input.count(); ++i) {
      dx[i] = dy[i] * (fault_ == "slope_off_by_5_percent" ? 2.1F : 2) * sizes[i] *
              (fault_ == "forgets_gain" ? 1 : gain[i % width]);
      if (fault_ != "forgets_a_row" || i >= width) {
        gain_gradient[i % width] += dy[i] * x[i] * sizes[i];
      }
    }
  }

 private:
  Fault fault_;
  int calls_ = 0;
};

// Sound, and hard on finite differences: after a ReLU its maxima are tied, and its ripple is finer
// than most steps.
struct Rough {
  static constexpr float frequency = 2000;
  bool ripples;

  static pb::LayerPlan plan(const pb::LayerRequest& request) {
    return {"rough", pb::Tensor(request.inputs[0]).shape()};
  }
  void forward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    const pb::Tensor input(call.inputs[0]);
    const float* x = input.data<float>();
    for (int64_t i = 0; i < input.count(); ++i) {
      pb::Tensor(*call.output).data<float>()[i] =
          ripples ? std::sin(frequency * x[i]) : x[larger(x, i)];
    }
  }
  void backward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    const pb::Tensor input(call.inputs[0]);
    const float* x = input.data<float>();
    const float* dy = pb::Tensor(*call.output_gradient).data<float>();
    auto* dx = pb::Tensor(call.input_gradients[0]).data<float>();
    std::fill_n(dx, input.count(), 0);
    for (int64_t i = 0; i < input.count(); ++i) {
      dx[ripples ? i : larger(x, i)] +=
          dy[i] * (ripples ? frequency * std::cos(frequency * x[i]) : 1);
    }
  }
  // Of element i and the next in its row.
  static int64_t larger(const float* x, int64_t i) {
    const int64_t next = i - i % width + (i + 1) % width;
    return x[next] > x[i] ? next : i;
  }
};

// Looks up each label in a table so large that a sample of its elements meets no row that is used.
struct Table {
  static constexpr int64_t rows = 20'000;
  Fault fault;

  static pb::LayerPlan plan(const pb::LayerRequest& request) {
    return {
        "table", {request.inputs[0].shape[0], width}, {{"rows", {rows, width}, pb::constant(1)}}};
  }
  static void forward(const pb::Context& /*context*/, const pb::LayerCall& call) {
    pb::dispatch_real(call.output->type, [&]<class T>(T) {
      const pb::Tensor output(*call.output);
      for (int64_t i = 0; i < output.count(); ++i) {
        output.data<T>()[i] = T(pb::Tensor(call.parameters[0]).data<float>()[place(call, i)]);
      }
    });
  }
  void backward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    auto* gradient = pb::Tensor(call.parameter_gradients[0]).data<float>();
    std::fill_n(gradient, rows * width, 0);
    pb::dispatch_real(call.output->type, [&]<class T>(T) {
      const pb::Tensor dy(*call.output_gradient);
      const int64_t count = fault == "table_untrained" ? 0 : dy.count();
      for (int64_t i = fault == "table_forgets_one" ? 1 : 0; i < count; ++i) {
        gradient[place(call, i)] += static_cast<float>(pb::Arithmetic<T>(dy.data<T>()[i]));
      }
    });
  }
  static int64_t place(const pb::LayerCall& call, int64_t i) {
    return (pb::Tensor(call.inputs[0]).data<int64_t>()[i / width] + 1) * 1000 * width + i % width;
  }
};

// y = 2 x, which the graph's ops can also say.
class Doubling {
 public:
  explicit Doubling(Fault fault) : fault_(std::move(fault)) {}

  [[nodiscard]] pb::LayerPlan plan(const pb::LayerRequest& request) const {
    return {"doubling",
            pb::Tensor(request.inputs[0]).shape(),
            {},
            fault_ == "overcounts" ? 1'000'000 : 0};
  }
  static void forward(const pb::Context& /*context*/, const pb::LayerCall& call) {
    scale(call.inputs[0], *call.output, 2);
  }
  void backward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    scale(*call.output_gradient, call.input_gradients[0], fault_ == "unlike_expansion" ? 1 : 2);
  }
  pb::Node expand(pb::Graph& g, const std::vector<pb::Node>& inputs) const {
    const pb::Node sum = g.add(inputs[0], inputs[0]);
    return fault_ == "expansion_has_weights" ? g.dense(sum, width, "extra") : sum;
  }

 private:
  static void scale(const PbTensor& from, const PbTensor& to, float factor) {
    const pb::Tensor source(from);
    std::transform(source.data<float>(), source.data<float>() + source.count(),
                   pb::Tensor(to).data<float>(), [factor](float x) { return x * factor; });
  }

  Fault fault_;
};

// The mean over the rows of the squared distance from the label's one-hot vector.
class Distance {
 public:
  static constexpr uint64_t flags = PB_LAYER_ENDS_IN_LOSS;

  explicit Distance(Fault fault) : fault_(std::move(fault)) {}

  static pb::LayerPlan plan(const pb::LayerRequest& request) {
    return {"distance", pb::Tensor(request.inputs[0]).shape()};
  }
  static void forward(const pb::Context& /*context*/, const pb::LayerCall& call) {
    const pb::Tensor input(call.inputs[0]);
    std::copy_n(input.data<float>(), input.count(), pb::Tensor(*call.output).data<float>());
  }
  void backward(const pb::Context& context, const pb::LayerCall& call) const {
    const pb::Tensor input(call.inputs[0]);
    const int64_t* labels = pb::Tensor(call.inputs[1]).data<int64_t>();
    const double share = call.loss_weight / static_cast<double>(input.length(0));
    const double scale = (fault_ == "ignores_loss_scale" ? 1 : context.state->loss_scale) *
                         (fault_ == "gradient_of_the_sum" ? call.loss_weight : share);
    *call.loss = fault_ == "sets_the_loss" ? 0 : *call.loss;
    for (int64_t i = 0; i < input.count(); ++i) {
      const float gap = input.data<float>()[i] - (labels[i / width] == i % width ? 1.0F : 0.0F);
      *call.loss += fault_ == "nan_loss" ? std::nan("") : share * gap * gap;
      pb::Tensor(call.input_gradients[0]).data<float>()[i] = static_cast<float>(2 * scale * gap);
    }
  }

 private:
  Fault fault_;
};

// Each label is a prompt of one token.
void describe_generation(pb::Graph& g, const Fault& fault) {
  g.generate(g.reshape(g.input("target"), {-1, 1}), {}, 3, [&](pb::Node tokens, pb::Node) {
    const pb::Node x = g.flatten(g.embedding(tokens, width, width, "embedding"));
    return pb::add_layer(g, Doubling(fault), {x}, "twice");
  });
  g.load_weight("embedding.weight", [fault](int64_t first, int64_t count, float* values) {
    count += fault == "source_overruns" ? 1 : (fault == "source_stops_short" ? -1 : 0);
    for (int64_t i = 0; i < count; ++i) {
      values[i] = static_cast<float>((first + i) % 7);
    }
  });
}

void describe(pb::Graph& g, const pb::Options& options) {
  static int descriptions = 0;
  const Fault fault(options);
  if (g.generates()) {
    describe_generation(g, fault);
    return;
  }
  pb::Node x = g.dense(g.input("input"), width);
  if (fault == "unknown_op") {
    x = g.op("rleu", {x});
  }
  if (fault == "changes") {
    x = g.leaky_relu(x, 1.0 / ++descriptions);
  }
  if (fault == "only_rough") {
    x = pb::add_layer(g, Rough{false}, {g.relu(x)}, "maximum");
    g.minimize(
        g.softmax_cross_entropy(pb::add_layer(g, Rough{true}, {x}, "ripple"), g.input("target")));
    return;
  }
  if (const std::string name = options.text("fault"); name.starts_with("extras")) {
    const std::string own = name.substr(name.find('.') + 1);
    x = pb::add_layer(g, testing::Echo{own}, {testing::with_products(g, x, own)}, "echo");
    const pb::Node gains = g.parameter({width}, pb::Spec("gains").weights(pb::uniform(1)));
    const auto [scaled, sums] = pb::add_layer(g, testing::Fork{own}, {x, gains}, "fork");
    g.minimize(g.softmax_cross_entropy(g.add(scaled, g.tanh(sums)), g.input("target")));
    return;
  }
  if (fault == "table" || fault == "table_untrained" || fault == "table_forgets_one") {
    x = g.add(x, pb::add_layer(g, Table{fault}, {g.input("target")}, "table"));
  }
  x = pb::add_layer(g, Gate(fault), {x}, "gate");
  x = pb::add_layer(g, Doubling(fault), {x}, "twice");
  g.minimize(pb::add_layer(g, Distance(fault), {x, g.input("target")}, "distance"));
}

class Total {
 public:
  explicit Total(const pb::EvaluatorRequest& request) : fault_(request.options) {}

  void add(const pb::EvaluatorBatch& batch) {
    const pb::Tensor output(batch.outputs[0]);
    const int64_t rows = fault_ == "counts_padding" ? output.length(0) : batch.valid_rows;
    for (int64_t i = 0; i < rows * width; ++i) {
      total_ += output.data<float>()[i];
    }
  }
  void finish(const pb::Report& report) const { report.metric("total", total_); }

 private:
  Fault fault_;
  double total_ = 0;
};

}  // namespace

PB_PLUGIN("network", "1",
          pb::network<describe>("gated", "three custom layers")
              .offers(pb::evaluator<Total>())
              .option(Fault::option())
              .usual_input({7}, width)
              .defaults("{batch_size: 8}"))

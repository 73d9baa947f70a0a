// A small network with a layer that copies its input. The layer sleeps in its backward pass for
// SLEEPY_MILLISECONDS, which slows it without making it different work.
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <plugbench/layer.hpp>
#include <plugbench/network.hpp>
#include <thread>

namespace {

void copy(const PbTensor& from, const PbTensor& to) {
  const int64_t count = from.shape[0] * from.shape[1];
  std::memcpy(to.data, from.data, static_cast<size_t>(count * pb::size_of(from.type)));
}

struct SleepyLayer {
  std::chrono::milliseconds sleep;

  [[nodiscard]] static pb::LayerPlan plan(const pb::LayerRequest& request) {
    return {"copy", {request.inputs[0].shape[0], request.inputs[0].shape[1]}};
  }

  static void forward(const pb::Context& /*context*/, const pb::LayerCall& call) {
    copy(call.inputs[0], *call.output);
  }

  void backward(const pb::Context& /*context*/, const pb::LayerCall& call) const {
    std::this_thread::sleep_for(sleep);
    copy(*call.output_gradient, call.input_gradients[0]);
  }
};

void sleepy(pb::Graph& g, const pb::Options& /*options*/) {
  const char* asked = std::getenv("SLEEPY_MILLISECONDS");  // NOLINT(concurrency-mt-unsafe)
  const SleepyLayer layer{std::chrono::milliseconds(asked != nullptr ? std::stoi(asked) : 0)};
  const pb::Node hidden = g.dense(g.input("input"), 8, pb::Spec("first"));
  const pb::Node copied = pb::add_layer(g, layer, {hidden}, "nap");
  g.minimize(g.softmax_cross_entropy(g.dense(copied, 3, pb::Spec("last")), g.input("target")));
}

}  // namespace

PB_PLUGIN("sleepy", "1.0",
          pb::network<sleepy>("sleepy", "a network with a layer that can be slowed")
              .usual_input({6}, 3)
              .defaults("{batch_size: 4, dataset: synthetic, optimizer: sgd}"))

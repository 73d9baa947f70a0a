// A custom layer, PyTorch's RMSNorm, and a network that uses it between standard ops.
#include <plugbench/network.hpp>

#include "kernels.hpp"

namespace rms_norm {
namespace {

class RmsNorm {
 public:
  explicit RmsNorm(double epsilon) : epsilon_(epsilon) {}

  pb::LayerPlan plan(const pb::LayerRequest& request) {
    pb::LayerPlan result;
    result.implementation = choose_kernels(*request.context);
    const pb::Shape shape = pb::Tensor(request.inputs[0]).shape();
    result.output_shape = shape;
    result.parameters = {{"weight", {shape.begin() + 1, shape.end()}, pb::constant(1)}};
    result.saved_bytes = static_cast<uint64_t>(shape[0]) * sizeof(double);
    return result;
  }

  void forward(const pb::Context& context, const pb::LayerCall& call) const {
    forward_(context, call, epsilon_);
  }
  void backward(const pb::Context& context, const pb::LayerCall& call) const {
    backward_(context, call);
  }

 private:
  const char* choose_kernels(const pb::Context& context) {
#ifdef RMS_NORM_HAS_CUDA
    if (context.device.type == PB_DEVICE_CUDA) {
      forward_ = forward_on_gpu;
      backward_ = backward_on_gpu;
      return "rms_norm:blocks";
    }
#endif
    pb::require_device(context, PB_DEVICE_BIT(PB_DEVICE_CPU));
    return "rms_norm:rows";
  }

  double epsilon_;
  decltype(&forward_on_cpu) forward_ = forward_on_cpu;
  decltype(&backward_on_cpu) backward_ = backward_on_cpu;
};

void describe(pb::Graph& g, const pb::Options& options) {
  pb::Node x = g.input("input");
  int layer = 1;
  for (const int64_t width : options.integers("hidden")) {
    const std::string number = std::to_string(layer++);
    x = g.dense(x, width, "fc" + number);
    x = g.tanh(pb::add_layer(g, RmsNorm(options.real("epsilon")), {x}, "norm" + number));
  }
  x = g.dense(x, options.integer("classes"), "fc" + std::to_string(layer));
  g.minimize(g.softmax_cross_entropy(x, g.input("target")));
}

}  // namespace
}  // namespace rms_norm

PB_PLUGIN("rms_norm", "1.0",
          pb::network<rms_norm::describe>("normed_mlp", "dense layers, each with an RMS norm")
              .option(pb::integers("hidden", "the widths").at_least(1).defaults_to("[256, 256]"))
              .option(pb::real("epsilon", "added to the mean square").above(0).defaults_to("1e-6"))
              .option(pb::integer("classes", "by default the dataset's").at_least(1))
              .usual_input({64}, 10)
              .defaults("{batch_size: 128, optimizer: adam}"))

// The C3D network, on clips of bytes.
#include <doctest/doctest.h>

#include <cmath>

#include "tests/backends/session.hpp"
#ifdef PLUGBENCH_HAS_EMULATOR
#include "tests/gpu/emulated/emulated_gpu.hpp"
#endif

namespace testing {
namespace {

Network c3d(const pb::Shape& clip, int64_t batch) {
  const auto* table = static_cast<const PbNetworkInterface*>(
      load_interface(bundled_plugins() + "/c3d.so", "c3d", PB_NETWORK_ID));
  return {{{"input", pb::uint8, clip, 0, 1.0 / 255}, pb::labels("target", 101)},
          [=](pb::Graph& graph) {
            const pb::PackedOptions options(pb::Options().set("classes", 101).set("dropout", 0.5));
            pb::call(table->describe, pb::bit_cast<const PbGraph*>(graph), options.get());
          },
          batch};
}

TEST_CASE("C3D has the published layers and its pools round up") {
  Backend cpu("cpu");
  std::string weights;
  for (const pb::TensorInfo& weight :
       Session(cpu, c3d({3, 17, 33, 65}, 1), {.prepare = false}).info().weights) {
    weights += weight.shape.size() > 1 ? weight.name + pb::to_string(weight.shape) + " " : "";
  }
  // 17 frames of 33x65 end as 2x2x3, where rounding down would leave 1x1x2.
  CHECK(weights ==
        "conv1.weight[64, 3, 3, 3, 3] conv2.weight[128, 64, 3, 3, 3] "
        "conv3a.weight[256, 128, 3, 3, 3] conv3b.weight[256, 256, 3, 3, 3] "
        "conv4a.weight[512, 256, 3, 3, 3] conv4b.weight[512, 512, 3, 3, 3] "
        "conv5a.weight[512, 512, 3, 3, 3] conv5b.weight[512, 512, 3, 3, 3] "
        "fc6.weight[4096, 6144] fc7.weight[4096, 4096] fc8.weight[101, 4096] ");
}

#ifdef PLUGBENCH_HAS_EMULATOR
TEST_CASE("C3D plans at full size on the emulated GPU") {
  Backend gpu = emulated_gpu();
  const pb::ModelInfo info = Session(gpu, c3d({3, 16, 112, 112}, 10), {.prepare = false}).info();
  CHECK(info.parameters == 78'409'573);
  CHECK(info.forward_macs == 38'547'378'176);
}

TEST_CASE("a small clip gives the CPU's loss and first gradient on the emulated GPU") {
  const auto step_on = [](Backend&& backend) {
    Session session(backend, c3d({3, 1, 3, 5}, 1));
    const double loss = session.train();
    return std::pair(loss, session.gradients().at("conv1.weight"));
  };
  const auto [cpu_loss, cpu_gradient] = step_on(Backend("cpu"));
  const auto [gpu_loss, gpu_gradient] = step_on(emulated_gpu());
  // Weights this small give logits of nearly 0.
  CHECK(cpu_loss == doctest::Approx(std::log(101)).epsilon(1e-3));
  CHECK(gpu_loss == doctest::Approx(cpu_loss));
  // It has come back through every layer and both dropout masks.
  CHECK(relative_error(gpu_gradient, cpu_gradient) < 1e-3);
}
#endif

}  // namespace
}  // namespace testing

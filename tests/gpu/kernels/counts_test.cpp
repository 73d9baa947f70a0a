// The launches and the bytes of a training step, as docs/internals/cuda.md states them.
#include <doctest/doctest.h>

#include <cmath>

#include "tests/backends/op_table.hpp"
#include "tests/gpu/emulated/emulated_gpu.hpp"

using namespace testing;

namespace {

// A call of cuDNN or cuBLASLt counts as one.
int64_t launches_of(const pb::KernelInfo& kernel) {
  const std::string& name = kernel.implementation;
  return name.find(", then") != std::string::npos || name.starts_with("batch norm") ? 2 : 1;
}

Network bundled(const std::string& plugin, const std::string& name, const pb::Shape& input,
                int64_t classes, int64_t batch) {
  const auto* table = static_cast<const PbNetworkInterface*>(
      load_interface(bundled_plugins() + "/" + plugin + ".so", name, PB_NETWORK_ID));
  const pb::Options options = pb::Options()
                                  .set("classes", classes)
                                  .set("batch_norm", false)
                                  .set("dropout", 0.5)
                                  .set("normalize", false);
  return {{{"input", pb::float32, input}, pb::labels("target", classes)},
          [=](pb::Graph& graph) {
            pb::call(table->describe, pb::bit_cast<const PbGraph*>(graph),
                     pb::PackedOptions(options).get());
          },
          batch};
}

// The bytes are those of each kernel's operands.
std::string counts_of(const Network& network, int32_t precision, const Optimizer& optimizer) {
  const FirstEngineOnly quickly;
  Backend gpu = emulated_gpu({.memory_bytes = uint64_t{80} << 30U});
  const Session session(
      gpu, network,
      {.precision = precision, .layout = PB_LAYOUT_AUTO, .optimizer = optimizer, .prepare = false});
  int64_t launches = 1;  // which begins the step
  double bytes = 0;
  for (const pb::KernelInfo& kernel : session.info().kernels) {
    launches += launches_of(kernel);
    bytes += kernel.bytes;
  }
  return std::to_string(launches) + " launches, " + std::to_string(std::llround(bytes / 1e6)) +
         " MB";
}

}  // namespace

TEST_CASE("the emulator counts the launches that the plan implies") {
  Backend gpu = emulated_gpu();
  Session session(gpu, small_conv_net(),
                  {.precision = PB_PRECISION_FP16,
                   .optimizer = adam(1e-3, emulated_plugins()),
                   .clip_norm = 1});
  std::vector<int64_t> launches;
  const PbHook hook{
      PB_HOOK_SIZE, &launches,
      [](void* self, int64_t /*kernel*/) {
        static_cast<std::vector<int64_t>*>(self)->push_back(-emulator::counts().launches);
      },
      [](void* self, int64_t /*kernel*/) {
        static_cast<std::vector<int64_t>*>(self)->back() += emulator::counts().launches;
      }};
  session.train(0, &hook);
  const std::vector<pb::KernelInfo> kernels = session.info().kernels;
  REQUIRE(launches.size() == kernels.size());
  for (size_t i = 0; i < kernels.size(); ++i) {
    INFO(kernels[i].implementation);
    // A convolution of an awkward shape also copies its operands.
    CHECK(
        (launches[i] == launches_of(kernels[i]) || kernels[i].implementation.starts_with("cudnn")));
  }
}

TEST_CASE("the launches and bytes of fcn5") {
  const Network fcn5 = bundled("fcn", "fcn5", {784}, 10, 1024);
  const Optimizer optimizer = sgd(0.05, 0.9, emulated_plugins());
  CHECK(counts_of(fcn5, PB_PRECISION_FP32, optimizer) == "25 launches, 597 MB");
  CHECK(counts_of(fcn5, PB_PRECISION_BF16, optimizer) == "26 launches, 445 MB");
  CHECK(counts_of(fcn5, PB_PRECISION_FP16, optimizer) == "32 launches, 502 MB");
}

TEST_CASE("the launches and bytes of VGG16 and C3D") {
  CHECK(counts_of(bundled("vgg16", "vgg16", {3, 224, 224}, 1000, 16), PB_PRECISION_BF16,
                  sgd(1e-3, 0, emulated_plugins())) == "87 launches, 5878 MB");
  CHECK(counts_of(bundled("c3d", "c3d", {3, 16, 112, 112}, 101, 10), PB_PRECISION_BF16,
                  adam(1e-5, emulated_plugins())) == "78 launches, 4946 MB");
}

TEST_CASE("the launches and bytes of ResNet-50") {
  CHECK(counts_of(bundled("resnet50", "resnet50", {3, 224, 224}, 1000, 16), PB_PRECISION_BF16,
                  sgd(0.01, 0.9, emulated_plugins())) == "403 launches, 5328 MB");
}

#include <doctest/doctest.h>
#include <hwy/targets.h>

#include <cmath>

#include "tests/backends/agreement.hpp"
#include "tests/fused_mlp/network.hpp"

using namespace testing;
using pb::Options;

namespace {

// Against the expansion on the reference back end, and making sure that the kernel ran.
std::string disagreement(Backend& cpu, const Network& network) {
  const pb::ModelInfo info = Session(cpu, network, {.prepare = false}).info();
  const bool fused =
      info.kernels.size() == 1 && info.kernels[0].implementation.starts_with("fused");
  return fused ? compare_step(cpu, network, {}) : "the fused kernel did not run";
}

Options encoded(const char* encoding) {
  return Options().set("encoding", encoding);
}

}  // namespace

TEST_CASE("fused and unfused agree at batches of 1 and 1000 and 4096") {
  Backend cpu("cpu");
  for (const int64_t batch : {1, 1000, 4096}) {
    for (const char* encoding : {"oneblob", "hashgrid"}) {
      INFO(encoding, " at ", batch);
      CHECK(disagreement(cpu, fused_mlp(encoded(encoding), batch)) == "");
      CHECK(compare_step(cpu, fused_mlp(encoded(encoding), batch), {.flags = 0}) == "");
    }
  }
}

TEST_CASE("every width and depth and encoding and activation agrees in every instruction set") {
  Backend cpu("cpu", 3);
  std::vector<Options> variants{
      encoded("frequency"),
      encoded("identity").set("loss", "l2"),
      encoded("hashgrid").set("levels", 5).set("features", 3).set("log2_entries", 9),
      Options().set("blob", "quartic"),
      Options().set("blob", "quartic").set("bins", 1),
      Options().set("bins", 7),
      Options().set("width", 16).set("hidden_layers", 9),
      Options().set("width", 64).set("hidden_layers", 1),
      Options().set("width", 128).set("hidden_layers", 3)};
  for (const char* curve : {"none", "relu6", "leaky_relu", "elu", "selu", "sigmoid"}) {
    variants.push_back(Options().set("activation", curve).set("output_activation", curve));
  }
  // Each is one bit, and the plugin has a build for some of them.
  const int64_t supported = hwy::SupportedTargets();
  for (const int64_t target : {HWY_AVX3, HWY_AVX2, HWY_STATIC_TARGET}) {
    if ((supported & target) == 0) {
      continue;
    }
    hwy::SetSupportedTargetsForTest(target);
    CHECK(Session(cpu, fused_mlp({}, 1))
              .info()
              .kernels.at(0)
              .implementation.ends_with(hwy::TargetName(target)));
    for (size_t i = 0; i < variants.size(); ++i) {
      INFO(hwy::TargetName(target), ", variant ", i);
      CHECK(disagreement(cpu, fused_mlp(variants[i], 307, static_cast<int64_t>(1 + i % 5))) == "");
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_CASE("the same seed and thread count give the same bits") {
  Backend cpu("cpu", 4);
  const auto trained = [&] {
    Session session(cpu, fused_mlp(encoded("hashgrid"), 3000), {.optimizer = adam(0.01)});
    for (int64_t step = 0; step < 5; ++step) {
      session.train(step);
    }
    return session.weights();
  };
  CHECK((trained() == trained()));
}

TEST_CASE("the kernel's memory does not grow with the batch") {
  Backend cpu("cpu");
  const auto bytes = [&](int64_t batch) {
    const int64_t prediction = batch * 3 * int64_t{sizeof(float)};
    return Session(cpu, fused_mlp({}, batch), {.prepare = false}).info().memory_bytes - prediction;
  };
  CHECK(bytes(1 << 21) == bytes(1 << 14));
}

TEST_CASE("a coordinate that is not finite voids the loss and overruns nothing") {
  Backend cpu("cpu");
  for (const Options& options :
       {Options(), Options().set("blob", "quartic"), encoded("hashgrid")}) {
    Session session(cpu, fused_mlp(options, 2));
    session.set_field(0, {NAN, 1e30, -1e30, INFINITY});
    CHECK(std::isnan(session.train()));
  }
}

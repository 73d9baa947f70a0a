// The tensor-core kernel on a real GPU. Every case skips where there is none.
#include <doctest/doctest.h>

#include <iostream>

#include "tests/gpu/fused_mlp/cases.hpp"

using namespace testing;

namespace {

void on_gpu(int32_t precision, const std::function<void(const FusedMlpOnGpu&)>& body) {
  std::optional<Backend> gpu;
  try {
    gpu.emplace("cuda");
    const Network weightless{{{"input", pb::float32, {1}}},
                             [](pb::Graph& g) { g.output("y", g.input("input")); }};
    const Session probe(*gpu, weightless, {.precision = precision, .phase = PB_PHASE_INFER});
  } catch (const pb::Error& error) {
    if (error.status() != PB_UNSUPPORTED) {
      throw;
    }
    std::cout << "SKIPPED: " << error.what() << '\n';
    return;
  }
  body({*gpu, precision});
}

void check_all(const FusedMlpOnGpu& cases) {
  CHECK(cases.compare_batches() == "");
  CHECK(cases.compare_shapes() == "");
  CHECK(cases.compare_encodings() == "");
  CHECK(cases.compare_activations() == "");
}

}  // namespace

TEST_CASE("fused and unfused agree in fp16") {
  on_gpu(PB_PRECISION_FP16, check_all);
}

TEST_CASE("fused and unfused agree in bf16") {
  on_gpu(PB_PRECISION_BF16, check_all);
}

TEST_CASE("fused and unfused agree when blocks take more than one tile") {
  on_gpu(PB_PRECISION_FP16, [](const FusedMlpOnGpu& cases) {
    CHECK(cases.compare(pb::Options().set("bins", 16), 200'000) == "");
    CHECK(cases.compare(pb::Options().set("width", 128), 40'000) == "");
  });
}

#include <doctest/doctest.h>

#include <iostream>

#include "tests/backends/agreement.hpp"
#include "tests/backends/op_table.hpp"

using namespace testing;

TEST_CASE("every op agrees with the reference") {
  Backend cpu("cpu");
  CHECK(compare_table(cpu, {}) == "");
}

TEST_CASE("products agree with the reference by every candidate") {
  Backend cpu("cpu");
  for (const OpCase& each : op_table()) {
    if (each.name.starts_with("dense") || each.name.starts_with("linear") ||
        each.name.starts_with("matmul")) {
      INFO(each.name);
      CHECK(compare_candidates(cpu, each.network, {}) == "");
    }
  }
}

TEST_CASE("convolutions agree with the reference by either candidate, on any number of threads") {
  for (const int32_t threads : {1, 7}) {
    Backend cpu("cpu", threads);
    for (const OpCase& each : op_table()) {
      for (const char* candidate : {"0", "1"}) {
        if (each.name.starts_with("conv")) {
          INFO(each.name, " on ", threads);
          CHECK(compare_step(cpu, each.network, {.choices = pb::Options().set("*", candidate)}) ==
                "");
        }
      }
    }
  }
}

TEST_CASE("three updates agree with the reference") {
  Backend cpu("cpu");
  for (const Network& network : {small_fcn(), small_conv_net()}) {
    for (const int32_t layout : {PB_LAYOUT_CHANNELS_FIRST, PB_LAYOUT_CHANNELS_LAST}) {
      CHECK(compare_training(cpu, network, {.layout = layout, .optimizer = sgd(0.1, 0.9)}, true) ==
            "");
      CHECK(compare_training(cpu, network, {.layout = layout, .optimizer = adam(1e-3)}, false) ==
            "");
    }
  }
}

TEST_CASE("updates in pieces, whole and clipped agree with the reference") {
  Backend cpu("cpu", 3);
  const Network wide = around(
      {5}, [](pb::Graph& g, pb::Node x) { return g.tanh(g.dense(g.tanh(g.dense(x, 2100)), 29)); });
  for (const char* candidate : {"0", "1", "2", "3"}) {
    const Setup setup{.choices = pb::Options().set("*", candidate), .optimizer = sgd(0.1, 0.9)};
    CHECK(compare_training(cpu, wide, setup, false) == "");
  }
  CHECK(compare_training(cpu, small_conv_net(), {.optimizer = sgd(0.5, 0.9), .clip_norm = 0.2},
                         true) == "");
}

TEST_CASE("the roofline is that of some computer") {
  Backend cpu("cpu");
  double flops = 0;
  double bytes = 0;
  pb::call(cpu.table.measure_roof, cpu.device, PB_PRECISION_FP32, &flops, &bytes);
  CHECK((flops > 1e8 && flops < 2e12));
  CHECK((bytes > 1e7 && bytes < 2e12));
}

TEST_CASE("our own kernels and the 16-bit weights agree with the reference in bf16") {
  Backend own(test_plugins() + "/own_bf16.so", "own_bf16");
  CHECK(compare_table(own, {.precision = PB_PRECISION_BF16}) == "");
  CHECK(compare_training(own, small_conv_net(),
                         {.precision = PB_PRECISION_BF16, .optimizer = sgd(0.1, 0.9)}, true) == "");
}

TEST_CASE("every op agrees with the reference in bf16 where the CPU has it") {
  Backend cpu("cpu");
  if (precisions_of_cpu(cpu).back() != PB_PRECISION_BF16) {
    std::cout << "SKIPPED: this CPU has no bf16\n";
    return;
  }
  CHECK(compare_table(cpu, {.precision = PB_PRECISION_BF16}) == "");
}

TEST_CASE("a precision that the CPU lacks is refused") {
  Backend cpu("cpu");
  CHECK_THROWS_WITH(Session(cpu, small_fcn(), {.precision = PB_PRECISION_TF32}),
                    doctest::Contains("no tf32"));
  CHECK_THROWS_WITH(Session(cpu, small_fcn(), {.precision = PB_PRECISION_FP16}),
                    doctest::Contains("no fp16"));
}

TEST_CASE("inference uses weights that were written after its first step") {
  Backend cpu("cpu");
  Backend reference("reference");
  Session actual(cpu, small_conv_net(), {.phase = PB_PHASE_INFER});
  Session expected(reference, small_conv_net(), {.phase = PB_PHASE_INFER, .seed = 8});
  REQUIRE(relative_error(actual.infer().at("y"), expected.infer().at("y")) > 0.1);
  for (const auto& [name, values] : expected.weights()) {
    actual.write(name, values);
  }
  CHECK(relative_error(actual.infer().at("y"), expected.infer().at("y")) < 1e-5);
}

TEST_CASE("a label outside the classes is an error and not an overrun") {
  Backend cpu("cpu");
  Session session(cpu, small_conv_net());
  session.set_field(1, {0, 1, 5, 2});
  CHECK_THROWS_WITH(session.train(), doctest::Contains("the label 5"));
}

TEST_CASE("the table finds a planted fault") {
  Backend faulty(test_plugins() + "/rounding.so", "faulty");
  const std::string failures = compare_table(faulty, {});
  CHECK(failures.find("conv 2-D, nhwc") != std::string::npos);
  CHECK(failures.find("dense") == std::string::npos);
}

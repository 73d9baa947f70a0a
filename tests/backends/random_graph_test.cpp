#include "tests/backends/random_graph.hpp"

#include <doctest/doctest.h>

#include "plugins/backends/graph/op.hpp"
#include "tests/backends/agreement.hpp"
#include "tests/backends/graph_calls.hpp"

using namespace testing;

TEST_CASE("the random graphs draw every op") {
  Backend reference("reference");
  std::set<std::string> drawn;
  for (uint64_t seed = 0; seed < random_graph_count(); ++seed) {
    std::vector<GraphCall> calls;
    const Session session(reference, recorded(random_graph(seed), calls), {.prepare = false});
    for (const GraphCall& call : calls) {
      drawn.insert(call.op);
    }
  }
  // These have no place in a graph that trains; generation_test.cpp has their cases.
  drawn.insert({"begin_generation", "next_token", "end_generation"});
  std::string missing;
  for (const auto& [name, op] : engine::all_ops()) {
    missing += op.define && drawn.erase(name) == 0 ? name + " " : "";
  }
  CHECK_MESSAGE(missing == "", "give each a row in tests/backends/op_table");
  CHECK(drawn.empty());
}

TEST_CASE("the reference's gradients of random graphs equal the slopes of their losses") {
  for (const uint64_t seed : random_graph_seeds()) {
    if (is_differentiable(seed)) {
      CHECK(with_graph(seed, compare_with_slopes(random_graph(seed), Scale::shared)) == "");
    }
  }
}

TEST_CASE("random graphs agree with the reference on a device that takes every fusion") {
  Backend greedy(test_plugins() + "/rounding.so", "greedy");
  for (const uint64_t seed : random_graph_seeds()) {
    CHECK(compare_random_graph(greedy, seed, {}) == "");
  }
}

TEST_CASE("random graphs agree with the reference on the CPU") {
  Backend cpu("cpu");
  for (const uint64_t seed : random_graph_seeds()) {
    CHECK(compare_random_graph(cpu, seed, {}) == "");
  }
}

TEST_CASE("updates of random graphs agree with the reference on the CPU") {
  Backend cpu("cpu");
  for (const uint64_t seed : random_graph_seeds()) {
    const Setup setup{.optimizer = sgd(0.05, 0.5), .clip_norm = seed % 4 == 0 ? 0.5 : 0};
    CHECK(with_graph(seed, compare_step(cpu, random_graph(seed), setup, Scale::shared)) == "");
  }
}

TEST_CASE("a random graph that fails is printed with its seed") {
  Backend faulty(test_plugins() + "/planted/planted.so", "short_sum");
  const std::string failures = compare_random_graph(faulty, 1, {});
  CHECK(failures.starts_with("random graph 1:\n"));
  CHECK(failures == doctest::Contains("the gradient of layer1 is off by"));
  CHECK(failures == doctest::Contains(R"("input", "input1", [], {"field": "input"}])"));
}

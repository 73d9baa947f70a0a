// What inference computes once, because it depends on weights and constants alone.
#include <numeric>

#include "tests/backends/spelled_out.hpp"

namespace testing::rows {
namespace {

Network with_prepared_table() {
  return around({4, 6}, [](Graph& g, Node x) {
    const Node table = g.matmul(trained(g, "table", {4, 5}), trained(g, "mix", {5, 6}), "once");
    const Node weight = g.op("tanh", {trained(g, "weight", {6, 6})}, "once");
    return g.linear(g.add(x, table), weight);
  });
}

Network with_folded_layers() {
  return around(
      {4, 5, 5},
      [](Graph& g, Node x) {
        x = g.relu(g.add(x, g.batch_norm(g.conv(x, 4, {3, 3}, Spec().same_padding()), "once")));
        x = g.multiply(g.conv(x, 4, {3, 3}, Spec().groups(4)), trained(g, "gain", {4, 1, 1}),
                       "once");
        x = g.divide(g.linear(x, 3), g.scalar(3), "once");
        return g.batch_norm(g.dense(x, 7, Spec().no_bias()), "once too");
      },
      8);
}

}  // namespace

TEST_CASE(
    "inference does not time what depends on weights alone, nor a batch norm after a product") {
  check_kernel("once", In::training, with_prepared_table());
  check_kernel("once", In::training, with_folded_layers());
}

TEST_CASE("what was prepared follows the weights as they are written and trained") {
  Backend cpu("cpu");
  Backend reference("reference");
  for (const Network& network : {with_prepared_table(), with_folded_layers()}) {
    Session session(cpu, network, {.phase = PB_PHASE_INFER});
    Session expected(reference, network, {.flags = 0, .phase = PB_PHASE_INFER});
    for (auto [name, values] : expected.weights()) {
      INFO(name);
      std::ranges::transform(values, values.begin(), [](float value) { return value + 0.125F; });
      session.write(name, values);
      expected.write(name, values);
      CHECK(relative_error(session.infer().at("y"), expected.infer().at("y")) < 2e-5);
    }
    CHECK(compare_training(cpu, network, {.optimizer = sgd(0.01, 0)}, false) == "");
  }
}

TEST_CASE("what is prepared from a broadcast does not read the copy that each step makes of it") {
  const Network network = around({4, 6}, [](Graph& g, Node x) {
    const Node repeated = g.broadcast(trained(g, "row", {1, 6}), {6, 6});
    x = g.matmul(x, repeated);
    const Node table = g.op("tanh", {g.reshape(repeated, {36})}, "once");
    return g.matmul(x, g.reshape(table, {6, 6}));
  });
  check_kernel("once", In::training, network);
}

TEST_CASE("a hook sees each timed kernel once, and none that prepares") {
  Backend cpu("cpu");
  Session session(cpu, with_prepared_table(), {.phase = PB_PHASE_INFER});
  std::vector<int64_t> seen;
  const PbHook hook{PB_HOOK_SIZE, &seen,
                    [](void* self, int64_t kernel) {
                      static_cast<std::vector<int64_t>*>(self)->push_back(kernel);
                    },
                    [](void* /*self*/, int64_t /*kernel*/) {}};
  session.infer(&hook);
  std::vector<int64_t> all(session.info().kernels.size());
  std::iota(all.begin(), all.end(), 0);
  CHECK(seen == all);
}

TEST_CASE("a kernel that prepares is verified") {
  Backend faulty(test_plugins() + "/rounding.so", "tf32");
  const Network network = with_input({"input", pb::float32, {6}}, [](Graph& g, Node x) {
    return g.add(x, g.matmul(trained(g, "a", {1, 9}), trained(g, "b", {9, 6}), "once"));
  });
  Setup setup{.phase = PB_PHASE_INFER};
  setup.choices.set("*", "2");
  CHECK(verify_step(faulty, network, setup).starts_with("layer 'once', prepare: "));
}

TEST_CASE("nothing is prepared that would outgrow the weights by far, or leave nothing to time") {
  const Network outer = with_input({"input", pb::float32, {1}}, [](Graph& g, Node x) {
    const Node table = g.add(trained(g, "rows", {3000, 1}), trained(g, "columns", {3000}), "large");
    return g.add(x, g.reduce_mean(table));
  });
  CHECK(kernels_of(outer, PB_PHASE_INFER).find("large") != std::string::npos);
  const Network idle{{{"input", pb::float32, {1}}},
                     [](Graph& g) { g.output("y", g.tanh(trained(g, "w", {5}))); }};
  CHECK(kernels_of(idle, PB_PHASE_INFER).find("tanh") != std::string::npos);
}

}  // namespace testing::rows

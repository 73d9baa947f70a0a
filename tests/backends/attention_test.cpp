// Attention and rotary positions as layers: their expansions, their cost and their verification.
#include <doctest/doctest.h>

#include "tests/backends/agreement.hpp"
#include "tests/backends/op_table.hpp"

using namespace testing;

namespace {

// As in GPT-2, q, k and v are slices of one tensor.
Network self_attention(int64_t batch, int64_t heads, int64_t tokens, int64_t width,
                       const pb::Spec& spec, bool turned = false) {
  return {{{"input", pb::float32, {tokens, 3 * heads, width}}},
          [=](pb::Graph& g) {
            const pb::Node scale =
                g.parameter({3 * heads, width}, pb::Spec("scale").weights(pb::uniform(3)));
            const pb::Node x = g.transpose(g.multiply(g.input("input"), scale), {0, 2, 1, 3});
            std::vector<pb::Node> parts = g.split_sizes(x, 1, {heads, heads, heads});
            if (turned) {
              parts[0] = g.rotary(parts[0]);
              parts[1] = g.rotary(parts[1], pb::Spec().set("interleaved", true));
            }
            const pb::Node y = g.op("attention", parts, spec);
            g.output("y", y);
            g.minimize(g.mean_loss(g.sin(y)));
          },
          batch};
}

std::string planted_file() {
  return test_plugins() + "/planted/planted.so";
}

bool has_note(Session& session, const std::string& part) {
  return std::ranges::any_of(session.report().notes, [&](const std::string& note) {
    return note.find(part) != std::string::npos;
  });
}

}  // namespace

TEST_CASE("a device with no kernel for attention, or for its gradient, runs the expansion") {
  for (const std::string op : {"attention", "attention_gradient"}) {
    Backend lacking(planted_file(), "no_" + op);
    for (const OpCase& each : op_table()) {
      if (each.name.starts_with("attention")) {
        INFO(each.name, " with no ", op);
        CHECK(compare_step(lacking, each.network, {}) == "");
      }
    }
    Session session(lacking, self_attention(1, 2, 3, 4, "layer"));
    CHECK(has_note(session, "no kernel for " + op + ", so its expansion"));
  }
}

TEST_CASE("a note says that a trained mask takes the expansion of attention's gradient") {
  Backend cpu("cpu");
  for (const OpCase& each : op_table()) {
    if (each.name.starts_with("attention")) {
      INFO(each.name);
      Session session(cpu, each.network);
      CHECK(has_note(session, "expansion") == (each.name.find("trained") != std::string::npos));
    }
  }
}

TEST_CASE("attention drops other probabilities in each step of training, and none in inference") {
  Backend cpu("cpu");
  Session dropping(cpu, self_attention(1, 2, 9, 4, pb::Spec().dropout(0.5)));
  Session keeping(cpu, self_attention(1, 2, 9, 4, {}));
  CHECK(dropping.train(0) == dropping.train(0));
  CHECK(dropping.train(0) != dropping.train(1));
  CHECK(dropping.infer() == keeping.infer());
  CHECK_THROWS_WITH(Session(cpu, self_attention(1, 2, 9, 4, pb::Spec().dropout(1))),
                    doctest::Contains("a 'dropout' of 1"));
}

TEST_CASE("rotary refuses tables that do not fit") {
  Backend cpu("cpu");
  const auto with_tables = [&](const std::vector<pb::Shape>& tables) {
    const Session session(cpu, around({2, 5, 8}, [&](pb::Graph& g, pb::Node x) {
                            std::vector inputs{x};
                            for (const pb::Shape& table : tables) {
                              inputs.push_back(noise(g, table));
                            }
                            return g.op("rotary", inputs);
                          }));
  };
  CHECK_NOTHROW(with_tables({{1, 5, 4}, {1, 5, 4}}));
  CHECK_THROWS_WITH(with_tables({{5, 8}, {5, 8}}), doctest::Contains("tables [5, 8] and [5, 8]"));
  CHECK_THROWS_WITH(with_tables({{2, 5, 4}, {2, 5, 4}}), doctest::Contains("do not fit"));
  CHECK_THROWS_WITH(with_tables({{5, 4}, {3, 5, 4}}), doctest::Contains("do not fit"));
  CHECK_THROWS_WITH(with_tables({{5, 4}}), doctest::Contains("none of sines"));
}

TEST_CASE("attention's memory grows with the tokens, and not with their square") {
  Backend cpu("cpu");
  for (const int32_t phase : {PB_PHASE_TRAIN, PB_PHASE_INFER}) {
    const auto bytes = [&](int64_t tokens) {
      const Network network = self_attention(1, 2, tokens, 8, pb::Spec().causal().dropout(0.1));
      return Session(cpu, network, {.phase = phase}).info().memory_bytes;
    };
    CHECK(bytes(4096) <= 4 * bytes(1024));
  }
}

TEST_CASE("causal attention counts both products in full, and says that it executes about half") {
  Backend cpu("cpu");
  const Session session(cpu, self_attention(1, 2, 1024, 8, pb::Spec().causal()));
  std::map<std::string, pb::KernelInfo> kernels;
  for (const pb::KernelInfo& kernel : session.info().kernels) {
    kernels[kernel.implementation] = kernel;
  }
  constexpr double product = 2.0 * 2 * 1024 * 1024 * 8;
  const auto half_of = [](double flops) { return doctest::Approx(flops / 2).epsilon(0.04); };
  CHECK(kernels.at("tiled attention").flops == 2 * product);
  CHECK(kernels.at("tiled attention").executed_flops == half_of(2 * product));
  CHECK(kernels.at("tiled attention gradient").flops == 4 * product);
  CHECK(kernels.at("tiled attention gradient").executed_flops == half_of(5 * product));
}

TEST_CASE("verification passes attention of 1,024 tokens, and finds one token that is lost") {
  const Network network = self_attention(2, 2, 1024, 64, pb::Spec("layer").causal(), true);
  Backend cpu("cpu");
  CHECK(verify_step(cpu, network, {}) == "");
  Backend own(test_plugins() + "/own_bf16.so", "own_bf16");
  CHECK(verify_step(own, network, {.precision = PB_PRECISION_BF16}) == "");
  Backend forward(planted_file(), "lost_value");
  CHECK(verify_step(forward, network, {}).starts_with("layer 'layer', forward: 'tiled attention"));
  Backend backward(planted_file(), "lost_query");
  CHECK(
      verify_step(backward, network, {}).starts_with("layer 'layer', backward: 'tiled attention"));
}

TEST_CASE("verification finds a gradient of attention that drops other probabilities") {
  Backend faulty(planted_file(), "stale_dropout");
  CHECK(verify_step(faulty, self_attention(2, 2, 70, 8, pb::Spec("layer").dropout(0.1)), {})
            .starts_with("layer 'layer', backward: 'tiled attention"));
  CHECK(verify_step(faulty, self_attention(2, 2, 70, 8, "layer"), {}) == "");
}

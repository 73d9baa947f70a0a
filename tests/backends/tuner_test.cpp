#include <doctest/doctest.h>

#include "tests/backends/session.hpp"

using namespace testing;
using doctest::Contains;

namespace {

// Large enough to be timed on a CPU.
Network one_layer() {
  return {{{"input", pb::float32, {256}}},
          [](pb::Graph& g) { g.output("y", g.dense(g.input("input"), 256, pb::Spec("fc"))); },
          128};
}

Setup inference() {
  return {.phase = PB_PHASE_INFER, .prepare = false};
}

Reported tune_on(const std::string& name) {
  Backend backend(test_plugins() + "/rounding.so", name);
  return Session(backend, one_layer(), inference()).tune();
}

// The one choice that tuning makes for that layer.
std::string key_of(const Reported& tuned) {
  std::vector<std::string> keys;
  for (const auto& [key, choice] : tuned.properties) {
    if (key.starts_with("infer ")) {
      keys.push_back(key);
    }
  }
  REQUIRE(keys.size() == 1);
  return keys[0];
}

// How often the device ran a candidate, and on how many samples in all.
std::map<std::string, double> cost_of_tuning(const Network& network, const Setup& setup) {
  Backend counting(test_plugins() + "/rounding.so", "counting");
  Session(counting, network, setup).tune();
  return counting.counters();
}

}  // namespace

TEST_CASE("tuning keeps the first of the fastest candidates and compiling follows it") {
  Backend tunable(test_plugins() + "/rounding.so", "tunable");
  Setup setup = inference();
  CHECK(Session(tunable, one_layer(), setup).info().kernels.at(0).implementation == "slow");
  const Reported tuned = tune_on("tunable");
  const std::string key = key_of(tuned);
  CHECK(key.starts_with("infer matmul"));
  setup.choices.set(key, tuned.properties.at(key));
  CHECK(Session(tunable, one_layer(), setup).info().kernels.at(0).implementation == "fast");
  setup.choices.set(key, "gone");
  CHECK_THROWS_WITH(Session(tunable, one_layer(), setup), Contains("not on offer"));
}

TEST_CASE("a candidate that fails to build or to run loses and the model's notes say why") {
  const std::string reasons = "'broken': it does not compile; 'fails': it does not launch";
  const Reported tuned = tune_on("tunable");
  const std::string key = key_of(tuned);
  const auto& choices = tuned.properties;
  CHECK(choices.at("declined " + key) == "'absent': not here; 'declines': no");
  CHECK(choices.at("failed " + key) == reasons);

  Backend tunable(test_plugins() + "/rounding.so", "tunable");
  Setup setup = inference();
  for (const auto& [name, choice] : choices) {
    setup.choices.set(name, choice);
  }
  CHECK(Session(tunable, one_layer(), setup).report().notes ==
        std::vector{"layer 'fc', forward: left out for failing: " + reasons});
}

TEST_CASE("with no tuning a candidate that fails to build gives way to the next") {
  Backend tunable(test_plugins() + "/rounding.so", "tunable");
  Setup setup = inference();
  setup.choices.set("*", "3");
  Session session(tunable, one_layer(), setup);
  CHECK(session.info().kernels.at(0).implementation == "fails");
  CHECK(session.report().notes.at(0).ends_with("'broken': it does not compile"));
}

TEST_CASE("tuning fails where the device is lost or no candidate works") {
  CHECK_THROWS_WITH(tune_on("fragile"), Contains("was lost in trying 'fails': an illegal address"));
  CHECK_THROWS_WITH(tune_on("hopeless"), Contains("no candidate works: 'broken': it does not"));
}

TEST_CASE("thirty equal layers are timed once") {
  const auto runs = [](const pb::Shape& widths) {
    Network network = one_layer();
    network.describe = [widths](pb::Graph& g) {
      pb::Node x = g.input("input");
      for (const int64_t width : widths) {
        x = g.relu(g.dense(x, width));
      }
      g.output("y", x);
    };
    return cost_of_tuning(network, inference()).at("runs");
  };
  // The first layer reads the dataset's field, which may give it a signature of its own.
  CHECK(runs(pb::Shape(30, 256)) == runs({256, 256}));
  CHECK(runs({256, 256, 512}) > runs({256, 256}));
}

TEST_CASE("tuning convolutions on a CPU costs no more for a larger batch") {
  const auto samples = [](int64_t batch) {
    const Network network{{{"input", pb::float32, {64, 116, 116}}},
                          [](pb::Graph& g) {
                            const pb::Node x = g.relu(g.conv(g.input("input"), 64, {3, 3}));
                            g.minimize(g.mean_loss(g.conv(x, 64, {3, 3})));
                          },
                          batch};
    return cost_of_tuning(network, {.prepare = false}).at("samples");
  };
  CHECK(samples(40) == samples(4));
}

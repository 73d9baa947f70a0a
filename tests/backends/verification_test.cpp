// That sound kernels pass is part of every comparison with the reference: see agreement.hpp.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdlib>
#include <set>

#include "plugins/backends/graph/op.hpp"
#include "tests/backends/agreement.hpp"
#include "tests/backends/op_table.hpp"
#include "tests/backends/stored_layers.hpp"
#include "tests/backends/tiny_decoder.hpp"
#include "tests/support/refusal.hpp"

using namespace testing;
using doctest::Contains;
using pb::Spec;

namespace {

std::string planted() {
  return test_plugins() + "/planted/planted.so";
}

Network picture_net() {
  return {{{"input", pb::float32, {3, 30, 34}}, pb::labels("target", 5)},
          [](pb::Graph& g) {
            pb::Node x = g.relu(g.conv(g.input("input"), 24, {3, 3}, Spec("conv1").same_padding()));
            x = g.max_pool(g.relu(g.conv(x, 20, {3, 3}, Spec("conv2").same_padding())), {2, 2});
            g.minimize(g.softmax_cross_entropy(g.dense(x, 5, "fc"), g.input("target")));
          },
          6};
}

std::string complaint_of(const std::string& fault,
                         const Setup& setup = {.optimizer = sgd(1e-3, 0)}) {
  Backend faulty(planted(), fault);
  return verify_step(faulty, picture_net(), setup);
}

// Each of its layers is named for what it is.
Network token_net(bool causal = true) {
  return around({12, 32}, [causal](pb::Graph& g, pb::Node x) {
    x = g.add(x, g.parameter({12, 32}, "positions"), "broadcast");
    x = g.transpose(g.reshape(g.layer_norm(x, "norm"), {3, 12, 4, 8}), {0, 2, 1, 3});
    const pb::Node keys = g.linear(x, 8, Spec().no_bias());
    return g.attention(g.tanh(x), keys, x, Spec("attention").set("causal", causal));
  });
}

std::string token_complaint(const std::string& fault, int32_t phase, bool causal = true) {
  Backend faulty(planted(), fault);
  return verify_step(faulty, token_net(causal), {.phase = phase});
}

// The ops of a model's kernels, which the planted devices put at the end of their names.
std::set<std::string> ops_of(Backend& backend, const Network& network, Setup setup) {
  setup.prepare = false;
  std::set<std::string> ops;
  for (const pb::KernelInfo& kernel : Session(backend, network, setup).info().kernels) {
    if (const size_t at = kernel.implementation.rfind(" for "); at != std::string::npos) {
      ops.insert(kernel.implementation.substr(at + 5));
    }
  }
  return ops;
}

// Makes each result of the op 1% too large in turn. Returns how many it could.
int check_results_of(const std::string& op, Backend& faulty, const OpCase& each,
                     const Setup& setup) {
  int planted_faults = 0;
  setenv("PLUGBENCH_TEST_OP", op.c_str(), 1);
  for (size_t result = 0; result < engine::op_named(op).result_names.size(); ++result) {
    setenv("PLUGBENCH_TEST_RESULT", std::to_string(result).c_str(), 1);
    Session session(faulty, each.network, setup);
    if (std::ranges::any_of(session.info().kernels, [](const pb::KernelInfo& kernel) {
          return kernel.implementation.ends_with("with a fault");
        })) {
      INFO("result ", result, " of ", op, " in ", each.name, ", phase ", setup.phase);
      check_refusal([&] { session.verify(); }, {"with a fault' gave"}, PB_WRONG);
      ++planted_faults;
    }
  }
  unsetenv("PLUGBENCH_TEST_OP");
  return planted_faults;
}

}  // namespace

TEST_CASE("a wrong edge tile is named by layer, pass and implementation") {
  const std::string found = complaint_of("edge_tile");
  CHECK(found.starts_with("layer 'conv1', forward: 'Winograd"));
  CHECK(found == Contains("with a fault' gave "));
  CHECK(found == Contains(", 29, 33]"));
  CHECK(complaint_of("edge_tile", {.phase = PB_PHASE_INFER}) == Contains("'conv1', forward"));
}

TEST_CASE("a dropped bias gradient is found, folded or not") {
  CHECK(complaint_of("dropped_bias_gradient") == Contains("layer 'fc', backward: "));
  Backend faulty(planted(), "dropped_bias_gradient");
  const Network conv{{{"input", pb::float32, {2, 50, 50}}, {"target", pb::float32, {70, 48, 48}}},
                     [](pb::Graph& g) {
                       const pb::Node y = g.conv(g.input("input"), 70, {3, 3}, "conv");
                       g.minimize(g.l2_loss(y, g.input("target")));
                     }};
  CHECK(verify_step(faulty, conv, {}) == Contains("'conv', backward_weights: 'Winograd"));
}

TEST_CASE("a pool that loses its winners is found") {
  CHECK(complaint_of("lost_winners") == Contains("the pool's winner"));
}

TEST_CASE("a skipped update is found under either optimizer") {
  for (const Optimizer& optimizer : {sgd(1e-4, 0), sgd(1e-3, 0.9), adam(1e-5)}) {
    CHECK(complaint_of("skipped_update", {.optimizer = optimizer}) ==
          Contains("layer 'fc', backward_weights: "));
  }
}

TEST_CASE("a plugin that passes for sgd is held to its rule") {
  Backend cpu("cpu");
  Optimizer impostor{planted(), "forgetful", sgd(0.01, 0).options, "sgd"};
  CHECK(verify_step(cpu, picture_net(), {.optimizer = impostor}) ==
        Contains("layer 'fc', update: 'sgd on fc.bias' gave"));
}

TEST_CASE("an optimizer whose rule is unknown is left unchecked") {
  Backend cpu("cpu");
  for (const std::string name : {"forgetful", "whole"}) {
    const Optimizer unknown{planted(), name, sgd(0.01, 0).options};
    CHECK(verify_step(cpu, picture_net(), {.optimizer = unknown})
              .starts_with("optimizer '" + name + "': plugbench knows the rules of sgd and adam"));
  }
  const Optimizer elementwise{planted(), "forgetful", sgd(0.01, 0).options};
  CHECK(complaint_of("skipped_update", {.optimizer = elementwise}) == Contains("new fc.weight"));
}

TEST_CASE("an optimizer that climbs or does nothing is wrong") {
  Backend cpu("cpu");
  const auto complaint = [&](const char* name, double rate) {
    return verify_step(cpu, picture_net(),
                       {.optimizer = Optimizer{planted(), name, sgd(rate, 0).options}});
  };
  CHECK(complaint("ascent", 1e-9) == Contains("moves the weights up their gradient"));
  CHECK(complaint("whole_ascent", 0.01) == Contains("moves the weights up their gradient"));
  CHECK(complaint("idle", 0.01) == Contains("changes no weight"));
  CHECK(complaint("idle", 0) == Contains("knows the rules"));
}

TEST_CASE("a fault in one step of attention's expansion is found") {
  for (const int32_t phase : {PB_PHASE_TRAIN, PB_PHASE_INFER}) {
    const std::string found = token_complaint("short_softmax", phase);
    CHECK(found.starts_with("layer 'attention', forward: "));
    CHECK(found == Contains("with a fault' gave"));
  }
}

TEST_CASE("a kernel for all of attention is held to the expansion") {
  const std::string found = token_complaint("shifted_mask", PB_PHASE_INFER);
  CHECK(found.starts_with("layer 'attention', forward: "));
  CHECK(found == Contains("with a fault' gave"));

  // With no causal mask that kernel is sound.
  CHECK(token_complaint("shifted_mask", PB_PHASE_INFER, false) == "");
  Backend whole(planted(), "shifted_mask");
  const auto kernels = Session(whole, token_net(false), {.phase = PB_PHASE_INFER}).info().kernels;
  CHECK(std::ranges::count_if(kernels, [](const pb::KernelInfo& kernel) {
          return kernel.implementation.ends_with("for attention");
        }) == 1);
}

TEST_CASE("a fault in a norm or in its gradient is found") {
  for (const int32_t phase : {PB_PHASE_TRAIN, PB_PHASE_INFER}) {
    CHECK(token_complaint("unbiased_variance", phase) == Contains("layer 'norm', forward: "));
  }
  CHECK(token_complaint("constant_mean", PB_PHASE_TRAIN) == Contains("layer 'norm', backward: "));
}

TEST_CASE("a fault in a broadcast's gradient is found") {
  const std::string found = token_complaint("short_sum", PB_PHASE_TRAIN);
  CHECK(found.starts_with("layer 'broadcast', backward"));
  CHECK(found == Contains("with a fault' gave"));
}

TEST_CASE("a fault is found in each result of every op, in every case of the table") {
  Backend faulty(planted(), "slightly_off");
  // No gradient overflows or comes near this norm, so those kernels have nothing to do.
  std::vector<std::pair<OpCase, Setup>> cases{
      {{"training", small_fcn()}, {.optimizer = sgd(0.1, 0), .clip_norm = 1e6}}};
  for (const OpCase& each : op_table()) {
    cases.emplace_back(each, Setup{});
  }
  std::map<std::string, int> found;
  for (const auto& [each, training] : cases) {
    // Inference adds the ops that training expands.
    std::set<std::string> seen;
    for (const Setup& setup : {training, Setup{.phase = PB_PHASE_INFER}}) {
      for (const std::string& op : ops_of(faulty, each.network, setup)) {
        found[op] += seen.insert(op).second ? check_results_of(op, faulty, each, setup) : 0;
      }
    }
  }
  const OpCase request{"generation", TinyDecoder{.masked = true}.generating()};
  const Setup generating{.phase = PB_PHASE_GENERATE};
  for (const std::string& op : ops_of(faulty, request.network, generating)) {
    found[op] += check_results_of(op, faulty, request, generating);
  }
  const Setup inferring{.phase = PB_PHASE_INFER};
  for (const char* storage : {"bf16", "int4"}) {
    const OpCase stored{storage, stored_layers(storage, 3)};
    for (const std::string& op : ops_of(faulty, stored.network, inferring)) {
      found[op] += check_results_of(op, faulty, stored, inferring);
    }
  }
  for (const auto& [name, op] : engine::all_ops()) {
    const bool is_only_defined = op.define && op.meaning == nullptr && op.expand == nullptr;
    if (op.needs_kernel && !is_only_defined && !name.starts_with("custom")) {
      INFO(name);
      CHECK(found[name] > 0);
    }
  }
}

TEST_CASE("a fault is found where the step's own operands are all zero") {
  const auto outcome = [](Backend& backend) -> std::string {
    Session session(backend, picture_net(), {.optimizer = sgd(1e-3, 0)});
    // No unit fires, so no gradient reaches a weight.
    session.write("conv1.bias", std::vector<float>(24, -100));
    session.write("conv2.bias", std::vector<float>(20, -100));
    try {
      return session.verify().notes.empty() ? "verified" : "unchecked";
    } catch (const pb::Error& error) {
      return error.what();
    }
  };
  Backend cpu("cpu");
  CHECK(outcome(cpu) == "verified");
  for (const char* fault : {"edge_tile", "lost_winners", "skipped_update"}) {
    Backend faulty(planted(), fault);
    CHECK(outcome(faulty) == Contains(", on random operands"));
  }
}

TEST_CASE("inference of every op agrees with the reference and is verified") {
  Backend cpu("cpu");
  CHECK(compare_table(cpu, {.phase = PB_PHASE_INFER}) == "");
}

TEST_CASE("sound kernels of every kind pass on random operands") {
  Backend cpu("cpu");
  for (const OpCase& each : op_table()) {
    INFO(each.name);
    for (const int32_t phase : {PB_PHASE_TRAIN, PB_PHASE_INFER}) {
      Session session(cpu, each.network, {.phase = phase});
      for (const pb::TensorInfo& weight : session.info().weights) {
        session.write(weight.name, std::vector<float>(pb::element_count(weight.shape)));
      }
      CHECK(session.verify().notes.empty());
    }
  }
}

TEST_CASE("an update that no operands can show is left unchecked") {
  Backend cpu("cpu");
  CHECK(verify_step(cpu, picture_net(), {.optimizer = sgd(0, 0)}) ==
        Contains("no operands that were tried could show an error in the new fc.weight"));
}

TEST_CASE("a branch that no step computes is not counted") {
  Backend cpu("cpu");
  const Network network{{{"input", pb::float32, {6}}, pb::labels("target", 5)}, [](pb::Graph& g) {
                          const pb::Node x = g.input("input");
                          g.dense(g.dense(x, 100, "dead1"), 100, "dead2");
                          g.output("extra", g.dense(x, 7, "extra"));
                          g.minimize(g.softmax_cross_entropy(g.dense(x, 5), g.input("target")));
                        }};
  Session training(cpu, network, {.optimizer = sgd(0.1, 0.9)});
  CHECK(training.info().forward_macs == 6 * 5);
  CHECK(training.info().parameters == 6 * 5 + 5);
  CHECK(training.weights().contains("dead2.weight"));
  CHECK(training.infer().at("extra").size() == 3 * 7);
  CHECK(training.report().notes.at(0).ends_with("'dead1', 'dead2', 'extra'"));
  CHECK(Session(cpu, network, {.phase = PB_PHASE_INFER}).info().forward_macs == 6 * (5 + 7));
  training.train();
  const std::string reason = "': it leads to no loss and no output, so it never ran";
  CHECK(training.verify().notes == std::vector{"layer 'dead1" + reason, "layer 'dead2" + reason});
}

TEST_CASE("sound kernels pass on inputs that are nearly all zero, or far from it") {
  Backend cpu("cpu");
  for (const double background : {0.0, 255.0}) {
    Session session(cpu, picture_net(), {.optimizer = adam(1e-5)});
    std::vector<double> picture(size_t{6} * 3 * 30 * 34, background);
    picture[2] = picture[picture.size() - 3] = 1e4;
    session.set_field(0, picture);
    session.write("conv1.bias", std::vector<float>(24));
    CHECK(session.verify().metrics.at("closest_call") < 0.5);
  }
}

TEST_CASE("an index out of range is an error and not an overrun") {
  const Network network{
      {{"input", pb::int64, {2}, 5}},
      [](pb::Graph& g) { g.minimize(g.mean_loss(g.embedding(g.input("input"), 5, 3, "embed"))); },
      1};
  for (const char* name : {"reference", "cpu"}) {
    Backend backend(name);
    Session session(backend, network);
    session.set_field(0, {0, 4});
    session.train();
    for (const int index : {5, -6, 1 << 30}) {
      session.set_field(0, {0, static_cast<double>(index)});
      check_refusal([&] { session.train(); }, {"'embed'", "index " + std::to_string(index)});
    }
  }
}

TEST_CASE("weights that are not numbers do not pass for verified") {
  Backend cpu("cpu");
  Session session(cpu, picture_net(), {});
  session.write("conv1.bias", std::vector<float>(24, NAN));
  CHECK_THROWS_WITH(session.verify(), Contains("is not a number"));
}

TEST_CASE("no kernel reads its workspace unwritten, also where a window is mostly padding") {
  struct Padded {
    pb::Shape input;
    int64_t window, padding, stride;
  };
  Backend dirty(planted(), "dirty_workspace");
  for (const int32_t precision : precisions_of_cpu(dirty)) {
    CHECK(compare_table(dirty, {.precision = precision}) == "");
    for (const Padded& one : {Padded{{32, 2, 3, 3}, 3, 1, 1}, Padded{{32, 5, 4, 4}, 5, 3, 2},
                              Padded{{32, 1, 4}, 3, 1, 2}, Padded{{32, 4, 1}, 3, 1, 2}}) {
      const Network network{
          {{"input", pb::float32, one.input}, pb::labels("target", 5)}, [one](pb::Graph& g) {
            const pb::Node x =
                g.conv(g.input("input"), 32, pb::Shape(one.input.size() - 1, one.window),
                       Spec().padding({one.padding}).stride({one.stride}));
            g.minimize(g.softmax_cross_entropy(g.dense(x, 5), g.input("target")));
          }};
      for (const int32_t layout : {PB_LAYOUT_CHANNELS_FIRST, PB_LAYOUT_CHANNELS_LAST}) {
        CHECK(compare_step(dirty, network, {.precision = precision, .layout = layout}) == "");
      }
    }
  }
}

#include <doctest/doctest.h>

#include <cmath>
#include <plugbench/layer.hpp>
#include <set>

#include "tests/backends/argmax_cases.hpp"
#include "tests/backends/tiny_decoder.hpp"
#include "tests/support/refusal.hpp"

using namespace testing;

namespace {

Setup generating_setup() {
  return {.phase = PB_PHASE_GENERATE};
}

// `mix` gets [batch, 2, tokens, 4], and whether this is a round of decoding.
using TokenMixer = std::function<pb::Node(pb::Graph&, pb::Node, bool decoding)>;

Network generating_with(const TokenMixer& mix, int64_t new_tokens = 4) {
  const auto describe = [=](pb::Graph& g) {
    bool decoding = false;
    g.generate(g.input("input"), {}, new_tokens, [&](pb::Node tokens, pb::Node /*positions*/) {
      pb::Node x = g.reshape(g.embedding(tokens, 11, 8, "embedding"), {3, -1, 2, 4});
      x = mix(g, g.transpose(x, {0, 2, 1, 3}), std::exchange(decoding, true));
      return g.dense(g.slice(x, 2, -1, INT32_MAX), 11, "head");
    });
  };
  return {{{"input", pb::int64, {5}, 11}}, describe};
}

pb::Node self_attention(pb::Graph& g, pb::Node x, bool /*decoding*/ = false) {
  return g.attention(x, x, x, pb::Spec("attention").causal());
}

// Doubles its input, by a kernel that notes the phases that it is told of.
struct PhaseProbe {
  std::set<int32_t>* phases;
  bool attends = false;  // in its expansion alone

  [[nodiscard]] pb::LayerPlan plan(const pb::LayerRequest& request) const {
    phases->insert(request.context->phase);
    return {"probe", pb::Tensor(request.inputs[0]).shape()};
  }
  void forward(const pb::Context& context, const pb::LayerCall& call) const {
    phases->insert(context.phase);
    const pb::Tensor x(call.inputs[0]);
    std::transform(x.data<float>(), x.data<float>() + x.count(),
                   pb::Tensor(*call.output).data<float>(), [](float value) { return 2 * value; });
  }
  [[nodiscard]] pb::Node expand(pb::Graph& g, const std::vector<pb::Node>& inputs) const {
    return attends ? self_attention(g, inputs[0]) : g.add(inputs[0], inputs[0]);
  }
};

// Element i of a loaded weight.
float loaded_value(int64_t index) {
  return static_cast<float>(index % 251 - 125) / 128;
}

}  // namespace

TEST_CASE("generation with a cache picks the tokens that inference on whole sequences does") {
  Backend reference("reference");
  Backend cpu("cpu");
  Backend bf16(test_plugins() + "/own_bf16.so", "own_bf16");
  for (const int64_t new_tokens : {1, 2, 7}) {
    for (const bool masked : {false, true}) {
      INFO(new_tokens, " new tokens, masked ", masked);
      const TinyDecoder model{.new_tokens = new_tokens, .masked = masked};
      CHECK(compare_generation(reference, model, {}) == "");
      CHECK(compare_generation(cpu, model, {}) == "");
      CHECK(compare_generation(cpu, model, {.flags = PB_MODEL_REPLAY}) == "");
      CHECK(compare_generation(bf16, model, {.precision = PB_PRECISION_BF16}) == "");
    }
  }
  CHECK(compare_generation(cpu, {.batch = 1, .prompt_tokens = 1, .masked = true}, {}) == "");
  CHECK(compare_generation(cpu, {.batch = 1, .new_tokens = 35, .layers = 1}, {}) == "");
}

TEST_CASE("the comparison of generation has varied tokens to go by, and finds a lost cache") {
  Backend cpu("cpu");
  const std::vector<float> tokens =
      Session(cpu, TinyDecoder().generating(), generating_setup()).generate().at("tokens");
  CHECK(std::set(tokens.begin(), tokens.end()).size() >= 8);
  Backend faulty(test_plugins() + "/planted/planted.so", "shifted_cache");
  CHECK_THROWS_WITH(compare_generation(faulty, {}, {}), doctest::Contains("with a fault"));
}

TEST_CASE("verification finds faults in the kernels of generation, in heads of a real width") {
  const Network network =
      TinyDecoder{.batch = 1, .prompt_tokens = 70, .new_tokens = 40, .head_width = 64}.generating();
  Backend cpu("cpu");
  for (const int32_t precision : precisions_of_cpu(cpu)) {
    const Setup setup{.precision = precision, .phase = PB_PHASE_GENERATE};
    CHECK(Session(cpu, network, setup).verify().notes.empty());
    for (const auto& [fault, place] :
         {std::pair("lost_value", "'attention1', prefill: 'tiled attention"),
          {"shifted_cache", "'attention1', decode: 'write slice"},
          {"stuck_cache", "'attention1', decode: 'write slice"},
          {"all_keys", "'attention1', decode: 'decoding attention"},
          {"unseen_own_key", "decode: 'decoding attention"},
          {"one_key_head", "'attention1', decode: 'decoding attention"},
          {"lost_term", "'streamed weights"},
          {"runner_up", "'next_token', prefill: 'argmax"}}) {
      INFO(std::string(fault), " in precision ", precision);
      Backend faulty(test_plugins() + "/planted/planted.so", fault);
      Session session(faulty, network, setup);
      check_refusal([&] { session.verify(); }, {place, "with a fault' gave"}, PB_WRONG);
    }
  }
}

TEST_CASE("verification finds one key too few or too many in a cache of thousands") {
  // With equal keys no token has more weight than another, and values far from 0 hide each one.
  const TokenMixer mix = [](pb::Graph& g, pb::Node x, bool /*decoding*/) {
    const pb::Node last = g.slice(x, 2, -1, INT32_MAX);
    const pb::Node keys = g.broadcast(g.scalar(1), g.shape(x));
    return g.attention(last, keys, g.add(x, g.scalar(4)), pb::Spec("attention").causal());
  };
  Network network = generating_with(mix);
  network.fields[0].shape = {4000};
  Backend cpu("cpu");
  for (const int32_t precision : precisions_of_cpu(cpu)) {
    const Setup setup{.precision = precision, .phase = PB_PHASE_GENERATE};
    CHECK(Session(cpu, network, setup).verify().notes.empty());
    for (const auto& [fault, stage] : {std::pair("lost_last_key", "prefill"),
                                       {"unseen_own_key", "decode"},
                                       {"all_keys", "decode"}}) {
      INFO(std::string(fault), " in precision ", precision);
      Backend faulty(test_plugins() + "/planted/planted.so", fault);
      Session session(faulty, network, setup);
      check_refusal([&] { session.verify(); }, {"layer 'attention'", stage, "with a fault' gave"},
                    PB_WRONG);
    }
  }
}

TEST_CASE("a token that bf16 cannot hold comes out exactly") {
  Backend bf16(test_plugins() + "/own_bf16.so", "own_bf16");
  const auto describe = [](pb::Graph& g) {
    g.generate(g.input("input"), {}, 3, [&](pb::Node tokens, pb::Node /*positions*/) {
      return g.dense(g.embedding(tokens, 70'001, 2), 70'001, "head");
    });
    g.load_weight("head.bias", [](int64_t first, int64_t count, float* values) {
      for (int64_t i = 0; i < count; ++i) {
        values[i] = first + i == 69'997 ? 100 : 0;
      }
    });
  };
  Session session(bf16, {{{"input", pb::int64, {1}, 11}}, describe, 2},
                  {.precision = PB_PRECISION_BF16, .phase = PB_PHASE_GENERATE});
  CHECK(session.generate().at("tokens") == std::vector<float>(6, 69'997));
}

TEST_CASE("verification counts each kernel of a request once") {
  Backend cpu("cpu");
  Session session(cpu, TinyDecoder().generating(), generating_setup());
  CHECK(session.verify().metrics.at("checked_kernels") == session.info().kernels.size());
}

TEST_CASE("a request counts each weight once, and the work of all its rounds") {
  Backend cpu("cpu");
  const pb::ModelInfo info =
      Session(cpu, generating_with(self_attention), generating_setup()).info();
  CHECK(info.parameters == 11 * 8 + 8 * 11 + 11);
  CHECK(info.sample_tokens == 5);
  CHECK(info.new_tokens == 4);
  REQUIRE(info.outputs.size() == 1);
  CHECK(info.outputs[0].shape == pb::Shape{3, 4});
  CHECK(info.outputs[0].flags == PB_TENSOR_INTEGER);
  // Three rounds see 6, 7 and 8 keys.
  constexpr int64_t decoding_macs = int64_t{2} * 8 * (6 + 7 + 8);
  CHECK(info.forward_macs == int64_t{2} * 8 * 5 * 5 + decoding_macs + int64_t{4} * 8 * 11);

  std::map<std::string, double> bytes;
  double attention_flops = 0;
  for (const pb::KernelInfo& kernel : info.kernels) {
    const bool writes = kernel.implementation == "write slice";
    bytes[kernel.pass + " " + kernel.layer + (writes ? " cache" : "")] += kernel.bytes;
    attention_flops += kernel.pass == "decode" && kernel.layer == "attention" ? kernel.flops : 0;
  }
  constexpr double token_bytes = 3 * 8 * 4;  // of the batch's embeddings, or keys
  CHECK(attention_flops == 2 * decoding_macs * 3);
  CHECK(bytes["prefill attention cache"] == 2 * 2 * 5 * token_bytes);
  CHECK(bytes["decode attention cache"] == 2 * 2 * 3 * token_bytes);
  CHECK(bytes["decode embedding"] == 3 * (2 * token_bytes + 3 * 8));
  CHECK(bytes["decode attention"] ==
        doctest::Approx((2 * (6 + 7 + 8) + 2 * 3) * token_bytes).epsilon(0.01));
}

TEST_CASE("the first token is announced once, between the stages, and a hook sees every round") {
  Backend cpu("cpu");
  for (const int64_t new_tokens : {1, 4}) {
    Session session(cpu, generating_with(self_attention, new_tokens), generating_setup());
    std::vector<int64_t> events;
    const PbHook hook{PB_HOOK_SIZE, &events, [](void* /*self*/, int64_t /*kernel*/) {},
                      [](void* self, int64_t kernel) {
                        static_cast<std::vector<int64_t>*>(self)->push_back(kernel);
                      }};
    const Tensors found = session.generate(&hook, [&] { events.push_back(-1); });
    CHECK(found == session.generate());

    std::map<std::string, std::vector<int64_t>> stages;
    int64_t index = 0;
    for (const pb::KernelInfo& kernel : session.info().kernels) {
      stages[kernel.pass].push_back(index++);
    }
    std::vector<int64_t> expected = stages["prefill"];
    expected.push_back(-1);
    for (int64_t round = 1; round < new_tokens; ++round) {
      expected.insert(expected.end(), stages["decode"].begin(), stages["decode"].end());
    }
    CHECK(events == expected);
  }
}

TEST_CASE("logits that are not finite in any one round void the request") {
  Backend cpu("cpu");
  for (const float bad : {NAN, INFINITY}) {
    // The token at position 6 alone gets such a logit, and no cache passes it on.
    const auto describe = [](pb::Graph& g) {
      g.generate(g.input("input"), {}, 4, [&](pb::Node tokens, pb::Node positions) {
        const pb::Node x =
            g.add(g.embedding(tokens, 11, 11), g.embedding(positions, 9, 11, "positions"));
        return g.flatten(g.slice(x, 1, -1, INT32_MAX));
      });
    };
    Session session(cpu, {{{"input", pb::int64, {5}, 11}}, describe}, generating_setup());
    session.generate();
    CHECK_NOTHROW(session.report());
    std::vector<float> table(size_t{9} * 11);
    table[6 * 11 + 3] = bad;
    session.write("positions.weight", table);
    session.generate();
    check_refusal([&] { session.report(); }, {"logits", "not finite"}, PB_DIVERGED);
  }
}

TEST_CASE("a description that decoding would get wrong is refused") {
  using pb::Graph;
  using pb::Node;
  Backend cpu("cpu");
  const auto refuse = [&](const char* phrase, const TokenMixer& mix) {
    check_refusal([&] { Session(cpu, generating_with(mix), generating_setup()); }, {phrase});
  };
  refuse("must be causal", [](Graph& g, Node x, bool) { return g.attention(x, x, x); });
  refuse("takes no mask", [](Graph& g, Node x, bool) {
    return g.attention(x, x, x, g.scalar(0), pb::Spec().causal());
  });
  refuse("cosines and sines", [](Graph& g, Node x, bool) { return g.rotary(x); });
  refuse("has only 0 attentions",
         [](Graph& g, Node x, bool decoding) { return decoding ? self_attention(g, x) : x; });
  refuse("has 1 attentions, but a later one 0",
         [](Graph& g, Node x, bool decoding) { return decoding ? x : self_attention(g, x); });
  refuse("has 1 key heads of width 4, but had 2", [](Graph& g, Node x, bool decoding) {
    const Node keys = decoding ? g.slice(x, 1, 0, 1) : x;
    return g.attention(x, keys, keys, pb::Spec().causal());
  });
  refuse("3 rows of 5 tokens",
         [](Graph& g, Node x, bool) { return self_attention(g, g.slice(x, 2, 0, 2)); });
  refuse("has no weight 'late.weight'",
         [](Graph& g, Node x, bool decoding) { return decoding ? g.linear(x, 4, "late") : x; });
  refuse("is a loss", [](Graph& g, Node x, bool) {
    g.minimize(g.mean_loss(x));
    return x;
  });

  Network network = generating_with(self_attention);
  network.describe = [first = network.describe](Graph& g) {
    first(g);
    g.output("prompts", g.input("input"));
  };
  check_refusal([&] { Session(cpu, network, generating_setup()); }, {"after `generate`"});
  network.describe = [](Graph& g) {
    g.generate(g.input("input"), {}, 2,
               [&](Node tokens, Node /*positions*/) { return g.embedding(tokens, 11, 11); });
  };
  check_refusal([&] { Session(cpu, network, generating_setup()); }, {"[3, 5, 11]", "last token"});
}

TEST_CASE("a phase that the network does not have is unsupported") {
  Backend cpu("cpu");
  check_refusal([&] { Session(cpu, TinyDecoder().whole(), generating_setup()); },
                {"does not generate"}, PB_UNSUPPORTED);
  for (const int32_t phase : {PB_PHASE_TRAIN, PB_PHASE_INFER}) {
    check_refusal([&] { Session(cpu, TinyDecoder().generating(), {.phase = phase}); },
                  {"'phase: generate'"}, PB_UNSUPPORTED);
  }
}

TEST_CASE("a custom layer generates as in inference, unless it holds an attention") {
  Backend cpu("cpu");
  std::set<int32_t> phases;
  const auto network = [&](bool attends) {
    return generating_with([&phases, attends](pb::Graph& g, pb::Node x, bool /*decoding*/) {
      return pb::add_layer(g, PhaseProbe{&phases, attends}, {x}, "probe");
    });
  };
  Session own(cpu, network(false), generating_setup());
  CHECK(own.generate() ==
        Session(cpu, network(false), {.flags = 0, .phase = PB_PHASE_GENERATE}).generate());
  CHECK(own.verify().notes.empty());
  CHECK(phases == std::set{PB_PHASE_INFER});

  Session expanded(cpu, network(true), generating_setup());
  CHECK(expanded.generate() ==
        Session(cpu, generating_with(self_attention), generating_setup()).generate());
  CHECK(expanded.report().notes.at(0) == doctest::Contains("would not see the earlier tokens"));
}

TEST_CASE("a weight is loaded a piece at a time, in any layout, with its 16-bit copy") {
  Backend bf16(test_plugins() + "/own_bf16.so", "own_bf16");
  const auto asked = std::make_shared<std::vector<int64_t>>();
  const Network network{{{"input", pb::float32, {101, 3, 3}}}, [&](pb::Graph& g) {
                          g.output("y", g.conv(g.input("input"), 301, {3, 3}, "conv"));
                          g.load_weight("conv.weight",
                                        [asked](int64_t first, int64_t count, float* values) {
                                          asked->push_back(count);
                                          for (int64_t i = 0; i < count; ++i) {
                                            values[i] = loaded_value(first + i);
                                          }
                                        });
                        }};
  std::vector<float> values(size_t{301} * 101 * 9);
  std::ranges::generate(values, [next = 0]() mutable { return loaded_value(next++); });
  for (const int32_t layout : {PB_LAYOUT_CHANNELS_FIRST, PB_LAYOUT_CHANNELS_LAST}) {
    const Setup setup{.precision = PB_PRECISION_BF16, .layout = layout, .phase = PB_PHASE_INFER};
    asked->clear();
    Session loaded(bf16, network, setup);
    CHECK(asked.use_count() == 1);
    REQUIRE(asked->size() == 2);
    CHECK(asked->front() + asked->back() == std::ssize(values));
    CHECK(loaded.weights().at("conv.weight") == values);

    // Each output is a filter's sum, which only the 16-bit copy can have given.
    loaded.set_field(0, std::vector<double>(size_t{3} * 101 * 9, 1));
    loaded.write("conv.bias", std::vector<float>(301));
    std::vector<float> sums(size_t{3} * 301);
    for (size_t i = 0; i < 3 * values.size(); ++i) {
      sums[i / (size_t{101} * 9)] += values[i % values.size()];
    }
    CHECK(relative_error(loaded.infer().at("y"), sums) < 0.01);
  }
}

TEST_CASE("a weight's source that fails, or that has no weight, is named and released") {
  Backend cpu("cpu");
  const auto held = std::make_shared<int>();
  const auto load = [&](const std::string& name) {
    const auto describe = [&](pb::Graph& g) {
      g.output("y", g.dense(g.input("input"), 2, "fc"));
      g.load_weight(name, [held](int64_t, int64_t, float*) { throw pb::Error("the file ends"); });
    };
    Session(cpu, {{{"input", pb::float32, {4}}}, describe}, {.phase = PB_PHASE_INFER});
  };
  check_refusal([&] { load("fc.bias"); }, {"'fc.bias'", "the file ends"});
  check_refusal([&] { load("fc.gamma"); }, {"no weight 'fc.gamma'"});
  CHECK(held.use_count() == 1);
}

TEST_CASE("a network can do without a field, count its tokens, leave notes and give integers") {
  Backend cpu("cpu");
  bool needs_mask = false;
  const Network network{{{"input", pb::float32, {4}}}, [&](pb::Graph& g) {
                          try {
                            g.input("mask");
                          } catch (const pb::Error& error) {
                            if (needs_mask || error.status() != PB_NOT_FOUND) {
                              throw;
                            }
                          }
                          g.count_tokens(4);
                          g.note("there is no mask");
                          g.note("there is no mask");
                          g.output("y", g.input("input"));
                          g.output("best", g.op("argmax", {g.input("input")}));
                        }};
  Session session(cpu, network, {.phase = PB_PHASE_INFER});
  CHECK(session.info().sample_tokens == 4);
  CHECK(session.info().outputs[0].flags == 0);
  CHECK(session.info().outputs[1].flags == PB_TENSOR_INTEGER);
  CHECK(session.report().notes == std::vector<std::string>{"there is no mask"});
  needs_mask = true;
  check_refusal([&] { Session(cpu, network, {.phase = PB_PHASE_INFER}); }, {"no field 'mask'"},
                PB_FAILED);
}

TEST_CASE("argmax takes the first of equal maxima, and a NaN before any number") {
  for (const char* name : {"reference", "cpu"}) {
    Backend backend(name);
    CHECK(argmax_of_edge_cases(backend) == std::vector<float>{1099, 600, 7, 513, 0});
  }
}

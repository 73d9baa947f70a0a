#include <doctest/doctest.h>

#include <cmath>
#include <numeric>

#include "tests/backends/agreement.hpp"
#include "tests/backends/op_table.hpp"
#include "tests/support/refusal.hpp"

using namespace testing;
using doctest::Contains;
using pb::Graph;
using pb::Node;
using pb::Spec;

namespace {

Network classifier(const pb::Shape& shape, const std::function<Node(Graph&, Node)>& body,
                   int64_t batch = 2) {
  return {{{"input", pb::float32, shape}, pb::labels("target", 4)},
          [body](Graph& g) {
            g.minimize(g.softmax_cross_entropy(body(g, g.input("input")), g.input("target")));
          },
          batch};
}

std::string refusal(const std::function<Node(Graph&, Node)>& body, int64_t batch = 2) {
  Backend reference("reference");
  try {
    const Session session(reference, classifier({3, 4, 4}, body, batch));
  } catch (const pb::Error& error) {
    return error.what();
  }
  return "accepted";
}

Network chain(int layers, int64_t width, int64_t batch) {
  return classifier(
      {width},
      [=](Graph& g, Node x) {
        for (int i = 0; i < layers; ++i) {
          x = g.relu(g.dense(x, width, Spec().no_bias()));
        }
        return x;
      },
      batch);
}

// In inference, from a field of [2, 4, 6] to an output.
size_t kernels_of(const Body& body, uint32_t flags = PB_MODEL_FUSION) {
  Backend rounding(test_plugins() + "/rounding.so", "rounding");
  const Network network{{{"input", pb::float32, {4, 6}}},
                        [&](Graph& g) { g.output("y", g.reduce_sum(body(g, g.input("input")))); },
                        2};
  return Session(rounding, network, {.flags = flags, .phase = PB_PHASE_INFER})
      .info()
      .kernels.size();
}

}  // namespace

TEST_CASE("a faulty description is refused with its layer and its cause") {
  const auto says = [](const char* text, const std::function<Node(Graph&, Node)>& body) {
    CHECK(doctest::String(refusal(body).c_str()) == Contains(text));
  };
  says("there is no op 'gleu'", [](Graph& g, Node x) { return g.op("gleu", {x}); });
  says("dense 'fc': it has no attribute 'stride'",
       [](Graph& g, Node x) { return g.dense(x, 4, Spec("fc").stride({2})); });
  says("'outputs' must be at least 1", [](Graph& g, Node x) { return g.dense(x, 0); });
  says("two weights are named 'fc.weight'",
       [](Graph& g, Node x) { return g.dense(g.dense(x, 4, "fc"), 4, "fc"); });
  says("does not fit in its input [2, 3, 4, 4]",
       [](Graph& g, Node x) { return g.conv(x, 4, {5}); });
  says("has 2 spatial axes", [](Graph& g, Node x) { return g.conv(x, 4, {1, 1, 1}); });
  says("1 to 3 spatial axes", [](Graph& g, Node x) { return g.conv(g.flatten(x), 4, {1}); });
  says("more than half of its window",
       [](Graph& g, Node x) { return g.max_pool(x, {2}, Spec().padding({2})); });
  says("[2, 3, 4, 4] and [2, 48]", [](Graph& g, Node x) { return g.add(x, g.flatten(x)); });
  says("[2, 3, 4, 4] and [2, 3, 2, 2]",
       [](Graph& g, Node x) { return g.concat({x, g.max_pool(x, {2})}); });
  says("would drop everything", [](Graph& g, Node x) { return g.dropout(x, 1); });
  says("is not a value of this graph", [](Graph& g, Node /*x*/) { return g.relu({99}); });
  says("can only be minimised", [](Graph& g, Node x) { return g.relu(g.l2_loss(x, x)); });
  says("has no field 'mask'", [](Graph& g, Node /*x*/) { return g.input("mask"); });
  says("the dataset has 4 classes, but the model has only 3",
       [](Graph& g, Node x) { return g.dense(x, 3); });
  CHECK(refusal([](Graph& g, Node x) { return g.batch_norm(g.dense(x, 4)); }, 1)
            .find("larger batch") != std::string::npos);
}

TEST_CASE("a shape error names the layer and both shapes") {
  // The other operand is a weight, after x of [2, 3, 4, 4].
  const auto refuses = [](const std::string& op, const pb::Shape& other, Spec spec = "odd") {
    Backend reference("reference");
    const Body body = [&](Graph& g, Node x) {
      const Node y = g.parameter(other, "other");
      return g.op(op, op == "attention" ? std::vector{x, y, y} : std::vector{x, y}, spec);
    };
    INFO(op);
    check_refusal([&] { Session(reference, classifier({3, 4, 4}, body)); },
                  {op + " 'odd'", "[2, 3, 4, 4]", pb::to_string(other)});
  };
  refuses("multiply", {3, 5});
  refuses("matmul", {5, 4});
  refuses("matmul", {5, 4, 4});
  refuses("linear", {6, 5});
  refuses("concat", {2, 3, 5, 5}, Spec("odd").axis(-1));
  refuses("attention", {2, 2, 4, 4});
  refuses("attention", {2, 3, 4, 5});
  refuses("l2_loss", {2, 48});

  for (const std::string op : {"reshape", "broadcast"}) {
    const std::string found = refusal([&](Graph& g, Node x) {
      return g.op(op, {x}, Spec("odd").set("shape", pb::Shape{2, 47}));
    });
    CHECK(found.starts_with(op + " 'odd'"));
    CHECK(found == Contains("[2, 3, 4, 4]"));
    CHECK(found == Contains("[2, 47]"));
  }
}

TEST_CASE("a device that lacks a primitive is unsupported, with the op's name") {
  Backend lacking(test_plugins() + "/rounding.so", "lacking");
  const Network network = around({4}, [](Graph& g, Node x) {
    return g.gather(x, g.integer_constant({2}, {3, 1}), Spec("pick").axis(1));
  });
  check_refusal([&] { Session(lacking, network); }, {"'pick'", "'gather'"}, PB_UNSUPPORTED);
}

TEST_CASE("a device that lacks a compound op runs its expansion, and a note says so") {
  const Network network =
      around({3, 8}, [](Graph& g, Node x) { return g.softmax(g.layer_norm(x, "norm"), "odds"); });
  Backend reference("reference");
  Backend greedy(test_plugins() + "/rounding.so", "greedy");
  Session expanded(reference, network, {.flags = 0});
  Session whole(greedy, network, {.flags = 0});
  CHECK(expanded.info().kernels.size() > whole.info().kernels.size());
  CHECK(expanded.train() == doctest::Approx(whole.train()).epsilon(1e-12));
  const std::vector<std::string> notes = expanded.report().notes;
  for (const auto& [op, layer] : {std::pair{"normalize", "norm"}, {"softmax", "odds"}}) {
    CHECK(std::ranges::count(notes, std::string("this device has no kernel for ") + op +
                                        ", so its expansion into other ops ran in layer '" + layer +
                                        "'") == 1);
  }
  CHECK(whole.report().notes.empty());
}

TEST_CASE("what depends on constants alone costs no kernel") {
  const Body product = [](Graph& g, Node x) { return g.matmul(x, noise(g, {6, 6})); };
  CHECK(kernels_of([](Graph& g, Node x) {
          const Node table = g.tanh(g.matmul(noise(g, {6, 4}), g.exp(noise(g, {4, 6}))));
          return g.matmul(x, g.transpose(table, {1, 0}));
        }) == kernels_of(product));
}

TEST_CASE("views cost no kernel") {
  const Body plain = [](Graph& g, Node x) { return g.multiply(x, x); };
  CHECK(kernels_of([](Graph& g, Node x) {
          const Node turned = g.transpose(g.reshape(x, {2, 2, 2, 6}), {0, 3, 1, 2});
          const Node part = g.slice(g.split(turned, 2, 2)[1], 1, 1, 6, 2);
          return g.multiply(g.broadcast(part, {2, 3, 5, 2}), g.stop_gradient(part));
        }) == kernels_of(plain));

  const auto product = [](const pb::Shape& order) {
    return kernels_of([&](Graph& g, Node x) {
      x = g.slice(x, 2, 1, 5);
      return g.matmul(x, g.transpose(x, order));
    });
  };
  CHECK(product({0, 2, 1}) == kernels_of(plain));
  CHECK(product({0, 1, 2}) == kernels_of(plain));
}

TEST_CASE("a chain of functions is one kernel") {
  const Body chain = [](Graph& g, Node x) {
    const Node gate = g.sigmoid(g.add(x, g.slice(x, 1, 0, 1)));
    return g.where(g.less(x, gate), g.multiply(gate, g.scalar(2)), g.gelu(x));
  };
  const size_t one = kernels_of([](Graph& g, Node x) { return g.exp(x); });
  CHECK(kernels_of(chain) == one);
  CHECK(kernels_of(chain, 0) == one + 5);
}

TEST_CASE("parameters and multiply-adds are counted the direct way") {
  Backend reference("reference");
  const pb::ModelInfo info = Session(reference, small_conv_net()).info();
  CHECK(info.parameters == (8 * 27 + 8) + 8 * 72 + 16 + (16 * 128 + 16) + (5 * 16 + 5));
  CHECK(info.forward_macs == 64 * 8 * 27 + 16 * 8 * 72 + 16 * 128 + 5 * 16);
}

TEST_CASE("a shared weight counts once, and groups and attention count what they multiply") {
  Backend reference("reference");
  const auto counts = [&](const Body& body) {
    const Network network{{{"input", pb::float32, {6, 5, 4}}},
                          [&](Graph& g) { g.minimize(g.mean_loss(body(g, g.input("input")))); }};
    const pb::ModelInfo info = Session(reference, network).info();
    return std::vector{info.parameters, info.forward_macs};
  };
  CHECK(counts([](Graph& g, Node x) {
          return g.linear(g.linear(x, 4, "cell"), 4, Spec("cell").shared());
        }) == pb::Shape{16 + 4, int64_t{2} * 30 * 16});
  CHECK(counts([](Graph& g, Node x) { return g.conv(x, 9, {2, 2}, Spec().groups(3).no_bias()); }) ==
        pb::Shape{72, int64_t{72} * 4 * 3});
  CHECK(counts([](Graph& g, Node x) {
          return g.conv_transpose(x, 3, {2, 2}, Spec().stride({2}).no_bias());
        }) == pb::Shape{72, int64_t{72} * 5 * 4});
  CHECK(counts([](Graph& g, Node x) {
          return g.attention(g.add(x, g.parameter({4}, "w")), x, x);
        }) == pb::Shape{4, int64_t{2} * 6 * 5 * 5 * 4});
}

TEST_CASE("fusion leaves fewer kernels and needs less memory") {
  Backend reference("reference");
  const Network network = classifier(
      {8, 64, 64},
      [](Graph& g, Node x) {
        for (int i = 0; i < 2; ++i) {
          x = g.max_pool(g.relu(g.conv(x, 16, {1})), {2});
        }
        return g.dense(g.max_pool(x, {16}), 4);
      },
      8);
  const pb::ModelInfo fused = Session(reference, network, {.prepare = false}).info();
  const pb::ModelInfo plain = Session(reference, network, {.flags = 0, .prepare = false}).info();
  CHECK(fused.kernels.size() + 4 == plain.kernels.size());
  CHECK(fused.memory_bytes < plain.memory_bytes * 3 / 4);
}

TEST_CASE("inference needs two activations however deep the network is") {
  Backend reference("reference");
  const Setup setup{.flags = 0, .phase = PB_PHASE_INFER, .prepare = false};
  const uint64_t activation = sizeof(double) * 4096 * 8;
  CHECK(Session(reference, chain(30, 8, 4096), setup).info().memory_bytes < activation * 21 / 10);
}

TEST_CASE("training holds one gradient at a time") {
  Backend reference("reference");
  const uint64_t weight = sizeof(float) * 256 * 256;
  const Setup setup{.optimizer = sgd(0.1, 0), .prepare = false};
  CHECK(Session(reference, chain(10, 256, 1), setup).info().memory_bytes < weight * 23 / 2);
}

TEST_CASE("a model that cannot fit gives its size and allocates nothing") {
  Backend reference("reference");
  const Network huge = chain(2, 4096, 100000000);
  CHECK(Session(reference, huge, {.prepare = false}).info().memory_bytes > 100000000ULL * 4096 * 8);
  CHECK_THROWS_WITH(Session(reference, huge), Contains("it needs at least"));
  CHECK_THROWS_WITH(Session(reference, chain(1, 4096, INT64_MAX / 2)), Contains("bytes"));
  CHECK(reference.table.peak_bytes(reference.device) == 0);
}

TEST_CASE("a hook sees each listed kernel once and changes nothing") {
  Backend reference("reference");
  Session session(reference, small_conv_net());
  std::vector<int64_t> seen;
  const PbHook hook{
      PB_HOOK_SIZE, &seen,
      [](void* self, int64_t i) { static_cast<std::vector<int64_t>*>(self)->push_back(2 * i); },
      [](void* self, int64_t i) {
        static_cast<std::vector<int64_t>*>(self)->push_back(2 * i + 1);
      }};
  CHECK(session.train(0, &hook) == session.train(0));
  std::vector<int64_t> expected(2 * session.info().kernels.size());
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(seen == expected);
}

TEST_CASE("initial weights have the distribution asked for in any layout") {
  Backend reference("reference");
  const auto draw = [&](pb::Init init, int32_t layout, uint64_t seed) {
    const Network network = classifier({50, 2, 2}, [=](Graph& g, Node x) {
      return g.flatten(g.conv(x, 500, {2}, Spec("c").weights(init)));
    });
    return Session(reference, network, {.layout = layout, .seed = seed}).weights().at("c.weight");
  };
  // A normal cut at two sigma keeps 0.8796 of its deviation.
  for (const auto& [init, deviation, bound] : {std::tuple{pb::uniform(2), 2 / std::sqrt(3.0), 2.0F},
                                               {pb::normal(2), 2.0, 12.0F},
                                               {pb::truncated_normal(2), 2 * 0.8796, 4.0F}}) {
    const std::vector<float> values = draw(init, PB_LAYOUT_CHANNELS_LAST, 1);
    const auto count = static_cast<double>(values.size());
    CHECK(std::abs(std::accumulate(values.begin(), values.end(), 0.0) / count) < 0.03);
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    CHECK(std::abs(std::sqrt(squares / count) / deviation - 1) < 0.01);
    CHECK(std::ranges::max(values) <= bound);
    CHECK(std::ranges::min(values) >= -bound);
    CHECK(values == draw(init, PB_LAYOUT_CHANNELS_FIRST, 1));
    CHECK(values != draw(init, PB_LAYOUT_CHANNELS_LAST, 2));
  }
}

TEST_CASE("inference whose output is not finite is void") {
  Backend reference("reference");
  Session session(reference, chain(1, 4, 1), {.phase = PB_PHASE_INFER});
  session.set_field(0, {1, 1, NAN, 1});
  session.infer();
  CHECK_THROWS_WITH(session.report(), Contains("not finite"));
}

TEST_CASE("a step whose gradients overflow fp16 is skipped and counted") {
  Backend rounding(test_plugins() + "/rounding.so", "rounding");
  const Network network{{{"input", pb::float32, {1}}, {"target", pb::float32, {1}}},
                        [](Graph& g) {
                          const Node y = g.dense(g.input("input"), 1, Spec("fc").no_bias());
                          g.minimize(g.l2_loss(y, g.input("target")));
                        },
                        1};
  Session session(rounding, network, {.precision = PB_PRECISION_FP16, .optimizer = adam(0.5)});
  session.write("fc.weight", {0});
  session.set_field(0, {1});
  // The gradient is 600: times 128 it is past fp16's 65504, and times 64 it is not.
  session.set_field(1, {300});
  session.train(0);
  CHECK(session.weights().at("fc.weight")[0] == 0);
  session.train(1);
  // Adam's first update, and only its first, moves a weight by exactly the rate.
  CHECK(session.weights().at("fc.weight")[0] == doctest::Approx(0.5));
  CHECK(session.report().metrics ==
        std::map<std::string, double>{{"loss_scale", 64}, {"skipped_steps", 1}});
}

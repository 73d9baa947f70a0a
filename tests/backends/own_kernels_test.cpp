// The CPU's own kernels where the op table does not take them: across the edges of their blocks and
// tasks, at the sizes of real layers, at the ends of the floats, and on every instruction set.
#include <doctest/doctest.h>

#include "plugins/backends/cpu/simd/functions.hpp"
#include "tests/backends/agreement.hpp"
#include "tests/backends/instruction_sets.hpp"
#include "tests/backends/op_table.hpp"

using namespace testing;
using pb::Graph;
using pb::Node;
using pb::Shape;
using pb::Spec;

namespace {

// A weight for each channel asks for the body's data gradient, at little cost to the reference.
Network scaled(const Shape& shape, int64_t batch, const Body& body) {
  return {{{"input", pb::float32, shape}},
          [=](Graph& g) {
            Shape channels(shape.size(), 1);
            channels[0] = shape[0];
            const Node scale = g.parameter(channels, Spec("scale").weights(pb::uniform(2)));
            const Node y = body(g, g.multiply(g.input("input"), scale));
            g.output("y", y);
            g.minimize(g.mean_loss(g.sin(y)));
          },
          batch};
}

Body conv(int64_t outputs, int64_t window, int64_t stride = 1, int64_t groups = 1) {
  return [=](Graph& g, Node x) {
    return g.conv(x, outputs, {window},
                  Spec().stride({stride}).padding({window / 2}).groups(groups));
  };
}

// Each is a little longer than a block or a task, along some axis.
std::map<std::string, Network> awkward_networks() {
  return {
      {"a deep convolution with a sum",
       scaled(
           {261, 5, 5}, 2,
           [](Graph& g, Node x) { return g.relu6(g.add(conv(19, 1)(g, x), conv(19, 1)(g, x))); })},
      {"a wide convolution", scaled({13, 3, 3}, 1, conv(199, 3, 2))},
      {"a convolution with deep patches", scaled({31, 7, 9}, 3, conv(33, 3, 2))},
      {"a convolution of many pixels", scaled({8, 57, 59}, 1, conv(16, 1))},
      {"a depthwise convolution", scaled({37, 21, 23}, 2, conv(37, 3, 1, 37))},
      {"a depthwise convolution with a stride", scaled({16, 5, 43}, 2, conv(16, 5, 2, 16))},
      {"batch norm with a sum", scaled({19, 31, 37}, 2,
                                       [](Graph& g, Node x) {
                                         return g.relu(
                                             g.add(g.batch_norm(g.relu6(g.batch_norm(x))), x));
                                       })},
      {"batch norm of a long batch",
       scaled({3, 5}, 131, [](Graph& g, Node x) { return g.relu(g.batch_norm(x)); })},
      {"a batch of products", scaled({3, 53, 9}, 2,
                                     [](Graph& g, Node x) {
                                       return g.softmax(g.matmul(x, g.transpose(x, {0, 1, 3, 2})));
                                     })},
      {"long rows", scaled({3, 2053}, 2,
                           [](Graph& g, Node x) {
                             return g.multiply(x, g.softmax(g.layer_norm(
                                                      g.gelu(x), Spec().weights(pb::uniform(4)))));
                           })},
      {"long reductions",
       scaled({3, 1031, 11}, 2,
              [](Graph& g, Node x) {
                return g.add(g.add(g.reduce_mean(x), g.reduce_max(x, {0, 1, 2})),
                             g.reduce_sum(g.reduce_mean(x, {0, 1, 3}, Spec().keep_axes()), {0, 1}));
              })},
      {"a transpose and a pool", scaled({35, 67, 5}, 1, [](Graph& g, Node x) {
         return g.max_pool(g.transpose(x, {0, 2, 1, 3}), {3}, Spec().stride({2}).padding({1}));
       })}};
}

void check_awkward_networks(int32_t threads, int32_t layout = PB_LAYOUT_CHANNELS_LAST) {
  Backend cpu("cpu", threads);
  for (const auto& each : awkward_networks()) {
    INFO(each.first, " on ", threads, " threads");
    CHECK(compare_step(cpu, each.second, {.layout = layout}, Scale::shared) == "");
  }
}

bool is_close(float actual, double exact, double scale) {
  const auto expected = static_cast<float>(exact);
  return std::isfinite(expected) ? std::abs(actual - exact) <= 2e-6 * (std::abs(exact) + scale)
                                 : actual == expected || (std::isnan(actual) && std::isnan(exact));
}

}  // namespace

TEST_CASE("our own kernels agree with the reference across their blocks and tasks") {
  for_each_instruction_set([](const std::string& /*name*/) { check_awkward_networks(2); });
  check_awkward_networks(7);
  check_awkward_networks(3, PB_LAYOUT_CHANNELS_FIRST);
}

TEST_CASE("norms and activations that the backward pass makes again give the same gradients") {
  const auto blocks = [](int count) {
    return scaled({8, 64}, 131, [count](Graph& g, Node x) {
      for (int block = 0; block < count; ++block) {
        const Node normal = g.layer_norm(x);
        const Node gate = g.silu(g.linear(normal, 64));
        x = g.add(x, g.linear(g.multiply(gate, g.linear(normal, 64)), 64));
      }
      return x;
    });
  };
  Backend cpu("cpu");
  const Setup setup{.optimizer = sgd(1, 0)};
  Session again(cpu, blocks(2), setup);
  Session kept(cpu, blocks(2), {.flags = 0, .optimizer = sgd(1, 0)});
  CHECK(again.train() == doctest::Approx(kept.train()).epsilon(1e-6));
  const Tensors found = again.weights();
  for (const auto& [name, expected] : kept.weights()) {
    CHECK(relative_error(found.at(name), expected) < 1e-5);
  }
  CHECK(verify_step(cpu, blocks(2), setup) == "");
  // A block keeps its input and two products, but not the norm, the gate or the gated value.
  const uint64_t block_bytes =
      Session(cpu, blocks(3), setup).info().memory_bytes - again.info().memory_bytes;
  CHECK(block_bytes / (sizeof(float) * 131 * 8 * 64) == 3);
}

TEST_CASE("a few rows stream through a weight in either order") {
  const auto check = [](int32_t threads) {
    Backend cpu("cpu", threads);
    for (const int64_t rows : {1, 3, 7}) {
      const Network network = scaled({53}, rows, [](Graph& g, Node x) {
        // A weight that is read only once would be packed.
        const auto twice = [&g](Node input, int64_t outputs, Spec spec) {
          const Node first = g.linear(g.tanh(input), outputs, spec);
          return g.add(first, g.linear(input, outputs, spec.shared()));
        };
        const Node wide = g.silu(twice(x, 669, Spec("wide")));
        const Node turned = g.add(wide, twice(x, 669, Spec("turned").transposed()));
        return g.add(twice(turned, 5, Spec("left").transposed()), twice(turned, 5, Spec("right")));
      });
      const Setup setup{.phase = PB_PHASE_INFER};
      INFO(rows, " rows on ", threads, " threads");
      CHECK(compare_step(cpu, network, setup) == "");
      CHECK(std::ranges::count_if(Session(cpu, network, setup).info().kernels,
                                  [](const pb::KernelInfo& kernel) {
                                    return kernel.implementation.starts_with("streamed");
                                  }) == 8);
    }
  };
  for_each_instruction_set([&](const std::string& /*name*/) { check(2); });
  check(5);
}

TEST_CASE("every candidate for a dense layer with a sum and an activation agrees") {
  Backend cpu("cpu");
  const Network network = scaled({261}, 51, [](Graph& g, Node x) {
    return g.silu(g.add(g.dense(x, 19), g.relu(g.dense(x, 19))));
  });
  CHECK(compare_candidates(cpu, network, {}) == "");
}

TEST_CASE("blocks of ResNet-50 and MobileNetV2 pass verification at their real sizes") {
  const auto layer = [](Graph& g, Node x, const Body& body) { return g.batch_norm(body(g, x)); };
  const Network stem = scaled({3, 224, 224}, 1, [=](Graph& g, Node x) {
    return g.max_pool(g.relu(layer(g, x, conv(64, 7, 2))), {3}, Spec().stride({2}).padding({1}));
  });
  const Network bottleneck = scaled({512, 28, 28}, 2, [=](Graph& g, Node x) {
    const Node y = g.relu(layer(g, g.relu(layer(g, x, conv(256, 1))), conv(256, 3, 2)));
    return g.relu(g.add(layer(g, y, conv(1024, 1)), layer(g, x, conv(1024, 1, 2))));
  });
  const Network inverted = scaled({16, 112, 112}, 4, [=](Graph& g, Node x) {
    x = g.relu6(layer(g, g.relu6(layer(g, x, conv(96, 1))), conv(96, 3, 2, 96)));
    return layer(g, x, conv(24, 1));
  });
  Backend cpu("cpu");
  for (const Network& network : {stem, bottleneck, inverted}) {
    for (const int32_t phase : {PB_PHASE_TRAIN, PB_PHASE_INFER}) {
      CHECK(verify_step(cpu, network, {.phase = phase}) == "");
    }
  }
}

TEST_CASE("batch norm's variance loses nothing to a mean far from zero") {
  Backend cpu("cpu");
  const Network network = scaled({16, 40, 40}, 2, [](Graph& g, Node x) {
    return g.batch_norm(g.add(x, g.scalar(1000)), "norm");
  });
  Backend reference("reference");
  Session actual(cpu, network);
  Session expected(reference, network);
  actual.train();
  expected.train();
  CHECK(relative_error(actual.weights().at("norm.running_var"),
                       expected.weights().at("norm.running_var")) < 1e-5);
}

TEST_CASE("GELU is within a few units of its last place, beside 1") {
  std::vector<float> x;
  for (int i = -16384; i <= 16384; ++i) {
    x.push_back(static_cast<float>(i) / 1024);
  }
  for_each_instruction_set([&](const std::string& /*name*/) {
    std::vector<float> y(x.size());
    cpu::apply({engine::Function::gelu}, {x.data()}, y.data(), std::ssize(x));
    double worst = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const auto exact = engine::evaluate<double>(engine::Function::gelu, 0, x[i]);
      worst = std::max(worst, std::abs(y[i] - exact) / std::max(1.0, exact));
    }
    CHECK(worst < 2e-7);
  });
}

TEST_CASE("vector functions and slopes follow their definitions, to infinity and through NaN") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  std::vector<float> a{0,    1e-20F, -1e-20F, 88,  -88,      200,
                       -200, 1e9F,   -1e9F,   NAN, infinity, -infinity};
  for (int i = -701; i <= 701; ++i) {
    a.push_back(static_cast<float>(i) / 64);
  }
  std::vector<float> b = a;
  std::rotate(b.begin(), b.begin() + 1, b.end());
  const std::vector<float> halves(a.size(), 0.5F);
  for_each_instruction_set([&](const std::string& /*name*/) {
    for (int kind = 0; kind <= static_cast<int>(engine::Function::constant); ++kind) {
      const auto function = static_cast<engine::Function>(kind);
      std::vector<float> values(a.size());
      std::vector<float> slopes(a.size());
      cpu::apply({function, 0.25F}, {a.data(), b.data(), halves.data()}, values.data(),
                 std::ssize(a));
      cpu::apply({function, 0.25F, true}, {a.data(), halves.data()}, slopes.data(), std::ssize(a));
      std::string wrong;
      for (size_t i = 0; i < a.size(); ++i) {
        // Only the functions that are built on an exponential are merely accurate beside 1.
        const double scale = function < engine::Function::exp ? 1 : 1e-30;
        if (!is_close(values[i], engine::evaluate<double>(function, 0.25, a[i], b[i], 0.5),
                      scale)) {
          wrong += " value at " + std::to_string(a[i]);
        }
        if (std::isfinite(a[i]) &&
            !is_close(slopes[i], engine::slope<double>(function, 0.25, a[i]) / 2, 1)) {
          wrong += " slope at " + std::to_string(a[i]);
        }
      }
      INFO(std::string(name_of(function)));
      CHECK(wrong == "");
    }
  });
}

// The paths of the general kernels that the op table's small, well-behaved cases do not take.
#include <doctest/doctest.h>

#include <cmath>

#include "tests/backends/agreement.hpp"
#include "tests/backends/op_table.hpp"
#include "tests/gpu/device/kernel_cases.hpp"
#include "tests/gpu/emulated/emulated_gpu.hpp"

using namespace testing;
using doctest::Contains;
using pb::Node;
using pb::Shape;
using pb::Spec;

namespace {

// The body's result is taken to a loss with no layer in between.
Network on_weight(const Shape& shape, const Body& body) {
  return {{{"input", pb::float32, {1}}},
          [=](pb::Graph& g) {
            const Node x = g.parameter(shape, Spec("x").weights(pb::uniform(1)));
            const Node y = body(g, g.add(x, g.reshape(g.input("input"), {1})));
            g.output("y", y);
            g.minimize(g.mean_loss(g.multiply(y, noise(g, g.shape(y)))));
          },
          1};
}

// In fp32, and in 16 bits with the threads reversed.
void check_path(const Network& network, const char* kernel) {
  for (const int32_t precision : {PB_PRECISION_FP32, PB_PRECISION_BF16}) {
    INFO("precision ", precision);
    Backend gpu = emulated_gpu({.reversed = precision != PB_PRECISION_FP32});
    CHECK(kernels_of(gpu, network, {.precision = precision}) == Contains(kernel));
    CHECK(compare_step(gpu, network, {.precision = precision}) == "");
  }
}

std::vector<float> result_for(PbType type, const std::vector<double>& input, const Body& body) {
  Backend gpu = emulated_gpu();
  const Network network{{{"input", type, {std::ssize(input)}}},
                        [=](pb::Graph& g) { g.output("y", body(g, g.input("input"))); },
                        1};
  Session session(gpu, network, {.phase = PB_PHASE_INFER});
  session.set_field(0, input);
  return session.infer().at("y");
}

Network embedded(int64_t count, int64_t width) {
  return {{{"input", pb::int64, {count}, 23}},
          [=](pb::Graph& g) {
            const Node y = g.embedding(g.input("input"), 29, width, "table");
            g.minimize(g.mean_loss(g.multiply(y, noise(g, g.shape(y)))));
          },
          1};
}

}  // namespace

TEST_CASE("the kernels for a real model's sizes agree with the reference") {
  for (const KernelCase& each : kernel_cases()) {
    for (const int32_t precision : {PB_PRECISION_FP32, PB_PRECISION_BF16}) {
      INFO(each.kernel, " in precision ", precision);
      Backend gpu = emulated_gpu({.reversed = precision != PB_PRECISION_FP32});
      const Setup setup{.precision = precision, .flags = replayed, .phase = each.phase};
      CHECK(kernels_of(gpu, each.network, setup) == Contains(each.kernel.c_str()));
      CHECK(compare_step(gpu, each.network, setup) == "");
    }
  }
}

TEST_CASE("a graph whose steps overtake one another gives the bits of steps in order") {
  const auto weights = [](uint32_t flags) {
    Backend gpu = emulated_gpu();
    return weights_after_updates(gpu, 5,
                                 {.precision = PB_PRECISION_FP16,
                                  .flags = flags,
                                  .optimizer = adam(1e-2, emulated_plugins())});
  };
  CHECK((weights(replayed) == weights(op_by_op)));
}

TEST_CASE("long reductions are split over blocks, whichever axis is innermost") {
  const auto reduced = [](const Shape& shape, const Shape& axes) {
    return on_weight(shape, [=](pb::Graph& g, Node x) {
      return g.concat({g.reduce_sum(x, axes), g.reduce_max(x, axes)}, Spec().axis(0));
    });
  };
  check_path(reduced({33'001, 2}, {0}), "maximum of parts, then of all");
  check_path(reduced({3, 2, 1'401}, {0, 2}), "sum of parts, then of all");
  check_path(reduced({1, 33'001}, {1}), "sum of parts, then of all");
}

TEST_CASE("rows of several warps are normalized and take their softmax") {
  for (const int64_t columns : {1'031, 2'056}) {
    const Network network = on_weight({3, columns}, [](pb::Graph& g, Node x) {
      return g.rms_norm(g.multiply(g.softmax(g.layer_norm(x)), g.scalar(512)));
    });
    check_path(network, "softmax gradient");
  }
}

TEST_CASE("a view of wide axes is transposed in tiles") {
  check_path(on_weight({2, 35, 3, 41},
                       [](pb::Graph& g, Node x) {
                         return g.softmax(g.transpose(g.slice(x, 3, 1, 38), {2, 0, 3, 1}));
                       }),
             "convert");
}

TEST_CASE("a chain keeps more values at once than a whole block has room for") {
  // Fourteen slots of 16 bytes for each of 256 threads pass 48 KiB.
  const auto many = [](pb::Graph& g, Node x) {
    std::vector<Node> values{x};
    for (int64_t i = 1; i < 8; ++i) {
      values.push_back(noise(g, {i % 2 == 0 ? 3 : 1, 401}, 0, static_cast<double>(i)));
    }
    for (size_t i = 0; i < 6; ++i) {
      values.push_back(g.multiply(x, values[i]));
    }
    Node sum = values.back();
    for (size_t i = values.size() - 1; i-- > 0;) {
      sum = g.subtract(sum, values[i]);
    }
    return sum;
  };
  check_path(on_weight({3, 401}, many),
             "multiply + multiply + multiply + multiply + multiply + multiply + subtract");
}

TEST_CASE("sines and cosines are accurate for large angles and NaN for an infinite one") {
  const std::vector<double> angles{0,    0.78125, -0.8125, 3.140625, -4.71875, 11,
                                   -355, 100'003, 0x1p31,  -0x1p40,  0x1.8p49, INFINITY};
  const auto sines = result_for(pb::float32, angles, [](auto& g, Node x) { return g.sin(x); });
  const auto cosines = result_for(pb::float32, angles, [](auto& g, Node x) { return g.cos(x); });
  for (size_t i = 0; i + 1 < angles.size(); ++i) {
    INFO(angles[i]);
    CHECK(std::abs(sines[i] - std::sin(angles[i])) < 2e-7);
    CHECK(std::abs(cosines[i] - std::cos(angles[i])) < 2e-7);
  }
  CHECK(std::isnan(sines.back()));
}

TEST_CASE("integers beyond a float's digits stay exact") {
  CHECK(result_for(pb::int64, {1, -7}, [](pb::Graph& g, Node x) {
          const Node large = g.integer_constant({1}, {int64_t{1} << 50U});
          return g.subtract(g.concat({g.add(x, large), g.add(large, x)}), large);
        }) == std::vector<float>{1, -7, 1, -7});
}

TEST_CASE("a NaN is the maximum, and a softmax of nothing is zeros") {
  const auto maxima = result_for(pb::float32, {NAN, 1, 2, NAN, -3, -4}, [](pb::Graph& g, Node x) {
    return g.reduce_max(g.reshape(x, {3, 2}), {1});
  });
  CHECK((std::isnan(maxima[0]) && std::isnan(maxima[1]) && maxima[2] == -3));
  CHECK(result_for(pb::float32, {-INFINITY, -INFINITY, -INFINITY, 5}, [](pb::Graph& g, Node x) {
          return g.softmax(g.reshape(x, {2, 2}));
        }) == std::vector<float>{0, 0, 0, 1});
}

TEST_CASE("an embedding's gradient has the same bits in either order of the threads") {
  // Four launches sort this many indices, and the last merges only two runs.
  check_path(embedded(4'100, 3), "sort, then scatter add");
  const auto gradients = [](bool reversed) {
    Backend gpu = emulated_gpu({.reversed = reversed});
    Session session(gpu, embedded(300, 8));
    session.train();
    return session.gradients();
  };
  CHECK((gradients(false) == gradients(true)));
}

TEST_CASE("an index counts from the end if it is negative, and gives NaN if it is out of range") {
  Backend gpu = emulated_gpu();
  Session session(gpu, embedded(2, 4));
  session.set_field(0, {0, 28});
  const double loss = session.train();
  const Tensors gradients = session.gradients();
  session.set_field(0, {-29, -1});
  CHECK(session.train() == loss);
  CHECK((session.gradients() == gradients));
  for (const double index : {29, -30}) {
    session.set_field(0, {3, index});
    CHECK(std::isnan(session.train()));
    CHECK(std::isnan(session.gradients().at("table.weight")[0]));
  }
}

TEST_CASE("a scatter to a row that does not exist gives NaN") {
  Network network = embedded(2, 4);
  network.describe = [](pb::Graph& g) {
    const Node indices = g.reshape(g.input("input"), {-1});
    const Node updates = g.parameter({2, 4}, Spec("updates").weights(pb::uniform(1)));
    g.minimize(g.mean_loss(g.op("scatter", {g.constant({29, 4}, {1}), indices, updates})));
  };
  Backend gpu = emulated_gpu();
  Session session(gpu, network);
  session.set_field(0, {-29, 28});
  CHECK(std::isfinite(session.train()));
  session.set_field(0, {3, 29});
  CHECK(std::isnan(session.train()));
}

TEST_CASE("batch axes that do not merge are multiplied in several calls or on copies") {
  // Heads that lie within each token, at an odd offset.
  const Network network = on_weight({2, 5, 3, 9}, [](pb::Graph& g, Node x) {
    const Node queries = g.transpose(g.slice(x, 3, 1, 5), {0, 2, 1, 3});
    return g.matmul(queries, g.transpose(g.slice(x, 3, 5, 9), {0, 2, 3, 1}));
  });
  Backend gpu = emulated_gpu();
  Setup setup{.precision = PB_PRECISION_FP16};
  CHECK(kernels_of(gpu, network, setup) == Contains(", in 2 calls"));
  CHECK(compare_candidates(gpu, network, setup) == "");
  setup.choices.set("*", "1000");
  CHECK(kernels_of(gpu, network, setup) == Contains(", on dense copies"));
}

TEST_CASE("a product takes its bias, a sum and GELU, as epilogues or after them") {
  const Network network = around({8}, [](pb::Graph& g, Node x) {
    return g.gelu_tanh(g.dense(g.relu(g.add(g.dense(g.tanh(x), 8), x)), 8));
  });
  Backend gpu = emulated_gpu();
  const Setup setup{.precision = PB_PRECISION_BF16, .phase = PB_PHASE_INFER};
  CHECK(kernels_of(gpu, network, setup) == Contains(" + bias + add + relu;"));
  CHECK(kernels_of(gpu, network, setup) == Contains(" + bias + gelu_tanh;"));
  CHECK(compare_candidates(gpu, network, setup) == "");
}

TEST_CASE("a batch norm takes the sum and the ReLU of a residual block, in both passes") {
  const Network network = around({8, 3, 3}, [](pb::Graph& g, Node x) {
    const Node y = g.conv(g.relu6(g.batch_norm(x)), 8, {1, 1}, Spec().no_bias());
    return g.relu(g.add(g.batch_norm(y), x));
  });
  for (const char* kernel : {"batch norm + add + relu;", "batch norm + relu gradient"}) {
    check_path(network, kernel);
  }
}

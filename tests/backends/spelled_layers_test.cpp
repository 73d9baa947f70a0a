// Activations, norms, biases and rotary positions as exporters spell them out, and near misses.
#include <numbers>

#include "tests/backends/spelled_out.hpp"

namespace testing::rows {
namespace {

Node times(Graph& g, Node x, double factor) {
  return g.multiply(x, g.scalar(factor));
}

Node plus(Graph& g, Node x, double term) {
  return g.add(g.scalar(term), x);
}

Node erf_gate(Graph& g, Node x, double divisor = std::numbers::sqrt2) {
  return plus(g, g.op("erf", {g.divide(x, g.scalar(divisor))}, "core"), 1);
}

Node tanh_gate(Graph& g, Node x, double cubic = 0.044715) {
  const Node sum = g.add(x, times(g, g.power(x, g.scalar(3)), cubic));
  return plus(g, g.op("tanh", {times(g, sum, 0.7978845608)}, "core"), 1);
}

// The sum keeps it out of the layer before.
Network alone(const Body& body) {
  return around({7}, [body](Graph& g, Node x) {
    return body(g, g.reduce_sum(g.reshape(g.concat({x, x}), {3, 2, 7}), {1}));
  });
}

Node centered(Graph& g, Node x, const Shape& axes) {
  return g.subtract(x, g.reduce_mean(x, axes, Spec().keep_axes()));
}

Node spread(Graph& g, Node x, const Shape& axes) {
  return g.sqrt(plus(g, g.reduce_mean(g.multiply(x, x), axes, Spec().keep_axes()), 1e-3));
}

Node affine(Graph& g, Node x, const Shape& shape) {
  return g.add(g.multiply(trained(g, "gamma", shape), x, "scale"), trained(g, "beta", shape),
               "shift");
}

Node turned(Graph& g, Node x, Node angles, int64_t cut = 3) {
  const Node other =
      g.concat({g.negate(g.slice(x, 3, cut, 6)), g.slice(x, 3, 0, cut)}, Spec().axis(3));
  const auto table = [&](Node values) { return g.reshape(values, {1, 1, 5, 6}); };
  return g.add(g.multiply(x, table(g.cos(angles))), g.multiply(other, table(g.sin(angles))));
}

}  // namespace

TEST_CASE("an activation that is spelled out runs as one function, however it is bracketed") {
  const std::vector<std::pair<std::string, Body>> cases{
      {"core: gelu\n",
       [](Graph& g, Node x) { return times(g, g.multiply(x, erf_gate(g, x)), 0.5); }},
      {"core: gelu\n",
       [](Graph& g, Node x) { return g.multiply(times(g, x, 0.5), erf_gate(g, x)); }},
      {"core: gelu\n",
       [](Graph& g, Node x) { return g.multiply(x, times(g, erf_gate(g, x), 0.5)); }},
      {"core: gelu_tanh\n",
       [](Graph& g, Node x) { return g.multiply(times(g, x, 0.5), tanh_gate(g, x)); }},
      {"gelu_tanh\n",
       [](Graph& g, Node x) {
         const Node inner = plus(g, g.multiply(times(g, x, 0.044715), x), 1);
         const Node gate = plus(g, g.tanh(g.multiply(times(g, x, 0.79788456), inner)), 1);
         return g.multiply(times(g, x, 0.5), gate);
       }},
      {"silu\n", [](Graph& g, Node x) { return g.multiply(g.sigmoid(x), x); }},
      {"hard_swish\n", [](Graph& g, Node x) { return g.multiply(x, g.hard_sigmoid(x)); }},
      {"hard_swish\n", [](Graph& g, Node x) {
         return g.divide(g.multiply(x, g.relu6(plus(g, x, 3))), g.scalar(6));
       }}};
  for (const auto& [kernel, body] : cases) {
    check_kernel(kernel, In::both_phases, alone(body));
  }
  check_kernel("relu6", In::inference, alone([](Graph& g, Node x) { return g.clip(x, 0, 6); }));
}

TEST_CASE("what only resembles an activation is left as it is") {
  const std::vector<std::pair<std::string, Body>> cases{
      {"gelu",
       [](Graph& g, Node x) { return times(g, g.multiply(x, erf_gate(g, x, 1.414)), 0.5); }},
      {"gelu", [](Graph& g, Node x) { return times(g, g.multiply(x, erf_gate(g, x)), 0.4); }},
      {"gelu",
       [](Graph& g, Node x) { return times(g, g.multiply(g.sin(x), erf_gate(g, x)), 0.5); }},
      {"gelu",
       [](Graph& g, Node x) { return times(g, g.multiply(x, tanh_gate(g, x, 0.0447)), 0.5); }},
      {"silu", [](Graph& g, Node x) { return g.multiply(x, g.sigmoid(times(g, x, 1.702))); }},
      {"relu6", [](Graph& g, Node x) { return g.clip(x, 0, 5); }}};
  for (const auto& [kernel, body] : cases) {
    check_kernel(kernel, In::neither_phase, alone(body));
  }
}

TEST_CASE("a chain that is 0 unless an operand has one exact value is verified") {
  Backend cpu("cpu");
  const Network network = around({40}, [](Graph& g, Node x) {
    return g.where(g.equal(x, g.scalar(0)), g.cos(x), g.scalar(0));
  });
  CHECK(verify_step(cpu, network, {.phase = PB_PHASE_INFER}) == "");
}

TEST_CASE("a norm that is spelled out runs as one kernel, with its scale and shift") {
  const auto layer_norm = [](const Shape& axes, const Shape& weights) {
    return around({5, 3, 6}, [=](Graph& g, Node x) {
      const Node y = g.divide(centered(g, x, axes), spread(g, centered(g, x, axes), axes), "norm");
      return affine(g, y, weights);
    });
  };
  for (const auto& [axes, weights] :
       std::vector<std::pair<Shape, Shape>>{{{3}, {6}}, {{1}, {5, 1, 1}}, {{2, 3}, {3, 6}}}) {
    check_kernel("norm: normalize", In::both_phases, layer_norm(axes, weights));
    CHECK(kernels_of(layer_norm(axes, weights), PB_PHASE_INFER).find("scale:") ==
          std::string::npos);
  }
  // These weights lie along another axis than the norm.
  check_kernel("scale: multiply", In::both_phases, layer_norm({2, 3}, {5, 1, 1}));
  check_kernel("normalize", In::both_phases, around({4, 6}, [](Graph& g, Node x) {
                 const Node inverse = g.divide(g.scalar(1), spread(g, x, {2}));
                 return affine(g, g.multiply(x, inverse), {6});
               }));
}

TEST_CASE("a norm's parts are still there for whatever else reads them") {
  check_kernel("normalize", In::both_phases, around({4, 6}, [](Graph& g, Node x) {
                 const Node difference = centered(g, x, {2});
                 const Node plain = g.divide(difference, spread(g, difference, {2}));
                 g.output("plain", plain);
                 return g.add(affine(g, plain, {6}), difference);
               }));
}

TEST_CASE("what only resembles a norm is left as it is") {
  const std::vector<Body> cases{
      [](Graph& g, Node x) { return g.divide(centered(g, x, {2}), spread(g, x, {2})); },
      [](Graph& g, Node x) {
        return g.divide(centered(g, x, {1}), spread(g, centered(g, x, {2}), {2}));
      },
      [](Graph& g, Node x) {
        const Node total = g.reduce_sum(g.multiply(x, x), {2}, Spec().keep_axes());
        return g.divide(x, g.sqrt(plus(g, total, 1e-3)));
      }};
  for (const Body& body : cases) {
    check_kernel("normalize", In::neither_phase, around({6, 6}, body));
  }
}

TEST_CASE("a sum with one value for each channel becomes the bias of the product before it") {
  const auto biased = [](const Shape& bias, const Body& product) {
    return around({4, 4, 4}, [=](Graph& g, Node x) {
      return g.add(trained(g, "bias", bias), product(g, x), "sum");
    });
  };
  const Body linear = [](Graph& g, Node x) { return g.matmul(x, trained(g, "w", {4, 4})); };
  const Body conv = [](Graph& g, Node x) { return g.conv(x, 4, {1}, Spec().no_bias()); };
  const Body moved = [&](Graph& g, Node x) { return g.transpose(linear(g, x), {0, 3, 1, 2}); };
  check_kernel("sum:", In::neither_phase, biased({4}, linear));
  check_kernel("sum:", In::neither_phase, biased({1, 4, 1, 1}, conv));
  check_kernel("sum:", In::neither_phase, biased({4, 1, 1}, moved));
  check_kernel("sum:", In::both_phases, biased({4, 1}, linear));
  check_kernel("sum:", In::both_phases, biased({4}, conv));
  check_kernel("sum:", In::both_phases, biased({4}, moved));
}

TEST_CASE("a residual sum and an activation join a product through its views") {
  const Network network = around({6, 3, 5}, [](Graph& g, Node x) {
    const Node rows = g.reshape(g.transpose(x, {0, 2, 3, 1}), {-1, 6});
    const Node inner = g.op("gelu", {g.reshape(g.linear(rows, 6), {3, 3, 5, 6})}, "late");
    return g.add(x, g.transpose(g.linear(inner, 6), {0, 3, 1, 2}), "late");
  });
  check_kernel("late:", In::training, network);
}

TEST_CASE("rotary positions that are spelled out run as one kernel, if both halves turn alike") {
  const auto with_angles = [](bool alike, int64_t cut) {
    return around({2, 5, 6}, [=](Graph& g, Node x) {
      const Node half = trained(g, "angles", {5, 3});
      return turned(g, x, g.concat({half, alike ? half : g.negate(half)}), cut);
    });
  };
  check_kernel("rotary", In::both_phases, with_angles(true, 3));
  check_kernel("rotary", In::neither_phase, with_angles(false, 3));
  check_kernel("rotary", In::neither_phase, with_angles(true, 2));
}

}  // namespace testing::rows

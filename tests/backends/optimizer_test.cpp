// The bundled optimizers against PyTorch's formulas, worked by hand on the loss w^2 from w = 1.
#include <doctest/doctest.h>

#include <cmath>

#include "tests/backends/op_table.hpp"

using namespace testing;

namespace {

// The weight, which decays, after two steps; or the bias, which does not.
double after_two_steps(const Optimizer& optimizer, bool bias = false, double clip_norm = 0) {
  Backend reference("reference");
  Session session(reference,
                  {{{"input", pb::float32, {1}}, {"target", pb::float32, {1}}},
                   [bias](pb::Graph& g) {
                     const pb::Node y =
                         g.dense(g.input("input"), 1, pb::Spec("fc").set("bias", bias));
                     g.minimize(g.l2_loss(y, g.input("target")));
                   },
                   1},
                  {.optimizer = optimizer, .clip_norm = clip_norm});
  const std::string name = bias ? "fc.bias" : "fc.weight";
  session.set_field(0, {bias ? 0.0 : 1.0});
  session.set_field(1, {0});
  session.write(name, {1});
  session.train(0);
  session.infer();
  session.train(1);
  return session.weights().at(name)[0];
}

template <class T>
Optimizer with(Optimizer optimizer, const char* option, T value) {
  optimizer.options.set(option, value);
  return optimizer;
}

doctest::Approx about(double value) {
  return doctest::Approx(value).epsilon(1e-6);
}

}  // namespace

TEST_CASE("sgd follows the formulas of PyTorch") {
  CHECK(after_two_steps(sgd(0.1, 0)) == about(0.8 * 0.8));
  CHECK(after_two_steps(sgd(0.1, 0.9)) == about(0.8 - 0.1 * (1.8 + 1.6)));
  CHECK(after_two_steps(with(sgd(0.1, 0.9), "nesterov", true)) ==
        about(0.62 - 0.1 * (1.24 + 0.9 * (1.8 + 1.24))));
  CHECK(after_two_steps(with(sgd(0.1, 0), "weight_decay", 0.5)) == about(0.75 * 0.75));
  CHECK(after_two_steps(with(sgd(0.1, 0), "weight_decay", 0.5), true) == about(0.8 * 0.8));
  CHECK_THROWS_WITH(after_two_steps(with(sgd(0.1, 0), "nesterov", true)),
                    doctest::Contains("needs a momentum"));
}

TEST_CASE("adam follows the formulas of PyTorch") {
  // The second update's direction, from the two gradients.
  const auto direction = [](double first, double second) {
    return (0.09 * first + 0.1 * second) / 0.19 /
           std::sqrt((0.000999 * first * first + 0.001 * second * second) / 0.001999);
  };
  CHECK(after_two_steps(adam(0.1)) == about(0.9 - 0.1 * direction(2, 1.8)));
  const Optimizer decayed = with(adam(0.1), "weight_decay", 0.5);
  CHECK(after_two_steps(with(decayed, "decoupled", true)) ==
        about(0.85 * 0.95 - 0.1 * direction(2, 1.7)));
  CHECK(after_two_steps(with(decayed, "decoupled", true), true) ==
        about(0.9 - 0.1 * direction(2, 1.8)));
  // With both betas 0 an update is g / (|g| + epsilon), which shows the decay inside g.
  const Optimizer plain = with(with(with(decayed, "beta1", 0.0), "beta2", 0.0), "epsilon", 2.5);
  CHECK(after_two_steps(plain) == about(0.95 - 0.1 * 2.375 / 4.875));
}

TEST_CASE("clipping scales all gradients to the norm, and leaves smaller ones alone") {
  // The gradients are 2 and then 1.8, or unclipped 2 and 1.6.
  CHECK(after_two_steps(sgd(0.1, 0), false, 1) == about(0.8));
  CHECK(after_two_steps(sgd(0.1, 0), false, 5) == about(0.64));

  Backend reference("reference");
  Session session(reference, small_conv_net(), {.optimizer = sgd(1, 0), .clip_norm = 0.125});
  const Tensors before = session.weights();
  session.train();
  double squares = 0;
  for (const auto& [name, values] : session.weights()) {
    for (size_t i = 0; name.find("running_") == std::string::npos && i < values.size(); ++i) {
      squares += std::pow(values[i] - before.at(name)[i], 2);
    }
  }
  CHECK(std::sqrt(squares) == doctest::Approx(0.125).epsilon(1e-5));
}

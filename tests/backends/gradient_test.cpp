#include <doctest/doctest.h>

#include <cmath>
#include <plugbench/random.hpp>

#include "tests/backends/op_table.hpp"

using namespace testing;

namespace {

// Small enough that no ReLU or max pool tips over; the fp64 loss leaves ample digits.
constexpr float nudge = 2e-6F;

double central_difference(Session& session, const std::string& name, std::vector<float> values,
                          size_t index) {
  const float middle = values[index];
  const float above = middle + nudge;
  const float below = middle - nudge;
  double rise = 0;
  for (const auto& [value, sign] : {std::pair{above, 1}, {below, -1}, {middle, 0}}) {
    values[index] = value;
    session.write(name, values);
    rise += sign != 0 ? sign * session.train() : 0;
  }
  return rise / (double{above} - below);
}

}  // namespace

TEST_CASE("every gradient of the reference equals the slope of its loss") {
  Backend reference("reference");
  for (const OpCase& each : op_table()) {
    if (!each.differentiable) {
      continue;
    }
    Session session(reference, each.network);
    session.train();
    const Tensors weights = session.weights();
    for (const auto& tensor : session.gradients()) {
      const std::string& name = tensor.first;
      const std::vector<float>& gradient = tensor.second;
      const auto last = std::ssize(gradient) - 1;
      const pb::Random random(last);
      std::vector<float> analytic;
      std::vector<float> numeric;
      for (const int64_t index :
           {int64_t{0}, last, random.below(last + 1, 0), random.below(last + 1, 1),
            std::ranges::max_element(gradient) - gradient.begin()}) {
        analytic.push_back(gradient[index]);
        numeric.push_back(
            static_cast<float>(central_difference(session, name, weights.at(name), index)));
      }
      INFO(each.name, ": ", name);
      CHECK(relative_error(analytic, numeric) < 1e-5);
      CHECK(std::ranges::any_of(gradient, [](float value) { return value != 0; }));
    }
  }
}

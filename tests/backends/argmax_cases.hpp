#pragma once

#include <algorithm>
#include <cmath>

#include "tests/backends/session.hpp"

namespace testing {

// Of five rows: with the largest last, with two equal, with both zeros, with NaNs, and all -inf.
inline std::vector<float> argmax_of_edge_cases(Backend& backend) {
  constexpr int64_t columns = 1100;
  std::vector<double> values(5 * columns, -1);
  values[1099] = -0.5;
  values[columns + 600] = values[columns + 1050] = 3;
  values[2 * columns + 7] = -0.0;
  values[2 * columns + 8] = 0;
  values[3 * columns + 2] = INFINITY;
  values[3 * columns + 513] = -NAN;
  values[3 * columns + 1030] = NAN;
  std::fill_n(&values[4 * columns], columns, -INFINITY);
  const Network network{{{"input", pb::float32, {columns}}},
                        [](pb::Graph& g) { g.output("y", g.op("argmax", {g.input("input")})); },
                        5};
  Session session(backend, network, {.phase = PB_PHASE_INFER});
  session.set_field(0, values);
  return session.infer().at("y");
}

}  // namespace testing

// A network whose matrices are all held in one storage.
#pragma once

#include "tests/backends/session.hpp"

namespace testing {

// Its weights lie in both orders, no panel or block divides their sizes, and the table is also the
// head. "" is fp32.
inline Network stored_layers(const std::string& storage, int64_t rows) {
  return {{{"input", pb::int64, {}, 83}},
          [storage](pb::Graph& g) {
            const auto held = [&](const char* name) {
              return storage.empty() ? pb::Spec(name) : pb::Spec(name).storage(storage);
            };
            const pb::Node x = g.embedding(g.input("input"), 83, 37, held("table"));
            const pb::Node gate = g.silu(g.linear(x, 165, held("gate").no_bias()));
            const pb::Node wide = g.multiply(gate, g.linear(x, 165, held("up").transposed()));
            const pb::Node y = g.add(g.linear(wide, 37, held("down")), x);
            g.output("logits", g.linear(y, g.weight("table.weight"), "head"));
          },
          rows};
}

}  // namespace testing

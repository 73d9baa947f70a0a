#include "plugins/backends/ops/top_k.hpp"

#include <algorithm>
#include <format>
#include <numeric>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

// It compares the values as they are stored, so rounding excuses no other answer.
Meaning top_k_meaning(const Operands& operands) {
  return [&x = operands.inputs[0], count = operands.results[0].shape[1],
          sorted = std::map<int64_t, Shape>()](size_t /*result*/, int64_t index) mutable {
    Shape& places = sorted[index / count];
    if (places.empty()) {
      std::vector<double> row(x.shape[1]);
      for (int64_t column = 0; column < x.shape[1]; ++column) {
        row[column] = x[index / count * x.shape[1] + column].value;
      }
      Shape all(row.size());
      std::iota(all.begin(), all.end(), 0);
      std::ranges::sort(all,
                        [&](int64_t a, int64_t b) { return comes_before(row[a], a, row[b], b); });
      places.assign(all.begin(), all.begin() + count);
    }
    return Estimate{static_cast<double>(places[index % count])};
  };
}

Values define_top_k(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  const int64_t count = definition.positive("count");
  Shape shape = definition.shape(x);
  if (shape.empty() || count > shape.back()) {
    throw pb::Error(std::format("the last axis of its input {} has fewer than {} values",
                                pb::to_string(shape), count));
  }
  const int64_t rows = pb::element_count(shape) / shape.back();
  const Value matrix = reshape(definition, x, {rows, std::exchange(shape.back(), count)});
  const Value places = definition.add_one("top_k", {matrix}, {}, {{rows, count}, pb::int64});
  return {reshape(definition, places, shape)};
}

Op top_k_op() {
  return {.name = "top_k",
          .define = define_top_k,
          .meaning = top_k_meaning,
          .place = [](Placement& to) {
            to.emit({to.dense(0, is_real(to.type(0)) ? to.type(0) : pb::int64)}, {to.result(0)});
          }};
}

const Registration top_k_registration(top_k_op);

}  // namespace

TopK TopK::of(const Call& call) {
  return {call.inputs[0], call.results[0]};
}

}  // namespace engine

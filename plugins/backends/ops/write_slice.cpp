#include "plugins/backends/ops/write_slice.hpp"

#include <format>

#include "plugins/backends/graph/op.hpp"

namespace engine {
namespace {

// Where x lies in y. The inputs are y as it was, x and first.
struct SliceOfState {
  explicit SliceOfState(const Operands& operands)
      : length(operands.results[0].shape[2]),
        count(operands.inputs[1].shape[2]),
        width(operands.results[0].shape[3]),
        first(checked_slice(static_cast<int64_t>(operands.inputs[2][0].value), count, length)) {}

  [[nodiscard]] int64_t row_of(int64_t index) const { return index / width % length; }

  int64_t length;
  int64_t count;
  int64_t width;
  int64_t first;
};

Meaning write_slice_meaning(const Operands& operands) {
  return [&operands, part = SliceOfState(operands)](size_t /*result*/, int64_t index) {
    const int64_t row = part.row_of(index) - part.first;
    if (row < 0 || row >= part.count) {
      return operands.inputs[0][index];
    }
    const int64_t matrix = index / part.width / part.length;
    return operands.inputs[1][(matrix * part.count + row) * part.width + index % part.width];
  };
}

// The slice may be a tiny part of y. So each sample is also taken in it, and in a row beside it.
std::vector<int64_t> write_slice_samples(const Operands& operands, size_t /*result*/,
                                         const Sampler& usual) {
  const SliceOfState part(operands);
  std::vector<int64_t> samples = usual({});
  for (size_t i = 0, count = samples.size(); i < count; ++i) {
    const int64_t index = samples[i];
    const int64_t own = part.row_of(index);
    const int64_t inside = part.first + own * part.count / part.length;
    const int64_t beside = i % 2 == 0 ? part.first - 1 : part.first + part.count;
    for (const int64_t row : {inside, beside}) {
      if (row >= 0 && row < part.length) {
        samples.push_back(index + (row - own) * part.width);
      }
    }
  }
  return samples;
}

void place_write_slice(Placement& to) {
  Tensor y = to.peek(0);
  y.layout = Layout::planar;
  to.emit({y, to.view(1, y.type), to.view(2, pb::int64)}, {y});
  to.alias(0, y);
}

Op write_slice_op() {
  return {.name = "write_slice",
          .meaning = write_slice_meaning,
          .bytes = [](const Call& call) { return 2 * static_cast<double>(call.inputs[1].bytes()); },
          .place = place_write_slice,
          .samples = write_slice_samples,
          .ranges =
              [](const Call& call, std::vector<Range>& ranges) {
                const int64_t spare = call.results[0].shape[2] - call.inputs[1].shape[2];
                ranges[2] = {0, static_cast<double>(spare + 1)};
              }};
}

const Registration write_slice_registration(write_slice_op);

}  // namespace

WriteSlice WriteSlice::of(const Call& call) {
  return {call.inputs[1], call.inputs[2], call.results[0]};
}

Value write_slice(Builder& builder, Value state, Value x, Value first) {
  return builder.add_one("write_slice", {state, x, first}, {}, builder.graph.type_of(state));
}

int64_t checked_slice(int64_t first, int64_t count, int64_t length) {
  if (first < 0 || first > length - count) {
    throw pb::Error(std::format("{} rows from row {} on do not fit in {}", count, first, length));
  }
  return first;
}

}  // namespace engine

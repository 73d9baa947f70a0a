#include "plugins/backends/ops/resample.hpp"

#include <algorithm>
#include <format>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/gather.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

Values define_resample(Definition& definition) {
  definition.expect_inputs(1);
  const Value x = definition.input(0);
  const size_t axis = definition.axis("axis", -1);
  const int64_t taps = definition.positive("taps");
  std::vector<double> weights = definition.reals("weights");
  std::vector<double> indices;
  for (const int64_t index : definition.integers("indices")) {
    indices.push_back(static_cast<double>(checked_index(index, definition.shape(x)[axis])));
  }
  if (indices.empty() || indices.size() != weights.size() || std::ssize(indices) % taps != 0) {
    throw pb::Error(
        std::format("it has {} indices and {} weights, but needs {} of each for every result",
                    indices.size(), weights.size(), taps));
  }
  return {resample(definition, x, axis, taps, std::move(indices), std::move(weights))};
}

Meaning resample_meaning(const Operands& operands) {
  const int64_t axis = operands.attributes.integer("axis");
  const Shape& shape = operands.inputs[0].shape;
  return [&in = operands.inputs, from = shape[axis], inner = row_major_strides(shape)[axis]](
             size_t /*result*/, int64_t index) {
    const int64_t to = in[1].shape[0];
    const int64_t taps = in[1].shape[1];
    const int64_t line = index / inner;
    Sum total;
    for (int64_t at = line % to * taps, end = at + taps; at < end; ++at) {
      if (const Estimate weight = in[2][at]; weight.value != 0) {
        const int64_t row = line / to * from + static_cast<int64_t>(in[1][at].value);
        total.add_product(weight, in[0][row * inner + index % inner]);
      }
    }
    return total.in_fp32();
  };
}

// The gradient is a resampling too, in which each input has a tap for every result that read it.
void resample_backward(Backward& back) {
  constexpr int64_t most_taps = int64_t{1} << 26;
  const auto axis = static_cast<size_t>(back.node().attributes.integer("axis"));
  const int64_t length = back.shape(back.input(0))[axis];
  const size_t taps = back.shape(back.input(1))[1];
  const std::vector<double> indices = back.graph.producer(back.input(1)).attributes.reals("values");
  const std::vector<double> weights = back.graph.producer(back.input(2)).attributes.reals("values");
  std::map<int64_t, std::vector<size_t>> uses;
  int64_t most_uses = 1;
  for (size_t at = 0; at < indices.size(); ++at) {
    if (weights[at] != 0) {
      std::vector<size_t>& own = uses[static_cast<int64_t>(indices[at])];
      own.push_back(at);
      most_uses = std::max<int64_t>(most_uses, std::ssize(own));
    }
  }
  if (length > most_taps / most_uses) {
    throw pb::Unsupported(
        std::format("the gradient of its resampling needs over {} taps", most_taps));
  }
  std::vector<double> readers(length * most_uses);
  std::vector<double> shares(readers.size());
  for (const auto& [index, own] : uses) {
    for (size_t i = 0; i < own.size(); ++i) {
      const size_t reader = own[i] / taps;
      readers[index * most_uses + i] = static_cast<double>(reader);
      shares[index * most_uses + i] = weights[own[i]];
    }
  }
  back.give(
      0, resample(back, back.gradient(), axis, most_uses, std::move(readers), std::move(shares)));
}

void place_resample(Placement& to) {
  const int64_t axis = to.node().attributes.integer("axis");
  const bool last = to.peek(0).shape.size() > 2 && to.peek(0).memory_order().back() == 1;
  const Layout layout = last ? Layout::channels_last : Layout::planar;
  const Tensor x = to.dense(0, to.formats.compute, layout);
  const Tensor y = to.result(0, layout);
  const Shape& lengths = x.shape;
  // Channels-last has the channels inside every axis but their own.
  int64_t inner = last && axis == 1 ? 1 : row_major_strides(lengths)[axis];
  inner *= last && axis > 1 ? lengths[1] : 1;
  const int64_t outer = x.count() / lengths[axis] / inner;
  to.emit({to.node().op,
           Attributes().set("axis", 1),
           {x.reshaped({outer, lengths[axis], inner}), to.dense(1, pb::int64),
            to.dense(2, to.formats.exact)},
           {y.reshaped({outer, y.shape[axis], inner})}});
}

Op resample_op() {
  return {.name = "resample",
          .define = define_resample,
          .meaning = resample_meaning,
          .backward = resample_backward,
          .place = place_resample,
          .ranges = [](const Call& call, std::vector<Range>& ranges) {
            ranges[1] = {0, static_cast<double>(call.inputs[0].shape[1])};
          }};
}

const Registration resample_registration(resample_op);

}  // namespace

Resample Resample::of(const Call& call) {
  return {call.inputs[0], call.inputs[1], call.inputs[2], call.results[0]};
}

Value resample(Builder& builder, Value x, size_t axis, int64_t taps, std::vector<double> indices,
               std::vector<double> weights) {
  Shape shape = builder.shape(x);
  shape[axis] = std::ssize(indices) / taps;
  const Shape table{shape[axis], taps};
  const Values inputs{x, constant(builder, table, std::move(indices), pb::int64),
                      constant(builder, table, std::move(weights))};
  return builder.add_one("resample", inputs, Attributes().set("axis", axis),
                         {shape, builder.formats.compute});
}

}  // namespace engine

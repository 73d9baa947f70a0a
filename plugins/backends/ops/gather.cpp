#include "plugins/backends/ops/gather.hpp"

#include <format>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

// The nodes of both ops have a list of indices and the place for an addend, and keep the rank of x.
Value add_indexed(Builder& builder, const char* op, Value x, Value indices, size_t axis,
                  int64_t length, PbType type) {
  Shape shape = builder.shape(x);
  shape[axis] = length;
  return builder.add_one(op, {x, indices, {}}, Attributes().set("axis", axis), {shape, type});
}

Value index_constant(Builder& builder, const std::vector<int64_t>& indices) {
  return constant(builder, {std::ssize(indices)}, {indices.begin(), indices.end()}, pb::int64);
}

// Both operands, as outer x length x inner.
struct IndexedAxis {
  explicit IndexedAxis(const Operands& operands)
      : axis(operands.attributes.integer("axis")),
        inner(row_major_strides(operands.inputs[0].shape)[axis]),
        from(operands.inputs[0].shape[axis]),
        to(operands.results[0].shape[axis]) {}

  [[nodiscard]] int64_t row_of(int64_t result) const { return result / inner % to; }
  // The input's element that differs from a result's only in its row.
  [[nodiscard]] int64_t input_at(int64_t result, int64_t row) const {
    return (result / inner / to * from + row) * inner + result % inner;
  }

  int64_t axis;
  int64_t inner;
  int64_t from;
  int64_t to;
};

Meaning gather_meaning(const Operands& operands) {
  return [&operands, along = IndexedAxis(operands)](size_t /*result*/, int64_t index) {
    const auto row = static_cast<int64_t>(operands.inputs[1][along.row_of(index)].value);
    return operands.inputs[0][along.input_at(index, checked_index(row, along.from))];
  };
}

Meaning scatter_meaning(const Operands& operands) {
  const IndexedAxis along(operands);
  std::multimap<int64_t, int64_t> sources;
  for (int64_t i = 0; i < along.from; ++i) {
    sources.emplace(checked_index(static_cast<int64_t>(operands.inputs[1][i].value), along.to), i);
  }
  return [&operands, along, sources](size_t /*result*/, int64_t index) {
    Sum total;
    total.add(operands.inputs[2][index]);
    for (auto [each, end] = sources.equal_range(along.row_of(index)); each != end; ++each) {
      total.add(operands.inputs[0][along.input_at(index, each->second)]);
    }
    return total.in_fp32();
  };
}

// Most rows of an embedding's gradient are 0, so each sample is also taken in a row that is not.
std::vector<int64_t> scatter_samples(const Operands& operands, size_t /*result*/,
                                     const Sampler& usual) {
  const IndexedAxis along(operands);
  std::vector<int64_t> samples = usual({});
  for (int64_t i = 0, count = std::ssize(samples); i < count; ++i) {
    const int64_t source = (along.from - 1) * i / std::max<int64_t>(count - 1, 1);
    const int64_t row =
        checked_index(static_cast<int64_t>(operands.inputs[1][source].value), along.to);
    samples.push_back(samples[i] + (row - along.row_of(samples[i])) * along.inner);
  }
  return samples;
}

// Only the rows that it picks are read.
double gather_bytes(const Call& call) {
  const uint64_t written = call.results[0].bytes();
  return static_cast<double>(std::min(call.inputs[0].bytes(), written) + call.inputs[1].bytes() +
                             written);
}

void gather_backward(Backward& back) {
  const auto axis = static_cast<size_t>(back.node().attributes.integer("axis"));
  back.give(0, add_indexed(back, "scatter_add", back.gradient(), back.input(1), axis,
                           back.shape(back.input(0))[axis], back.formats.exact));
}

// Either dense layout has the axes before and after the indexed one in two runs.
void place_indexed(Placement& to) {
  const auto axis = static_cast<size_t>(to.node().attributes.integer("axis"));
  const Layout layout =
      to.peek(0).layout == Layout::channels_last ? Layout::channels_last : Layout::planar;
  const auto in_three_axes = [axis](const Tensor& tensor) {
    if (!tensor) {
      return tensor;
    }
    const int64_t inner = tensor.strides()[axis];
    const int64_t length = tensor.shape[axis];
    return tensor.reshaped({tensor.count() / length / inner, length, inner});
  };
  to.emit({to.node().op,
           Attributes().set("axis", 1),
           {in_three_axes(to.dense(0, to.type(0), layout)), to.dense(1, pb::int64),
            in_three_axes(to.dense(2, to.node().results[0].type, layout))},
           {in_three_axes(to.result(0, layout))}},
          {2});
}

Values define_gather(Definition& definition) {
  definition.expect_inputs(2);
  const Value x = definition.input(0);
  const size_t axis = definition.axis("axis", 0);
  return {gather(definition, x, checked_indices(definition, 1, definition.shape(x)[axis]), axis)};
}

Values define_embedding(Definition& definition) {
  definition.expect_inputs(1, 2);
  const Value given = definition.input(1);
  const auto length = [&](const char* name, size_t axis) {
    return given && definition.rank(given) == 2 && !definition.has(name)
               ? definition.shape(given)[axis]
               : definition.positive(name);
  };
  const Shape shape{length("count", 0), length("width", 1)};
  const Value indices = checked_indices(definition, 0, shape[0]);
  const Value table =
      definition.weight(1, {"weight", shape, definition.init("weight", pb::normal(1))});
  return {gather(definition, table, indices, 0)};
}

std::vector<Op> gather_ops() {
  return {
      {.name = "gather",
       .define = define_gather,
       .meaning = gather_meaning,
       .backward = gather_backward,
       .bytes = gather_bytes,
       .place = place_indexed,
       .ranges =
           [](const Call& call, std::vector<Range>& ranges) {
             ranges[1] = {0, static_cast<double>(call.inputs[0].shape[1])};
           }},
      {.name = "scatter_add",
       .meaning = scatter_meaning,
       .place = place_indexed,
       .samples = scatter_samples,
       .ranges =
           [](const Call& call, std::vector<Range>& ranges) {
             ranges[1] = {0, static_cast<double>(call.results[0].shape[1])};
           }},
      {.name = "embedding", .define = define_embedding},
  };
}

const Registration gather_registration(gather_ops);

}  // namespace

Gather Gather::of(const Call& call) {
  return {call.inputs[0], call.inputs[1], call.results[0]};
}

ScatterAdd ScatterAdd::of(const Call& call) {
  return {call.inputs[0], call.inputs[1], call.results[0], call.inputs[2]};
}

Value gather(Builder& builder, Value x, Value indices, size_t axis) {
  const Shape picked = builder.shape(indices);
  const int64_t count = pb::element_count(picked);
  const Value list = reshape(builder, indices, {count});
  const Value y = add_indexed(builder, "gather", x, list, axis, count, builder.type(x));
  Shape shape = builder.shape(x);
  shape.insert(shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis)), picked.begin(),
               picked.end());
  return reshape(builder, y, shape);
}

Value gather(Builder& builder, Value x, const std::vector<int64_t>& indices, size_t axis) {
  return gather(builder, x, index_constant(builder, indices), axis);
}

Value scatter_add(Builder& builder, Value x, const std::vector<int64_t>& indices, size_t axis,
                  int64_t length) {
  return add_indexed(builder, "scatter_add", x, index_constant(builder, indices), axis, length,
                     builder.formats.exact);
}

Value checked_indices(const Definition& definition, size_t input, int64_t length) {
  const Value indices = definition.input(input);
  if (definition.type(indices) != pb::int64) {
    throw pb::Error("its indices '" + definition.graph.producer(indices).layer +
                    "' must be integers, such as a field of integers with no scale");
  }
  if (const pb::Field* field = definition.field_behind(indices);
      field != nullptr && field->classes > length) {
    throw pb::Error(std::format("the field '{}' has {} classes, but there are only {} rows",
                                field->name, field->classes, length));
  }
  if (const Node& node = definition.graph.producer(indices); node.is("constant")) {
    for (const double index : node.attributes.reals("values")) {
      checked_index(static_cast<int64_t>(index), length);
    }
  }
  return indices;
}

int64_t checked_index(int64_t index, int64_t length) {
  if (index < -length || index >= length) {
    throw pb::Error(std::format("the index {} is out of range for {} rows", index, length));
  }
  return index < 0 ? index + length : index;
}

}  // namespace engine

#include "plugins/backends/ops/stored.hpp"

#include <cmath>

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/ops/elementwise.hpp"
#include "plugins/backends/ops/gather.hpp"
#include "plugins/backends/ops/matmul.hpp"
#include "plugins/backends/ops/views.hpp"

namespace engine {
namespace {

constexpr int64_t block_depth = StoredMatrix::block_depth;

// The inputs of both products. Fusion needs the addend to be the last.
enum StoredInput : size_t { x_at, scales_at, offsets_at, weights_at, bias_at, addend_at };

Tensor in_rows(const Tensor& tensor) {
  return tensor ? tensor.reshaped({tensor.count() / tensor.shape.back(), tensor.shape.back()})
                : tensor;
}

// The values of round_rows that share a scale.
class RoundedRun {
 public:
  RoundedRun(const Operands& operands, int64_t index) {
    const Operand& x = operands.inputs[0];
    const int64_t depth = x.shape.back();
    const int64_t runs = operands.results[1].shape[1];
    const int64_t length = operands.results[0].shape[1] / runs;
    const int64_t first = index % runs * length;
    for (int64_t i = 0; i < std::min(length, depth - first); ++i) {
      values_[i] = x[index / runs * depth + first + i].value;
      largest_ = std::isnan(values_[i]) ? values_[i] : std::max(largest_, std::abs(values_[i]));
    }
  }

  [[nodiscard]] Estimate scale() const {
    const double scale = largest_ / RoundRows::largest_code;
    return {scale, few_units * scale};
  }
  // A value within fp32's rounding of a half may go either way.
  [[nodiscard]] Estimate code(int64_t i) const {
    if (!std::isfinite(largest_)) {
      return {0, std::numeric_limits<double>::infinity()};
    }
    const double exact = largest_ > RoundRows::negligible ? values_[i] / scale().value : 0;
    const double nearest = std::nearbyint(exact);
    const bool is_tie = 0.5 - std::abs(exact - nearest) < few_units * RoundRows::largest_code;
    return {nearest, is_tie ? 1.0 : 0.0};
  }
  [[nodiscard]] Estimate offset() const {
    Sum codes;
    for (int64_t i = 0; i < block_depth; ++i) {
      codes.add(code(i));
    }
    return {RoundRows::offset_factor * codes.value, -RoundRows::offset_factor * codes.inherited};
  }

 private:
  std::array<double, block_depth> values_{};
  double largest_ = 0;
};

Meaning round_rows_meaning(const Operands& operands) {
  const int64_t length = operands.results[0].shape[1] / operands.results[1].shape[1];
  return [&operands, length](size_t result, int64_t index) {
    if (result == 0) {
      return RoundedRun(operands, index / length).code(index % length);
    }
    const RoundedRun run(operands, index);
    return result == 1 ? run.scale() : run.offset();
  };
}

void place_round_rows(Placement& to) {
  to.emit({in_rows(to.dense(0, to.formats.compute))}, {to.result(0), to.result(1), to.result(2)});
}

Meaning stored_matmul_meaning(const Operands& operands) {
  const StoredMatrix matrix = StoredMatrix::of(operands.attributes);
  return [&operands, matrix, activation = activation_of(operands.attributes), held = int64_t{-1},
          row = std::vector<double>(matrix.depth),
          column = std::vector<float>(matrix.depth)](size_t /*result*/, int64_t index) mutable {
    const std::vector<Operand>& inputs = operands.inputs;
    const int64_t run = RoundRows::run_for(matrix.format);
    if (std::exchange(held, index / matrix.columns) != index / matrix.columns) {
      for (int64_t k = 0; k < matrix.depth; ++k) {
        const int64_t at = held * inputs[x_at].shape.back() + k;
        row[k] =
            inputs[x_at][at].value * (inputs[scales_at] ? inputs[scales_at][at / run].value : 1);
      }
    }
    matrix.read_column(inputs[weights_at].bytes(), index % matrix.columns, column.data());
    Sum total;
    for (size_t k = 0; k < column.size(); ++k) {
      total.add(row[k] * column[k]);
    }
    total.add(inputs[bias_at][index % matrix.columns]);
    total.add(inputs[addend_at][index]);
    return activated(activation, operands.precision.of(total));
  };
}

// Each scale serves only one column, so one row is checked in all of them.
std::vector<int64_t> stored_matmul_samples(const Operands& operands, size_t /*result*/,
                                           const Sampler& usual) {
  std::vector<int64_t> samples = usual({});
  const int64_t columns = operands.results[0].shape.back();
  const int64_t first = samples[samples.size() / 2] / columns * columns;
  std::erase_if(samples, [=](int64_t index) { return index >= first && index < first + columns; });
  for (int64_t column = 0; column < columns; ++column) {
    samples.push_back(first + column);
  }
  return samples;
}

Values expand_stored_matmul(Builder& builder, const Node& node) {
  const StoredMatrix matrix = StoredMatrix::of(node.attributes);
  const Value columns =
      builder.add_one("stored_gather", {node.inputs[weights_at], {}}, matrix.attributes(),
                      {{matrix.columns, matrix.depth}, builder.formats.compute});
  return {
      matmul(builder, node.inputs[x_at], swap_axes(builder, columns, 0, 1), node.inputs[bias_at])};
}

void place_stored_matmul(Placement& to) {
  const PbType compute = to.formats.compute;
  const auto as_it_is = [&](size_t input) { return to.dense(input, to.type(input)); };
  to.emit({to.peek(scales_at) ? as_it_is(x_at) : in_rows(to.dense(x_at, compute)),
           as_it_is(scales_at), as_it_is(offsets_at), as_it_is(weights_at),
           to.dense(bias_at, compute), in_rows(to.dense(addend_at, compute))},
          {in_rows(to.result(0))}, {addend_at});
}

Op product_op(const char* name, Values (*expand)(Builder&, const Node&)) {
  return {.name = name,
          .meaning = stored_matmul_meaning,
          .expand = expand,
          .macs =
              [](const Call& call) {
                return static_cast<double>(call.results[0].count()) *
                       static_cast<double>(call.attributes.integer("depth"));
              },
          .place = place_stored_matmul,
          .samples = stored_matmul_samples,
          .ranges =
              [](const Call& call, std::vector<Range>& ranges) {
                ranges[weights_at].kept = ranges[scales_at].kept = ranges[offsets_at].kept = true;
                ranges[x_at].kept = static_cast<bool>(call.inputs[scales_at]);
              }};
}

Meaning stored_gather_meaning(const Operands& operands) {
  return [&operands, matrix = StoredMatrix::of(operands.attributes)](size_t /*result*/,
                                                                     int64_t index) {
    const Operand& indices = operands.inputs[1];
    const int64_t row = index / matrix.depth;
    const int64_t column =
        indices ? checked_index(static_cast<int64_t>(indices[row].value), matrix.columns) : row;
    return Estimate{matrix.at(operands.inputs[0].bytes(), column, index % matrix.depth)};
  };
}

// Only the columns that it picks are read.
double stored_gather_bytes(const Call& call) {
  const StoredGather op = StoredGather::of(call);
  const double share = static_cast<double>(op.y.shape[0]) / static_cast<double>(op.matrix.columns);
  return std::min(share, 1.0) * static_cast<double>(op.weights.bytes()) +
         static_cast<double>(op.y.bytes());
}

std::vector<Op> stored_ops() {
  return {{.name = "round_rows",
           .meaning = round_rows_meaning,
           .place = place_round_rows,
           .result_names = {"the codes", "the scales", "the offsets"}},
          product_op("stored_matmul", expand_stored_matmul),
          product_op("integer_matmul", nullptr),
          {.name = "stored_gather",
           .meaning = stored_gather_meaning,
           .bytes = stored_gather_bytes,
           .ranges =
               [](const Call& call, std::vector<Range>& ranges) {
                 ranges[0].kept = true;
                 ranges[1] = {0, static_cast<double>(call.attributes.integer("columns"))};
               }},
          // These read the source of the weight at their `index`. Lowering knows them by name.
          {.name = "streamed_matmul", .needs_kernel = false},
          {.name = "streamed_gather", .needs_kernel = false}};
}

const Registration stored_registration(stored_ops);

}  // namespace

RoundRows RoundRows::of(const Call& call) {
  return {call.inputs[0], call.results[0], call.results[1], call.results[2]};
}

StoredMatmul StoredMatmul::of(const Call& call) {
  const Tensors& inputs = call.inputs;
  return {StoredMatrix::of(call.attributes),
          inputs[x_at],
          inputs[scales_at],
          inputs[offsets_at],
          inputs[weights_at],
          inputs[bias_at],
          inputs[addend_at],
          call.results[0],
          activation_of(call.attributes)};
}

StoredGather StoredGather::of(const Call& call) {
  return {StoredMatrix::of(call.attributes), call.inputs[0], call.inputs[1], call.results[0]};
}

Values round_rows(Builder& builder, Value x, int64_t run) {
  const int64_t depth = builder.shape(x).back();
  const int64_t rows = pb::element_count(builder.shape(x)) / depth;
  const int64_t padded = (depth + block_depth - 1) / block_depth * block_depth;
  const Shape runs{rows, padded / run};
  return builder.add("round_rows", {x}, {},
                     {{{rows, padded}, int8}, {runs, pb::float32}, {runs, pb::int32}});
}

Value stored_matmul(Builder& builder, const StoredMatrix& matrix, const Values& left, Value weights,
                    Value bias, ValueType result) {
  Values inputs = left;
  inputs.resize(weights_at);
  inputs.insert(inputs.end(), {weights, bias, {}});
  return builder.add_one(left.size() > 1 ? "integer_matmul" : "stored_matmul", std::move(inputs),
                         matrix.attributes(), std::move(result));
}

}  // namespace engine

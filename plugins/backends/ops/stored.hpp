// The ops that read a weight as a StoredMatrix, whose bytes are their operand `weights`.
#pragma once

#include "plugins/backends/graph/functions.hpp"
#include "plugins/backends/graph/graph.hpp"

namespace engine {

inline constexpr PbType int8 = pb::type_of<int8_t>();

// The op "round_rows" rounds each run of 16 or 32 values in the rows of x to int8. A run's scale is
// its largest magnitude over 127, and is not finite if a value is not. All operands are planar: x
// is [rows, depth] in the compute type, `codes` is padded with zeros to whole blocks of a matrix,
// and the fp32 `scales` and the int32 `offsets` are [rows, runs]. An offset is -128 times the sum
// of the run's codes, which undoes the 128 that int8 weights are stored with.
struct RoundRows {
  static constexpr float largest_code = 127;
  static constexpr int32_t offset_factor = -128;
  // A run with no larger magnitude has codes of 0.
  static constexpr float negligible = 1e-30F;

  Tensor x, codes, scales, offsets;

  // Beside int8 weights, the activations' outliers cause most of the error, so their runs are
  // short.
  static constexpr int64_t run_for(WeightFormat format) {
    return format == WeightFormat::int8 ? 16 : 32;
  }
  static RoundRows of(const Call& call);
};

// The compound op "stored_matmul": y = activation(x w + bias + addend), where x is [rows, depth].
// In the op "integer_matmul", x is the codes of round_rows, and `scales` and `offsets` are present.
// All operands are planar, and the others in the compute type. y may be at the addend's address.
struct StoredMatmul {
  StoredMatrix matrix;
  Tensor x, scales, offsets, weights, bias, addend, y;
  Activation activation;

  static StoredMatmul of(const Call& call);
};

// The op "stored_gather": row i of y is the matrix's column indices[i] or, with no indices, column
// i. y is planar, in fp32 or the compute type. The indices are as those of "gather".
struct StoredGather {
  StoredMatrix matrix;
  Tensor weights, indices, y;

  static StoredGather of(const Call& call);
};

// Gives the codes, the scales and the offsets, for x of any rank.
Values round_rows(Builder& builder, Value x, int64_t run);
// `left` is x alone, or what round_rows made of it. The result has the axes of x.
Value stored_matmul(Builder& builder, const StoredMatrix& matrix, const Values& left, Value weights,
                    Value bias, ValueType result);

}  // namespace engine

// Our own threaded matrix product in fp32, for matrices and for convolutions.
//
// A task has a rectangle of one result, and a share of the depth. It packs a block of the right
// operand that fits the second-level cache, and passes strips of the left operand over it, while it
// fetches what the next strip will need. Shares of the depth are added last, in a fixed order.
#pragma once

#include <functional>
#include <plugbench/context.hpp>

#include "plugins/backends/cpu/block_copy.hpp"
#include "plugins/backends/graph/functions.hpp"

namespace cpu {

struct Span {
  int64_t first;
  int64_t count;

  [[nodiscard]] int64_t end() const { return first + count; }
};

// A matrix in memory or, with `gather`, one that is put together a block at a time.
struct Factor {
  const float* values = nullptr;
  Strides strides{};
  std::function<void(Span rows, Span columns, float* to, int64_t row_stride)> gather;
};

// result = activation(left right + bias + addend)
struct ProductOperands {
  Factor left;
  Factor right;
  float* result = nullptr;
  int64_t result_stride = 0;
  const float* addend = nullptr;  // laid out as the result, and perhaps at its address
  const float* bias = nullptr;
  engine::Activation activation;
  // For a result whose rows are not evenly spaced: writes where each starts.
  std::function<void(Span rows, int64_t* offsets)> locate_rows;
  // Takes each finished part of the result while it is in cache, where the depth is not shared.
  // What it will read, laid out as the result, is fetched beforehand.
  std::function<void(Span rows, Span columns, int32_t thread)> finish;
  std::vector<const float*> finish_reads;
};

struct ProductShape {
  int64_t matrices;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  // Only for results with no activation, and with evenly spaced rows.
  bool may_share_depth = false;
};

class Product {
 public:
  using OperandsOf = std::function<ProductOperands(int64_t matrix)>;

  Product(const ProductShape& shape, int32_t threads);

  [[nodiscard]] int64_t scratch_floats() const;
  // `packed` is null, or what `pack` made of the right operands.
  void run(const pb::Context& context, const OperandsOf& operands_of, float* scratch,
           const float* packed = nullptr) const;

  [[nodiscard]] int64_t packed_floats() const;
  void pack(const pb::Context& context, const OperandsOf& operands_of, float* scratch,
            float* packed) const;

 private:
  class Task;

  void choose_tasks();
  [[nodiscard]] int64_t staging_floats() const;
  [[nodiscard]] int64_t own_floats() const;
  void add_shares(const pb::Context& context, const OperandsOf& operands_of,
                  const float* sums) const;

  ProductShape shape_;
  int32_t threads_;
  int64_t panel_;
  int64_t block_depth_;
  // Of one task.
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t shares_ = 1;  // of the depth
};

}  // namespace cpu

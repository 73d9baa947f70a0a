// The product of a few rows with a weight, as in decoding, where reading the weight is all that
// takes time. A task has a run of the result's columns. It streams its part of the weight once,
// with no packing, and then applies the bias, the addend and the activation to its sums.
#include "plugins/backends/cpu/block_copy.hpp"
#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/simd/functions.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"
#include "plugins/backends/cpu/simd/stream.hpp"

namespace cpu {
namespace {

class StreamingProduct {
 public:
  StreamingProduct(const engine::Matmul& op, int32_t threads)
      : op_(op),
        rows_(op.y.shape[0]),
        columns_(op.y.shape[1]),
        depth_(op.a.shape[1]),
        left_strides_{op.a.strides()[0], op.a.strides()[1]},
        layout_(engine::matrix_layout(op.b).value_or(engine::MatrixLayout{})),
        widen_(block_copy(op.a.type, pb::float32)),
        threads_(threads) {
    // A task's sums stay in the first-level cache, and its weights repay waking a thread.
    constexpr int64_t most_sums = 4096;
    constexpr int64_t least_weights = 16384;
    constexpr int64_t least_width = 512;
    const int64_t widest = std::max(most_sums / rows_, least_width);
    const int64_t tasks = std::min(round_up(divide_up(columns_, widest), threads),
                                   divide_up(op.b.count(), least_weights));
    width_ = round_up(divide_up(columns_, tasks), line_floats);
  }

  [[nodiscard]] int64_t scratch_floats() const { return left_floats() + threads_ * own_floats(); }

  void operator()(const Frame& frame) const {
    auto* left = frame.workspace<float>();
    widen_(frame.at(op_.a), left_strides_, left, {depth_, 1}, rows_, depth_, 1);
    pb::parallel_for(frame.context, divide_up(columns_, width_), [&](int64_t task, int32_t thread) {
      run_task(frame, task * width_, left + left_floats() + thread * own_floats());
    });
  }

 private:
  [[nodiscard]] int64_t left_floats() const { return odd_lines(rows_ * depth_); }
  // The sums, and a row for operands that are bf16.
  [[nodiscard]] int64_t own_floats() const { return (rows_ + 1) * odd_lines(width_); }

  void run_task(const Frame& frame, int64_t first, float* sums) const {
    const int64_t count = std::min(width_, columns_ - first);
    const int64_t stride = odd_lines(width_);
    const int64_t skipped = first * (layout_.transposed ? layout_.leading_stride : 1);
    multiply_streaming({rows_, count, depth_, frame.workspace<float>(),
                        frame.at<std::byte>(op_.b) + skipped * pb::size_of(op_.b.type),
                        op_.b.type == pb::bfloat16, layout_.transposed, layout_.leading_stride,
                        sums, stride});
    float* const buffer = sums + rows_ * stride;
    const Floats result(frame, op_.y);
    for (int64_t row = 0; row < rows_; ++row, sums += stride) {
      const int64_t at = row * columns_ + first;
      const auto add = [&](const Tensor& term, int64_t from) {
        if (const float* values = Floats(frame, term).read(from, count, buffer)) {
          apply({engine::Function::add}, {sums, values}, sums, count);
        }
      };
      add(op_.bias, first);
      add(op_.addend, at);
      float* y = result.target(at, buffer);
      if (op_.activation) {
        apply({op_.activation.kind, static_cast<float>(op_.activation.parameter)}, {sums}, y,
              count);
      } else {
        std::copy_n(sums, count, y);
      }
      result.commit(at, count, y);
    }
  }

  engine::Matmul op_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  Strides left_strides_;
  engine::MatrixLayout layout_;
  BlockCopy widen_;
  int32_t threads_;
  int64_t width_ = 0;  // of a task
};

}  // namespace

Kernel streaming_product(const engine::Matmul& op, int32_t threads) {
  const StreamingProduct product(op, threads);
  return {"streamed weights, " + vector_target() + suffix_of(op), product,
          bytes_of(product.scratch_floats())};
}

}  // namespace cpu

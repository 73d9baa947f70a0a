// A product that is a weight's gradient, and its update, in one pass over the weights, for batches
// so small that memory is what takes the time. A task makes a piece of the gradient in cache,
// fetching that piece's weights and state meanwhile, and hands it to the optimizer a row at a time.
#include <algorithm>

#include "plugins/backends/cpu/block_copy.hpp"
#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {
namespace {

constexpr int64_t piece_rows = 2 * tile_rows;
// A piece's columns of b, which the next pieces use too, take at most this many floats.
constexpr int64_t most_input_floats = int64_t{1} << 16;
constexpr int64_t most_piece_columns = 2048;
constexpr int64_t optimizer_floats = PB_OPTIMIZER_WORKSPACE_BYTES / sizeof(float);

class UpdatingGradient {
 public:
  explicit UpdatingGradient(const engine::Matmul& op)
      : op_(op),
        batch_(op.b.shape[0]),
        inputs_(op.b.shape[1]),
        outputs_(op.a.shape[0]),
        a_strides_(op.a.strides()),
        b_strides_(op.b.strides()),
        panel_(panel_floats()) {
    const int64_t most = std::clamp(most_input_floats / batch_, panel_, most_piece_columns);
    piece_columns_ = round_up(divide_up(inputs_, divide_up(inputs_, most)), panel_);
  }

  [[nodiscard]] int64_t scratch_floats(int32_t threads) const {
    return packed_floats() + threads * own_floats();
  }

  void run(const Frame& frame) const {
    auto* packed = frame.workspace<float>();
    pb::parallel_for(frame.context, divide_up(inputs_, panel_), [&](int64_t i, int32_t /*thread*/) {
      pack(frame.at<float>(op_.b), i * panel_, packed + i * panel_ * batch_);
    });
    const int64_t down = divide_up(outputs_, piece_rows);
    pb::parallel_for(frame.context, down * divide_up(inputs_, piece_columns_),
                     [&](int64_t piece, int32_t thread) {
                       run_piece(frame, piece % down * piece_rows, piece / down * piece_columns_,
                                 packed + packed_floats() + thread * own_floats());
                     });
  }

 private:
  [[nodiscard]] int64_t packed_floats() const { return round_up(inputs_, panel_) * batch_; }
  [[nodiscard]] int64_t gradient_stride() const { return odd_lines(piece_columns_); }
  [[nodiscard]] int64_t own_floats() const {
    return optimizer_floats + piece_rows * gradient_stride() + odd_lines(piece_rows * batch_);
  }

  void pack(const float* b, int64_t column, float* panel) const {
    const int64_t count = std::min(panel_, inputs_ - column);
    if (count < panel_) {
      std::fill_n(panel, panel_ * batch_, 0.0F);
    }
    copy_floats(b + column * b_strides_[1], {b_strides_[0], b_strides_[1]}, panel, {panel_, 1},
                batch_, count);
  }

  void run_piece(const Frame& frame, int64_t first_row, int64_t first_column, float* own) const {
    const int64_t rows = std::min(piece_rows, outputs_ - first_row);
    const int64_t columns = std::min(piece_columns_, inputs_ - first_column);
    float* gradient = own + optimizer_floats;
    // In `a` itself, rows a power of two apart would push one another out of the cache.
    float* factors = gradient + piece_rows * gradient_stride();
    copy_floats(frame.at<float>(op_.a) + first_row * a_strides_[0], {a_strides_[1], a_strides_[0]},
                factors, {piece_rows, 1}, batch_, rows);

    std::vector<Upcoming> upcoming;
    for (int64_t row = first_row; row < first_row + rows; ++row) {
      const int64_t first = row * inputs_ + first_column;
      upcoming.push_back({frame.at<float>(op_.update.master) + first, columns});
      for (const Tensor& state : op_.update.state) {
        upcoming.push_back({frame.at<float>(state) + first, columns});
      }
    }
    multiply(rows, round_up(columns, line_floats), batch_, {factors, 1, piece_rows},
             {frame.workspace<float>() + first_column * batch_, panel_, panel_ * batch_},
             {gradient, gradient_stride()}, upcoming);

    const Frame alone = for_optimizer(frame, own);
    for (int64_t row = 0; row < rows; ++row) {
      op_.update.apply(alone, (first_row + row) * inputs_ + first_column, columns,
                       gradient + row * gradient_stride());
    }
  }

  engine::Matmul op_;
  int64_t batch_;
  int64_t inputs_;
  int64_t outputs_;
  pb::Shape a_strides_;
  pb::Shape b_strides_;
  int64_t panel_;
  int64_t piece_columns_;
};

}  // namespace

Frame for_optimizer(Frame frame, void* workspace) {
  frame.context.thread_count = 1;
  frame.context.parallel_for = pb::serial_context().parallel_for;
  frame.context.workspace = workspace;
  frame.context.workspace_bytes = PB_OPTIMIZER_WORKSPACE_BYTES;
  return frame;
}

Kernel updating_product(const engine::Matmul& op, int32_t threads) {
  const UpdatingGradient gradient(op);
  return {"pieces in cache, " + vector_target() + " + " + op.update.name(),
          [gradient](const Frame& frame) { gradient.run(frame); },
          bytes_of(gradient.scratch_floats(threads))};
}

}  // namespace cpu

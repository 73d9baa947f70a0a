// Sums and maxima. One loop is read in pieces, as vectors: the innermost in memory, unless that is
// very short. If it is a loop that is kept, a piece gives as many results side by side; otherwise
// each piece is reduced to one value. Where there are too few results to share out, the reduction
// itself is cut into shares, which are combined in a fixed order. Partial results are fp64.
#include "plugins/backends/cpu/block_copy.hpp"
#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/simd/functions.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {
namespace {

constexpr int64_t piece_floats = 1024;
constexpr int64_t shortest_piece = 8;

double larger(double a, double b) {
  return a > b || std::isnan(a) ? a : b;
}

struct Loop {
  int64_t length;
  int64_t x_stride;
  int64_t y_stride;
  int64_t step = 1;  // above 1 only for the loop that is read in pieces
};

struct Place {
  int64_t x = 0;
  int64_t y = 0;
  int64_t count = 1;  // of the piece that starts there
};

int64_t count_of(const std::vector<Loop>& loops) {
  int64_t count = 1;
  for (const Loop& loop : loops) {
    count *= divide_up(loop.length, loop.step);
  }
  return count;
}

Place place_of(const std::vector<Loop>& loops, int64_t index) {
  Place place;
  for (size_t i = loops.size(); i-- > 0;) {
    const Loop& loop = loops[i];
    const int64_t steps = divide_up(loop.length, loop.step);
    const int64_t at = index % steps * loop.step;
    index /= steps;
    place.x += at * loop.x_stride;
    place.y += at * loop.y_stride;
    place.count *= std::min(loop.step, loop.length - at);
  }
  return place;
}

class Reduction {
 public:
  Reduction(const engine::Reduce& op, int32_t threads)
      : op_(op), copy_(block_copy(op.x.type, pb::float32)) {
    const engine::Loops loops = engine::loops_over({op.x, op.y.broadcast_to(op.x.shape)});
    const pb::Shape& lengths = loops.lengths;
    const size_t along = lengths.back() >= shortest_piece
                             ? lengths.size() - 1
                             : std::ranges::max_element(lengths) - lengths.begin();
    for (size_t i = 0; i < lengths.size(); ++i) {
      const Loop loop{lengths[i], loops.strides[0][i], loops.strides[1][i],
                      i == along ? piece_floats : 1};
      (loop.y_stride == 0 ? reduced_ : kept_).push_back(loop);
      along_ = i == along ? loop : along_;
    }
    units_ = count_of(kept_);
    steps_ = count_of(reduced_);
    unit_floats_ = divide_up(op.x.count(), units_);
    shares_ = std::min({divide_up(threads, units_), steps_, divide_up(unit_floats_, grain)});
  }

  [[nodiscard]] uint64_t workspace_bytes() const {
    return shares_ > 1 ? shares_ * op_.y.count() * sizeof(double) : 0;
  }

  void operator()(const Frame& frame) const {
    pb::parallel_ranges(frame.context, units_ * shares_, shares_ > 1 ? 1 : grain / unit_floats_ + 1,
                        [&](int64_t begin, int64_t end) {
                          for (int64_t task = begin; task < end; ++task) {
                            reduce(frame, place_of(kept_, task / shares_), task % shares_);
                          }
                        });
    const auto* partials = frame.workspace<double>();
    for (int64_t i = 0, count = shares_ > 1 ? op_.y.count() : 0; i < count; ++i) {
      double total = partials[i];
      for (int64_t share = 1; share < shares_; ++share) {
        const double partial = partials[share * count + i];
        total = op_.maximum ? larger(total, partial) : total + partial;
      }
      frame.at<float>(op_.y)[i] = finished(total);
    }
  }

 private:
  [[nodiscard]] float finished(double total) const { return static_cast<float>(op_.scale * total); }

  const float* read(const Frame& frame, int64_t first, int64_t count, float* buffer) const {
    if (op_.x.type == pb::float32 && along_.x_stride == 1) {
      return frame.at<float>(op_.x) + first;
    }
    copy_(frame.at<std::byte>(op_.x) + first * pb::size_of(op_.x.type), {0, along_.x_stride},
          buffer, {0, 1}, 1, count, 1);
    return buffer;
  }

  void reduce(const Frame& frame, const Place& unit, int64_t share) const {
    float buffer[piece_floats];
    double totals[piece_floats];
    std::fill_n(totals, unit.count, op_.maximum ? -std::numeric_limits<double>::infinity() : 0);
    for (int64_t step = share * steps_ / shares_; step < (share + 1) * steps_ / shares_; ++step) {
      const Place place = place_of(reduced_, step);
      const int64_t count = unit.count * place.count;
      const float* x = read(frame, unit.x + place.x, count, buffer);
      if (along_.y_stride == 0) {
        totals[0] =
            op_.maximum ? larger(totals[0], largest_of(x, count)) : totals[0] + sum_of(x, count);
        continue;
      }
      pb::vectorized([=, maximum = op_.maximum, into = &totals[0]] {
        for (int64_t i = 0; i < count; ++i) {
          into[i] = maximum ? larger(into[i], x[i]) : into[i] + x[i];
        }
      });
    }
    for (int64_t i = 0; i < unit.count; ++i) {
      const int64_t at = unit.y + i * along_.y_stride;
      if (shares_ > 1) {
        frame.workspace<double>()[share * op_.y.count() + at] = totals[i];
      } else {
        frame.at<float>(op_.y)[at] = finished(totals[i]);
      }
    }
  }

  engine::Reduce op_;
  BlockCopy copy_;
  std::vector<Loop> kept_;
  std::vector<Loop> reduced_;
  Loop along_{};
  int64_t units_;  // results, or pieces of them
  int64_t steps_;  // of the reduction, for each unit
  int64_t unit_floats_;
  int64_t shares_;
};

}  // namespace

Kernel make_kernel(const engine::Reduce& op, int32_t threads) {
  const Reduction reduction(op, threads);
  return {op.maximum ? "maximum" : "sum", reduction, reduction.workspace_bytes()};
}

}  // namespace cpu

// The small kernels of generation: writes to a cache, the choice of a token, and positions.
#include <bit>
#include <cstring>

#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {
namespace {

// An integer that orders floats as argmax does, so that a maximum vectorises: all NaNs are equal
// and the largest, and both zeros are equal.
inline int32_t rank_of(float value) {
  constexpr int32_t infinity_bits = 0x7f800000;
  const auto bits = std::bit_cast<int32_t>(value);
  const int32_t magnitude = bits & INT32_MAX;
  return magnitude > infinity_bits ? INT32_MAX : (bits < 0 ? -magnitude : magnitude);
}

// Finds the first block with the largest value, and then that value's place in it.
template <class T>
int64_t place_of_largest(const T* row, int64_t columns) {
  constexpr int64_t block = 512;
  int32_t most = INT32_MIN;
  int64_t place = 0;
  pb::vectorized([&] {
    for (int64_t first = 0; first < columns; first += block) {
      int32_t largest = INT32_MIN;
      const int64_t end = std::min(first + block, columns);
#pragma omp simd reduction(max : largest)
      for (int64_t i = first; i < end; ++i) {
        largest = std::max(largest, rank_of(static_cast<float>(row[i])));
      }
      place = largest > most ? first : place;
      most = std::max(most, largest);
    }
  });
  while (rank_of(static_cast<float>(row[place])) != most) {
    ++place;
  }
  return place;
}

// Integers are summed as unsigned, so that an overflow wraps around.
template <class T, class Total>
void sum_along(const Frame& frame, const engine::CumulativeSum& op, int64_t begin, int64_t end) {
  const int64_t columns = op.x.shape[1];
  const T* x = frame.at<T>(op.x);
  T* y = frame.at<T>(op.y);
  for (int64_t row = begin; row < end; ++row) {
    Total total = 0;
    for (int64_t i = 0; i < columns; ++i) {
      const int64_t at = row * columns + (op.reverse ? columns - 1 - i : i);
      total += x[at];
      y[at] = static_cast<T>(total);
    }
  }
}

}  // namespace

Kernel make_kernel(const engine::Argmax& op) {
  const int64_t rows = op.x.shape[0];
  const int64_t columns = op.x.shape[1];
  Kernel kernel{"argmax"};
  with_compute_type(op.x.type, [&]<class T>(T) {
    kernel.run = [=](const Frame& frame) {
      const T* x = frame.at<T>(op.x);
      auto* y = frame.at<int64_t>(op.y);
      pb::parallel_ranges(frame.context, rows, grain / columns + 1,
                          [=](int64_t begin, int64_t end) {
                            for (int64_t row = begin; row < end; ++row) {
                              y[row] = place_of_largest(x + row * columns, columns);
                            }
                          });
    };
  });
  return kernel;
}

Kernel make_kernel(const engine::WriteSlice& op) {
  const int64_t heads = op.x.shape[1];
  const int64_t count = op.x.shape[2];
  const int64_t width = op.x.shape[3];
  const int64_t length = op.y.shape[2];
  const int64_t matrices = op.x.shape[0] * heads;
  const int64_t size = pb::size_of(op.y.type);
  std::array<int64_t, 4> steps{};  // of x, in bytes
  std::ranges::transform(op.x.strides(), steps.begin(), [=](int64_t each) { return each * size; });
  const int64_t piece = steps[3] == size ? width : 1;  // elements that lie side by side
  const auto run = [=](const Frame& frame) {
    const int64_t first =
        op.first ? engine::checked_slice(*frame.at<int64_t>(op.first), count, length) : 0;
    const auto write = [&](int64_t begin, int64_t end) {
      for (int64_t matrix = begin; matrix < end; ++matrix) {
        const std::byte* x =
            frame.at<std::byte>(op.x) + matrix / heads * steps[0] + matrix % heads * steps[1];
        std::byte* y = frame.at<std::byte>(op.y) + (matrix * length + first) * width * size;
        for (int64_t row = 0; row < count; ++row) {
          for (int64_t column = 0; column < width; column += piece) {
            std::memcpy(y + (row * width + column) * size, x + row * steps[2] + column * steps[3],
                        piece * size);
          }
        }
      }
    };
    pb::parallel_ranges(frame.context, matrices, grain / (count * width) + 1, write);
  };
  return {"write slice", run};
}

Kernel make_kernel(const engine::CumulativeSum& op) {
  const auto sum =
      op.x.type == pb::int64 ? sum_along<uint64_t, uint64_t> : sum_along<float, double>;
  return {"cumulative sum", [=](const Frame& frame) {
            pb::parallel_ranges(frame.context, op.x.shape[0], grain / op.x.shape[1] + 1,
                                [&](int64_t begin, int64_t end) { sum(frame, op, begin, end); });
          }};
}

}  // namespace cpu

// Each row of the result is first a heap of the best columns so far, with the worst of them on top.
#include <algorithm>
#include <numeric>

#include "plugins/backends/cpu/kernels.hpp"

namespace cpu {
namespace {

template <class T>
void select_largest(const T* row, int64_t columns, int64_t* best, int64_t count) {
  using Compared = std::conditional_t<std::is_integral_v<T>, double, float>;
  const auto before = [row](int64_t a, int64_t b) {
    return engine::comes_before(static_cast<Compared>(row[a]), a, static_cast<Compared>(row[b]), b);
  };
  std::iota(best, best + count, 0);
  std::make_heap(best, best + count, before);
  for (int64_t column = count; column < columns; ++column) {
    if (before(column, best[0])) {
      std::pop_heap(best, best + count, before);
      best[count - 1] = column;
      std::push_heap(best, best + count, before);
    }
  }
  std::sort_heap(best, best + count, before);
}

}  // namespace

Kernel make_kernel(const engine::TopK& op) {
  const int64_t columns = op.x.shape[1];
  const int64_t count = op.y.shape[1];
  Kernel kernel{"top k"};
  pb::dispatch<float, pb::Bfloat16, int64_t>(op.x.type, [&]<class T>(T) {
    kernel.run = [=](const Frame& frame) {
      pb::parallel_ranges(frame.context, op.x.shape[0], grain / columns + 1,
                          [&](int64_t begin, int64_t end) {
                            for (int64_t row = begin; row < end; ++row) {
                              select_largest(frame.at<T>(op.x) + row * columns, columns,
                                             frame.at<int64_t>(op.y) + row * count, count);
                            }
                          });
    };
  });
  return kernel;
}

}  // namespace cpu

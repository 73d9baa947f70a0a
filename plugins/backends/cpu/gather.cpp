// Gather and the scatters. In those each task owns a part of the result and goes through all the
// indices in order, so any thread count gives the same bits.
#include <cstring>

#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {
namespace {

// A constant size lets the compiler make a move of a memcpy.
template <size_t Bytes>
void copy_row(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, Bytes > 0 ? Bytes : bytes);
}

template <class T>
void scatter(const Frame& frame, const engine::ScatterAdd& op, int64_t outer, int64_t first,
             int64_t end) {
  const int64_t count = op.x.shape[1];
  const int64_t length = op.y.shape[1];
  const int64_t inner = op.y.shape[2];
  const auto* indices = frame.at<int64_t>(op.indices);
  const T* x = frame.at<T>(op.x) + outer * count * inner;
  float* y = frame.at<float>(op.y) + outer * length * inner;
  if (!op.addend) {
    std::fill(y + first * inner, y + end * inner, 0.0F);
  } else if (const float* addend = frame.at<float>(op.addend) + outer * length * inner;
             addend != y) {
    std::copy(addend + first * inner, addend + end * inner, y + first * inner);
  }
  for (int64_t i = 0; i < count; ++i) {
    if (const int64_t row = engine::checked_index(indices[i], length); row >= first && row < end) {
      for (int64_t j = 0; j < inner; ++j) {
        y[row * inner + j] += static_cast<float>(x[i * inner + j]);
      }
    }
  }
}

template <class T>
void combine_rows(const Frame& frame, const engine::Scatter& op, int64_t first, int64_t end) {
  const int64_t width = op.y.shape[1];
  const auto* indices = frame.at<int64_t>(op.indices);
  const T* updates = frame.at<T>(op.updates);
  T* y = frame.at<T>(op.y);
  if (const T* x = frame.at<T>(op.x); x != y) {
    std::copy(x + first * width, x + end * width, y + first * width);
  }
  for (int64_t i = 0; i < op.indices.shape[0]; ++i, updates += width) {
    const int64_t row = engine::checked_index(indices[i], op.y.shape[0]);
    if (row < first || row >= end) {
      continue;
    }
    T* held = y + row * width;
    if (op.combine == engine::Function::none) {
      std::copy_n(updates, width, held);
      continue;
    }
    for (int64_t j = 0; j < width; ++j) {
      held[j] = static_cast<T>(engine::combined(op.combine, static_cast<double>(held[j]),
                                                static_cast<double>(updates[j])));
    }
  }
}

}  // namespace

Kernel make_kernel(const engine::Gather& op) {
  const int64_t length = op.x.shape[1];
  const int64_t count = op.y.shape[1];
  const int64_t inner = op.y.shape[2];
  const int64_t bytes = inner * pb::size_of(op.y.type);
  const auto copy = bytes == sizeof(float) ? copy_row<sizeof(float)> : copy_row<0>;
  const auto run = [=](const Frame& frame) {
    const auto* indices = frame.at<int64_t>(op.indices);
    const auto* x = frame.at<std::byte>(op.x);
    auto* y = frame.at<std::byte>(op.y);
    pb::parallel_ranges(
        frame.context, op.y.shape[0] * count, grain / inner + 1, [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            const int64_t picked = engine::checked_index(indices[row % count], length);
            copy(y + row * bytes, x + (row / count * length + picked) * bytes, bytes);
          }
        });
  };
  return {"gather", run};
}

Kernel make_kernel(const engine::ScatterAdd& op, int32_t threads) {
  const int64_t outers = op.y.shape[0];
  const int64_t length = op.y.shape[1];
  const int64_t work = (op.x.count() + op.y.count()) / outers;
  const int64_t parts = std::min({divide_up(threads, outers), length, divide_up(work, grain)});
  Kernel kernel{op.addend ? "scatter add + add" : "scatter add"};
  with_compute_type(op.x.type, [&]<class T>(T) {
    kernel.run = [=](const Frame& frame) {
      pb::parallel_ranges(frame.context, outers * parts, grain / work + 1,
                          [&](int64_t begin, int64_t end) {
                            for (int64_t task = begin; task < end; ++task) {
                              const int64_t part = task % parts;
                              scatter<T>(frame, op, task / parts, part * length / parts,
                                         (part + 1) * length / parts);
                            }
                          });
    };
  });
  return kernel;
}

Kernel make_kernel(const engine::Scatter& op, int32_t threads) {
  const int64_t length = op.y.shape[0];
  const int64_t parts =
      std::min({int64_t{threads}, length, divide_up(op.updates.count() + op.y.count(), grain)});
  const auto combine = op.y.type == pb::int64 ? combine_rows<int64_t> : combine_rows<float>;
  return {"scatter", [=](const Frame& frame) {
            pb::parallel_ranges(frame.context, parts, 1, [&](int64_t begin, int64_t end) {
              combine(frame, op, begin * length / parts, end * length / parts);
            });
          }};
}

}  // namespace cpu

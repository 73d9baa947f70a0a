// Shares the rows of a matrix out among threads, each of which has a few rows of floats of its own.
#pragma once

#include "plugins/backends/cpu/block_copy.hpp"
#include "plugins/backends/cpu/kernels.hpp"
#include "plugins/backends/cpu/simd/multiply.hpp"

namespace cpu {

class RowTasks {
 public:
  using Buffers = std::array<float*, 2>;

  RowTasks(const Tensor& matrix, int32_t threads)
      : rows_(matrix.shape[0]),
        columns_(matrix.shape[1]),
        threads_(threads),
        tasks_(std::min(
            {rows_, divide_up(matrix.count(), grain / 4), tasks_for_each_thread * threads})) {}

  [[nodiscard]] int64_t tasks() const { return tasks_; }
  [[nodiscard]] int64_t columns() const { return columns_; }
  // From the start of the workspace.
  [[nodiscard]] uint64_t workspace_bytes() const { return bytes_of(threads_ * own_floats()); }

  // Calls body(first row, end of the rows, task, buffers).
  template <class Body>
  void for_each_task(const Frame& frame, const Body& body) const {
    pb::parallel_for(frame.context, tasks_, [&](int64_t task, int32_t thread) {
      float* own = frame.workspace<float>() + thread * own_floats();
      body(task * rows_ / tasks_, (task + 1) * rows_ / tasks_, task,
           Buffers{own, own + odd_lines(columns_)});
    });
  }
  // Calls body(row, task, buffers). A task takes its rows in order.
  template <class Body>
  void for_each_row(const Frame& frame, const Body& body) const {
    for_each_task(frame, [&](int64_t first, int64_t end, int64_t task, Buffers buffers) {
      for (int64_t row = first; row < end; ++row) {
        body(row, task, buffers);
      }
    });
  }

 private:
  [[nodiscard]] int64_t own_floats() const { return 2 * odd_lines(columns_); }

  int64_t rows_;
  int64_t columns_;
  int32_t threads_;
  int64_t tasks_;
};

}  // namespace cpu

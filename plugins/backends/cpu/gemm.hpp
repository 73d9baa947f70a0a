// oneDNN's fp32 GEMM: threaded, or serial when called from a task.
#pragma once

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <plugbench/error.hpp>

namespace cpu {

// A row-major matrix, or the transpose of one.
struct Matrix {
  const float* values;
  int64_t row_stride;  // as it is stored
  bool transposed = false;
};

// c = a b, or with `accumulate` c += a b. c has `rows` by `columns` elements.
inline void gemm(int64_t rows, int64_t columns, int64_t depth, Matrix a, Matrix b, float* c,
                 int64_t c_row_stride, bool accumulate) {
  const dnnl_status_t status = dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', rows,
                                          columns, depth, 1, a.values, a.row_stride, b.values,
                                          b.row_stride, accumulate ? 1 : 0, c, c_row_stride);
  if (status != dnnl_success) {
    throw pb::Error(std::string("oneDNN's GEMM failed: ") + dnnl_status2str(status),
                    status == dnnl_out_of_memory ? PB_OUT_OF_MEMORY : PB_FAILED);
  }
}

}  // namespace cpu

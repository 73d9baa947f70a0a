// One product of matrices, or a batch of them, as cuBLASLt sees it, and the algorithms that it
// offers for it.
#pragma once

#include <cublasLt.h>

#include <string>
#include <vector>

#include "plugins/backends/cuda/runtime.hpp"
#include "plugins/backends/graph/tensor.hpp"

namespace gpu::cublas {

// Throws pb::Unsupported for the status of that kind, and pb::Error for the rest.
void check(cublasStatus_t status, const char* what);

// Matrices that are stored column by column. The strides are in elements.
struct Matrices {
  PbType type;
  int64_t rows;
  int64_t columns;
  int64_t leading_stride;
  int64_t batch_stride;
  // Divides the address of every column, in every call.
  int64_t alignment_bytes;
  cublasOperation_t operation = CUBLAS_OP_N;
};

// d = op(a) op(b), for each of a batch.
struct Product {
  Matrices a, b, d;
  int32_t batch;
};

struct Algorithm {
  std::string name;
  cublasLtMatmulAlgo_t choice;
  uint64_t workspace_bytes;
};

struct Addresses {
  const void* a;
  const void* b;
  const void* bias;    // null unless the epilogue has one
  const void* addend;  // may be null; it lies as d does, and may be d
  void* d;
  void* workspace;
};

class Matmul {
 public:
  // Takes PB_PRECISION_*. Sums are always kept in fp32.
  Matmul(cublasLtHandle_t handle, const Product& product, cublasLtEpilogue_t epilogue,
         int32_t precision);

  // The heuristic's best few, the likeliest first. There may be none.
  [[nodiscard]] std::vector<Algorithm> algorithms() const;
  void queue(const Algorithm& algorithm, const Addresses& addresses, cudaStream_t stream);

 private:
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

  static Layout layout_of(const Matrices& matrices, int32_t batch);
  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, const T& value);

  cublasLtHandle_t handle_;
  Product product_;
  cublasLtEpilogue_t epilogue_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Layout a_;
  Layout b_;
  Layout d_;
};

}  // namespace gpu::cublas

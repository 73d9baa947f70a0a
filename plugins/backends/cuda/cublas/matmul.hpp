// One product of matrices as cuBLASLt sees it, and the algorithms that it offers for it.
#pragma once

#include <cublasLt.h>

#include <string>
#include <vector>

#include "plugins/backends/cuda/runtime.hpp"
#include "plugins/backends/engine/tensor.hpp"

namespace gpu::cublas {

// Throws pb::Unsupported for the status of that kind, and pb::Error for the rest.
void check(cublasStatus_t status, const char* what);

// d = op(a) op(b), in column-major terms. There a tensor of [rows, columns] is its own transpose,
// a matrix of columns x rows.
struct Product {
  engine::Tensor a;
  cublasOperation_t a_operation;
  engine::Tensor b;
  cublasOperation_t b_operation;
  engine::Tensor d;
};

struct Algorithm {
  std::string name;
  cublasLtMatmulAlgo_t choice;
  uint64_t workspace_bytes;
};

struct Addresses {
  const void* a;
  const void* b;
  const void* bias;  // null unless the epilogue has one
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

  static Layout layout_of(const engine::Tensor& tensor);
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

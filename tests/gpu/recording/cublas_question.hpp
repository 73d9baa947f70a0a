// How a recording spells a query of cuBLASLt's heuristic, and the settings of its answers.
#pragma once

#include <cublasLt.h>

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace recording {

inline constexpr std::array algorithm_settings{CUBLASLT_ALGO_CONFIG_ID,
                                               CUBLASLT_ALGO_CONFIG_TILE_ID,
                                               CUBLASLT_ALGO_CONFIG_STAGES_ID,
                                               CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID,
                                               CUBLASLT_ALGO_CONFIG_SPLITK_NUM,
                                               CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME,
                                               CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING,
                                               CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION};

// An attribute as an unsigned number. A call with no buffer gives its size.
template <class Get, class Object, class Name>
uint64_t attribute_of(Get get, Object object, Name name) {
  uint64_t value = 0;
  size_t bytes = 0;
  if (get(object, name, nullptr, 0, &bytes) != CUBLAS_STATUS_SUCCESS || bytes > sizeof(value) ||
      get(object, name, &value, bytes, &bytes) != CUBLAS_STATUS_SUCCESS) {
    throw std::runtime_error("cuBLASLt does not give attribute " + std::to_string(name));
  }
  return value;
}

inline std::string cublas_question(cublasLtMatmulDesc_t operation,
                                   const std::array<cublasLtMatrixLayout_t, 4>& matrices,
                                   cublasLtMatmulPreference_t preference) {
  std::string text = "cublaslt heuristic";
  const auto add = [&](const char* label, auto get, auto object, auto... names) {
    text.append(" ").append(label);
    (text.append(" ").append(std::to_string(attribute_of(get, object, names))), ...);
  };
  add("product", cublasLtMatmulDescGetAttribute, operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE,
      CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB, CUBLASLT_MATMUL_DESC_EPILOGUE);
  for (cublasLtMatrixLayout_t matrix : matrices) {
    add("matrix", cublasLtMatrixLayoutGetAttribute, matrix, CUBLASLT_MATRIX_LAYOUT_TYPE,
        CUBLASLT_MATRIX_LAYOUT_ROWS, CUBLASLT_MATRIX_LAYOUT_COLS, CUBLASLT_MATRIX_LAYOUT_LD,
        CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
  }
  // The scheme of reduction follows from the types of the matrices.
  add("workspace", cublasLtMatmulPreferenceGetAttribute, preference,
      CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  add("alignment", cublasLtMatmulPreferenceGetAttribute, preference,
      CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
      CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
  return text;
}

}  // namespace recording

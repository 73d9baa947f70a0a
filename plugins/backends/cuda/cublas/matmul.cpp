#include "plugins/backends/cuda/cublas/matmul.hpp"

#include <array>
#include <cstdlib>
#include <map>

#include "plugins/backends/device/device.hpp"

namespace gpu::cublas {
namespace {

constexpr int most_algorithms = 12;
// What NVIDIA recommends from Hopper on. A kernel takes only what its algorithm needs.
constexpr uint64_t most_workspace_bytes = uint64_t{32} << 20U;

cudaDataType_t data_type_of(PbType type) {
  return type == pb::float32 ? CUDA_R_32F : (type == pb::bfloat16 ? CUDA_R_16BF : CUDA_R_16F);
}

cublasComputeType_t compute_type_of(int32_t precision) {
  if (precision == PB_PRECISION_TF32) {
    return CUBLAS_COMPUTE_32F_FAST_TF32;
  }
  // This variable lets cuBLAS build fp32 out of bf16 products, unless it is told to be pedantic.
  const bool may_emulate =
      precision == PB_PRECISION_FP32 && std::getenv("CUBLAS_EMULATE_SINGLE_PRECISION") != nullptr;
  return may_emulate ? CUBLAS_COMPUTE_32F_PEDANTIC : CUBLAS_COMPUTE_32F;
}

uint32_t alignment_of(const Matrices& matrices) {
  return static_cast<uint32_t>(matrices.alignment_bytes);
}

auto preference_for(const Product& product) {
  cublasLtMatmulPreference_t made = nullptr;
  check(cublasLtMatmulPreferenceCreate(&made), "creating a preference");
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(made);
  const auto prefer = [made](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(made, name, &value, sizeof(value)),
          "setting a preference");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace_bytes);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(product.a));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(product.b));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(product.d));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(product.d));
  // The other schemes keep the parts of a split sum in the result's type.
  if (product.d.type != pb::float32) {
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  }
  return preference;
}

// `usual` has the attribute's own type, whose size cuBLASLt checks.
template <class T>
std::string part_of_name(const cublasLtMatmulAlgo_t& choice,
                         cublasLtMatmulAlgoConfigAttributes_t name, const char* label, T usual) {
  T value{};
  size_t written = 0;
  check(cublasLtMatmulAlgoConfigGetAttribute(&choice, name, &value, sizeof(value), &written),
        "reading an algorithm's settings");
  return value == usual ? "" : label + std::to_string(value);
}

std::string name_of(const cublasLtMatmulAlgo_t& choice) {
  return part_of_name<int32_t>(choice, CUBLASLT_ALGO_CONFIG_ID, "algo", -1) +
         part_of_name<uint32_t>(choice, CUBLASLT_ALGO_CONFIG_TILE_ID, "_tile", 0) +
         part_of_name<uint32_t>(choice, CUBLASLT_ALGO_CONFIG_STAGES_ID, "_stages", 0) +
         part_of_name<uint16_t>(choice, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, "_cluster", 0) +
         part_of_name<int32_t>(choice, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, "_split", 1) +
         part_of_name<uint32_t>(choice, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, "_reduce", 0) +
         part_of_name<uint32_t>(choice, CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, "_swizzle", 0) +
         part_of_name<uint32_t>(choice, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, "_option", 0);
}

}  // namespace

void check(cublasStatus_t status, const char* what) {
  if (status == CUBLAS_STATUS_SUCCESS) {
    return;
  }
  const std::string message = std::string("cuBLASLt, ") + what + ": " +
                              cublasLtGetStatusName(status) + ": " +
                              cublasLtGetStatusString(status);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) {
    throw pb::Unsupported(message);
  }
  throw pb::Error(message, status == CUBLAS_STATUS_ALLOC_FAILED ? PB_OUT_OF_MEMORY : PB_FAILED);
}

Matmul::Layout Matmul::layout_of(const Matrices& matrices, int32_t batch) {
  cublasLtMatrixLayout_t made = nullptr;
  check(cublasLtMatrixLayoutCreate(&made, data_type_of(matrices.type), matrices.rows,
                                   matrices.columns, matrices.leading_stride),
        "describing a matrix");
  Layout layout(made);
  const auto describe = [made](cublasLtMatrixLayoutAttribute_t name, auto value) {
    check(cublasLtMatrixLayoutSetAttribute(made, name, &value, sizeof(value)),
          "describing a batch");
  };
  if (batch > 1) {
    describe(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch);
    describe(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.batch_stride);
  }
  return layout;
}

template <class T>
void Matmul::set(cublasLtMatmulDescAttributes_t name, const T& value) {
  check(cublasLtMatmulDescSetAttribute(operation_.get(), name, &value, sizeof(value)),
        "describing a product");
}

Matmul::Matmul(cublasLtHandle_t handle, const Product& product, cublasLtEpilogue_t epilogue,
               int32_t precision)
    : handle_(handle),
      product_(product),
      epilogue_(epilogue),
      a_(layout_of(product.a, product.batch)),
      b_(layout_of(product.b, product.batch)),
      d_(layout_of(product.d, product.batch)) {
  cublasLtMatmulDesc_t made = nullptr;
  check(cublasLtMatmulDescCreate(&made, compute_type_of(precision), CUDA_R_32F),
        "creating a product");
  operation_.reset(made);
  set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, product.a.operation);
  set<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, product.b.operation);
  set<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
}

std::vector<Algorithm> Matmul::algorithms() const {
  std::array<cublasLtMatmulHeuristicResult_t, most_algorithms> results{};
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle_, operation_.get(), a_.get(), b_.get(), d_.get(), d_.get(),
      preference_for(product_).get(), most_algorithms, results.data(), &count);
  // An epilogue that does not apply may be called either.
  if (status == CUBLAS_STATUS_NOT_SUPPORTED ||
      (status == CUBLAS_STATUS_INVALID_VALUE && epilogue_ != CUBLASLT_EPILOGUE_DEFAULT)) {
    return {};
  }
  check(status, "asking for algorithms");
  std::vector<Algorithm> found;
  std::map<std::string, int> uses;
  for (const cublasLtMatmulHeuristicResult_t& result : std::span(results).first(count)) {
    if (result.state == CUBLAS_STATUS_SUCCESS) {
      // Two may differ only in what cuBLASLt does not show.
      const std::string name = name_of(result.algo);
      const int use = ++uses[name];
      found.push_back(
          {use == 1 ? name : name + "_" + std::to_string(use), result.algo, result.workspaceSize});
    }
  }
  return found;
}

void Matmul::queue(const Algorithm& algorithm, const Addresses& addresses, cudaStream_t stream) {
  if (addresses.bias != nullptr) {
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, addresses.bias);
  }
  const float alpha = 1;
  const float beta = addresses.addend != nullptr ? 1 : 0;
  const void* c = addresses.addend != nullptr ? addresses.addend : addresses.d;
  check(cublasLtMatmul(handle_, operation_.get(), &alpha, addresses.a, a_.get(), addresses.b,
                       b_.get(), &beta, c, d_.get(), addresses.d, d_.get(), &algorithm.choice,
                       addresses.workspace, algorithm.workspace_bytes, stream),
        "multiplying matrices");
}

}  // namespace gpu::cublas

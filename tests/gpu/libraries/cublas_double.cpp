// In place of cuBLASLt: a batched, column-major GEMM with epilogues, which holds its caller to the
// documented types, shapes, leading dimensions and sizes of attributes. Its heuristic replays a
// recording, where that holds the question.
#include "tests/gpu/libraries/cublas_double.hpp"

#include <cublasLt.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tests/gpu/libraries/elements.hpp"
#include "tests/gpu/recording/cublas_question.hpp"
#include "tests/gpu/recording/recording.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): cuBLASLt's header names it.
struct cublasLtContext {};

namespace doubles {
namespace {

struct Matrix : cublasLtMatrixLayoutOpaque_t {
  PbType type;
  int64_t rows, columns, leading;
  cudaDataType named_type;
  int32_t batch = 1;
  int64_t batch_stride = 0;

  [[nodiscard]] int64_t start_bytes(int64_t index) const {
    return index * batch_stride * pb::size_of(type);
  }
  [[nodiscard]] int64_t bytes() const {
    return start_bytes(batch - 1) + ((columns - 1) * leading + rows) * pb::size_of(type);
  }
};

// Each attribute is an unsigned number of its own size.
struct Attribute {
  size_t bytes;
  uint64_t value;
};
using Attributes = std::map<int, Attribute>;

struct Operation : cublasLtMatmulDescOpaque_t {
  cublasComputeType_t compute;
  Attributes attributes{{CUBLASLT_MATMUL_DESC_TRANSA, {4, CUBLAS_OP_N}},
                        {CUBLASLT_MATMUL_DESC_TRANSB, {4, CUBLAS_OP_N}},
                        {CUBLASLT_MATMUL_DESC_EPILOGUE, {4, CUBLASLT_EPILOGUE_DEFAULT}},
                        {CUBLASLT_MATMUL_DESC_BIAS_POINTER, {sizeof(void*), 0}}};

  [[nodiscard]] uint64_t at(int name) const { return attributes.at(name).value; }
};

struct Preference : cublasLtMatmulPreferenceOpaque_t {
  Attributes attributes{
      {CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, {8, 0}},
      {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, {4, CUBLASLT_REDUCTION_SCHEME_MASK}},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, {4, 256}},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, {4, 256}},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, {4, 256}},
      {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, {4, 256}}};

  [[nodiscard]] uint64_t at(int name) const { return attributes.at(name).value; }
};

// What an algorithm's opaque words hold.
enum Word { settings_word, workspace_word, a_alignment_word, b_alignment_word, d_alignment_word };
constexpr uint64_t split_workspace_bytes = 4096;

cublasStatus_t set(Attributes& attributes, int name, const void* value, size_t bytes) {
  const auto found = attributes.find(name);
  if (found == attributes.end() || found->second.bytes != bytes) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  std::memcpy(&found->second.value, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

// A call with no buffer asks for the size.
cublasStatus_t get(const Attribute& attribute, void* into, size_t bytes, size_t* written) {
  *written = attribute.bytes;
  if (into != nullptr && bytes == attribute.bytes) {
    std::memcpy(into, &attribute.value, bytes);
  }
  return bytes == (into != nullptr ? attribute.bytes : 0) ? CUBLAS_STATUS_SUCCESS
                                                          : CUBLAS_STATUS_INVALID_VALUE;
}

// The settings of each algorithm that has been offered, by their numbers as text.
std::vector<recording::Json>& offered_settings() {
  static std::vector<recording::Json> all;
  return all;
}

// One algorithm for each scheme of reduction that the preference allows, as a recording holds them.
recording::Json made_up_answer(const Preference& wanted) {
  recording::Json algorithms = recording::Json::array();
  for (const uint64_t scheme :
       {CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, CUBLASLT_REDUCTION_SCHEME_NONE,
        CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE}) {
    const uint64_t workspace_bytes = scheme != 0 ? split_workspace_bytes : 0;
    if ((scheme & ~wanted.at(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)) == 0 &&
        workspace_bytes <= wanted.at(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)) {
      recording::Json settings;
      settings[std::to_string(CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME)] = scheme;
      settings[std::to_string(CUBLASLT_ALGO_CONFIG_SPLITK_NUM)] = scheme != 0 ? 2 : 1;
      algorithms.push_back({{"settings", settings}, {"workspace", workspace_bytes}});
    }
  }
  return {{"status", CUBLAS_STATUS_SUCCESS}, {"algorithms", algorithms}};
}

struct Gemm {
  Gemm(cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t a_layout,
       cublasLtMatrixLayout_t b_layout, cublasLtMatrixLayout_t c_layout,
       cublasLtMatrixLayout_t d_layout)
      : operation(*static_cast<Operation*>(description)),
        a(*static_cast<Matrix*>(a_layout)),
        b(*static_cast<Matrix*>(b_layout)),
        c(*static_cast<Matrix*>(c_layout)),
        d(*static_cast<Matrix*>(d_layout)) {}

  Operation operation;
  Matrix a, b, c, d;
  bool a_transposed = operation.at(CUBLASLT_MATMUL_DESC_TRANSA) != CUBLAS_OP_N;
  bool b_transposed = operation.at(CUBLASLT_MATMUL_DESC_TRANSB) != CUBLAS_OP_N;
  uint64_t epilogue = operation.at(CUBLASLT_MATMUL_DESC_EPILOGUE);
  int64_t depth = a_transposed ? a.rows : a.columns;
  bool is_tf32 = operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  bool is_faulty = has_gemm_fault("transposed");

  [[nodiscard]] cublasStatus_t validate() const {
    const auto is_short = [](const Matrix& matrix) { return matrix.leading < matrix.rows; };
    if ((a_transposed ? a.columns : a.rows) != d.rows ||
        (b_transposed ? b.rows : b.columns) != d.columns ||
        (b_transposed ? b.columns : b.rows) != depth || c.rows != d.rows ||
        c.columns != d.columns || a.batch != d.batch || b.batch != d.batch || c.batch != d.batch ||
        is_short(a) || is_short(b) || is_short(c) || is_short(d)) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
    const bool computes = is_tf32 ? a.type == pb::float32
                                  : operation.compute == CUBLAS_COMPUTE_32F ||
                                        operation.compute == CUBLAS_COMPUTE_32F_PEDANTIC;
    const bool types_agree =
        a.type == b.type && c.type == d.type && (d.type == a.type || d.type == pb::float32);
    const uint64_t function = epilogue & ~uint64_t{CUBLASLT_EPILOGUE_BIAS};
    const bool has_epilogue =
        epilogue == CUBLASLT_EPILOGUE_DEFAULT || epilogue == CUBLASLT_EPILOGUE_BIAS ||
        function == CUBLASLT_EPILOGUE_RELU || function == CUBLASLT_EPILOGUE_GELU;
    return computes && types_agree && has_epilogue ? CUBLAS_STATUS_SUCCESS
                                                   : CUBLAS_STATUS_NOT_SUPPORTED;
  }

  // `count` vectors of `depth` values each, from the given strides.
  [[nodiscard]] std::vector<float> gather(const void* data, int64_t count, int64_t stride,
                                          int64_t depth_stride) const {
    // Neighbouring vectors are read side by side, since they may share cache lines.
    constexpr int64_t together = 16;
    std::vector<float> values(count * depth);
    with_elements(data, a.type, [&](const auto* elements) {
      for (int64_t first = 0; first < count; first += together) {
        for (int64_t start = 0; start < depth; start += together) {
          for (int64_t i = first; i < std::min(first + together, count); ++i) {
            for (int64_t k = start; k < std::min(start + together, depth); ++k) {
              const auto value = static_cast<float>(elements[i * stride + k * depth_stride]);
              values[i * depth + k] = is_tf32 ? to_tf32(value) : value;
            }
          }
        }
      }
    });
    return values;
  }

  void run(float alpha, const void* a_data, const void* b_data, float beta, const void* c_data,
           const void* bias, void* d_data) const {
    const auto rows =
        a_transposed ? gather(a_data, d.rows, a.leading, 1) : gather(a_data, d.rows, 1, a.leading);
    const int64_t b_leading = is_faulty ? b.columns : b.leading;
    const auto columns = b_transposed != is_faulty ? gather(b_data, d.columns, 1, b_leading)
                                                   : gather(b_data, d.columns, b_leading, 1);
    with_elements(d_data, d.type, [&]<class T>(T* results) {
      for (int64_t j = 0; j < d.columns; ++j) {
        for (int64_t i = 0; i < d.rows; ++i) {
          double sum = 0;
          for (int64_t k = 0; k < depth; ++k) {
            sum += double{rows[i * depth + k]} * columns[j * depth + k];
          }
          sum = alpha * sum + (beta != 0 ? beta * load(c_data, c.type, j * c.leading + i) : 0);
          sum += (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0 ? load(bias, d.type, i) : 0;
          if ((epilogue & CUBLASLT_EPILOGUE_GELU) != 0) {
            sum *= (1 + std::tanh(0.7978845608028654 * (sum + 0.044715 * sum * sum * sum))) / 2;
          }
          const bool is_cut = (epilogue & CUBLASLT_EPILOGUE_RELU) != 0 && sum < 0;
          results[j * d.leading + i] = T(static_cast<float>(is_cut ? 0 : sum));
        }
      }
    });
  }
};

Region region_of(const char* name, const void* data, const Matrix& matrix, uint64_t alignment_bytes,
                 bool is_written) {
  require(matrix.leading * pb::size_of(matrix.type) % alignment_bytes == 0 &&
              matrix.start_bytes(1) % alignment_bytes == 0,
          name + std::string("'s columns are less aligned than the preference said"));
  return {name, data, matrix.bytes(), static_cast<int64_t>(alignment_bytes), is_written};
}

}  // namespace
}  // namespace doubles

using namespace doubles;

size_t cublasLtGetVersion() {
  return size_t{CUBLAS_VERSION};
}

const char* cublasLtGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE   ? "CUBLAS_STATUS_INVALID_VALUE"
         : status == CUBLAS_STATUS_NOT_SUPPORTED ? "CUBLAS_STATUS_NOT_SUPPORTED"
                                                 : "CUBLAS_STATUS_EXECUTION_FAILED";
}

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
  static thread_local std::string text;
  text = "refused by the double. " + emulator::violation();
  return text.c_str();
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = new cublasLtContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  const std::map<cudaDataType, PbType> types{
      {CUDA_R_32F, pb::float32}, {CUDA_R_16F, pb::float16}, {CUDA_R_16BF, pb::bfloat16}};
  if (!types.contains(type)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  *layout = new Matrix{
      {}, types.at(type), static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading, type};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  delete static_cast<Matrix*>(layout);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  auto& matrix = *static_cast<Matrix*>(layout);
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT && bytes == sizeof(matrix.batch)) {
    std::memcpy(&matrix.batch, value, bytes);
  } else if (name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET &&
             bytes == sizeof(matrix.batch_stride)) {
    std::memcpy(&matrix.batch_stride, value, bytes);
  } else {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  if (scale != CUDA_R_32F) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  *operation = new Operation{{}, compute};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  delete static_cast<Operation*>(operation);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  return set(static_cast<Operation*>(operation)->attributes, name, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  *preference = new Preference{};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  delete static_cast<Preference*>(preference);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  return set(static_cast<Preference*>(preference)->attributes, name, value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutGetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name, void* into,
                                                size_t bytes, size_t* written) {
  const auto& matrix = *static_cast<Matrix*>(layout);
  const Attributes attributes{
      {CUBLASLT_MATRIX_LAYOUT_TYPE, {4, matrix.named_type}},
      {CUBLASLT_MATRIX_LAYOUT_ROWS, {8, static_cast<uint64_t>(matrix.rows)}},
      {CUBLASLT_MATRIX_LAYOUT_COLS, {8, static_cast<uint64_t>(matrix.columns)}},
      {CUBLASLT_MATRIX_LAYOUT_LD, {8, static_cast<uint64_t>(matrix.leading)}},
      {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, {4, static_cast<uint64_t>(matrix.batch)}},
      {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
       {8, static_cast<uint64_t>(matrix.batch_stride)}}};
  return get(attributes.at(name), into, bytes, written);
}

cublasStatus_t cublasLtMatmulDescGetAttribute(cublasLtMatmulDesc_t description,
                                              cublasLtMatmulDescAttributes_t name, void* into,
                                              size_t bytes, size_t* written) {
  const auto& operation = *static_cast<Operation*>(description);
  return get(name == CUBLASLT_MATMUL_DESC_COMPUTE_TYPE ? Attribute{4, operation.compute}
                                                       : operation.attributes.at(name),
             into, bytes, written);
}

cublasStatus_t cublasLtMatmulPreferenceGetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    void* into, size_t bytes, size_t* written) {
  return get(static_cast<Preference*>(preference)->attributes.at(name), into, bytes, written);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int most,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  const Gemm gemm(operation, a, b, c, d);
  const auto& wanted = *static_cast<Preference*>(preference);
  if (const cublasStatus_t status = gemm.validate(); status != CUBLAS_STATUS_SUCCESS) {
    return status;
  }
  if ((has_gemm_fault("no_epilogues") && gemm.epilogue != CUBLASLT_EPILOGUE_DEFAULT) ||
      (has_gemm_fault("no_wide_results") && gemm.d.type != gemm.a.type)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const recording::Json answer =
      recording::answer_to(recording::cublas_question(operation, {a, b, c, d}, preference))
          .value_or(made_up_answer(wanted));
  *count = std::min(most, static_cast<int>(answer.at("algorithms").size()));
  for (int i = 0; i < *count; ++i) {
    const recording::Json& algorithm = answer.at("algorithms").at(i);
    const auto workspace_bytes = algorithm.at("workspace").get<uint64_t>();
    results[i] = {{{offered_settings().size(), workspace_bytes,
                    wanted.at(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                    wanted.at(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                    wanted.at(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)}},
                  workspace_bytes,
                  CUBLAS_STATUS_SUCCESS};
    offered_settings().push_back(algorithm.at("settings"));
  }
  return answer.at("status").get<cublasStatus_t>();
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t name,
                                                    void* into, size_t bytes, size_t* written) {
  const recording::Json& settings = offered_settings().at(algorithm->data[settings_word]);
  const size_t size = name >= CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID ? 2 : 4;
  return get({size, settings.value(std::to_string(name), uint64_t{0})}, into, bytes, written);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const Gemm gemm(operation, a_layout, b_layout, c_layout, d_layout);
  if (const cublasStatus_t status = gemm.validate(); status != CUBLAS_STATUS_SUCCESS) {
    return status;
  }
  const auto* bias =
      pb::bit_cast<const void*>(gemm.operation.at(CUBLASLT_MATMUL_DESC_BIAS_POINTER));
  const int64_t biases = (gemm.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0 ? gemm.d.rows : 0;
  try {
    require(workspace_bytes >= algorithm->data[workspace_word], "the workspace is too small");
    check_regions({region_of("A", a, gemm.a, algorithm->data[a_alignment_word], false),
                   region_of("B", b, gemm.b, algorithm->data[b_alignment_word], false),
                   region_of("D", d, gemm.d, algorithm->data[d_alignment_word], true),
                   {"the bias", bias, biases * pb::size_of(gemm.d.type), 16, false},
                   {"the workspace", workspace, static_cast<int64_t>(workspace_bytes), 256, true}});
    if (c != d) {
      check_regions({region_of("C", c, gemm.c, algorithm->data[d_alignment_word], false),
                     region_of("D", d, gemm.d, algorithm->data[d_alignment_word], true)});
    }
  } catch (const std::exception& error) {
    emulator::report_violation(std::string("cublasLtMatmul: ") + error.what());
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const float scale = *static_cast<const float*>(alpha);
  const float kept = *static_cast<const float*>(beta);
  const cudaError_t status = emulator::enqueue(stream, [=] {
    std::fill_n(static_cast<uint8_t*>(workspace), workspace_bytes, 0xff);
    for (int64_t i = 0; i < gemm.d.batch; ++i) {
      const auto in = [i](const void* data, const Matrix& matrix) {
        return static_cast<const std::byte*>(data) + matrix.start_bytes(i);
      };
      gemm.run(scale, in(a, gemm.a), in(b, gemm.b), kept, in(c, gemm.c), bias,
               static_cast<std::byte*>(d) + gemm.d.start_bytes(i));
    }
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

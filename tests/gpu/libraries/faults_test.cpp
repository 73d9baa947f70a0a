// The doubles catch what they are meant to, and the back end copes with a library that offers less.
#include "plugins/backends/cuda/cublas/matrix_products.hpp"
#include "plugins/backends/cuda/cudnn/candidates.hpp"
#include "tests/backends/agreement.hpp"
#include "tests/backends/op_table.hpp"
#include "tests/gpu/emulated/emulated_gpu.hpp"
#include "tests/gpu/emulator/fresh_gpu.hpp"
#include "tests/gpu/libraries/cublas_double.hpp"
#include "tests/gpu/libraries/cudnn_double.hpp"
#include "tests/gpu/libraries/layer.hpp"

using namespace testing;

namespace {

// What the op table's dense cases find wrong.
std::string check_dense_cases(const char* fault, int32_t precision) {
  setenv(doubles::gemm_fault_variable, fault, 1);
  Backend gpu = emulated_gpu();
  std::string failures;
  for (const OpCase& each : op_table()) {
    if (each.name.starts_with("dense") || each.name == "relu after dense") {
      failures += compare_step(gpu, each.network, {.precision = precision});
    }
  }
  unsetenv(doubles::gemm_fault_variable);
  return failures;
}

// Runs a small convolution after `spoil` has had its way, and gives the double's complaint.
std::string complaint_after(const std::function<void(std::vector<void*>&)>& spoil) {
  const FreshGpu device;
  cudnnHandle_t handle = nullptr;
  REQUIRE(cudnnCreate(&handle) == CUDNN_STATUS_SUCCESS);
  REQUIRE(cudnnSetStream(handle, device.stream) == CUDNN_STATUS_SUCCESS);
  const Layer layer{{1, 8, 4, 4}, 8, same_padded({3, 3}), engine::Function::none, false};
  const auto problem =
      gpu::cudnn::problem_of(Passes(layer, PB_PRECISION_FP32, engine::Layout::planar).forward);
  std::vector<void*> addresses{FreshGpu::floats(1024), FreshGpu::floats(1024),
                               FreshGpu::floats(1024)};
  spoil(addresses);
  const engine::Kernel kernel = candidates_for(handle, problem, {}).at(0).build();
  engine::Frame frame{pb::serial_context(), nullptr, nullptr, addresses};
  frame.context.workspace = FreshGpu::floats(kernel.workspace_bytes / sizeof(float) + 1);
  std::string complaint;
  try {
    kernel.run(frame);
  } catch (const pb::Error&) {
    complaint = emulator::violation();
  }
  cudnnDestroy(handle);
  return complaint;
}

}  // namespace

TEST_CASE("the op table catches a transposed GEMM") {
  CHECK(check_dense_cases("", PB_PRECISION_BF16) == "");
  CHECK(check_dense_cases("transposed", PB_PRECISION_BF16).find("is off by") != std::string::npos);
}

TEST_CASE("dense layers work when cuBLASLt offers no epilogue or no fp32 result") {
  CHECK(check_dense_cases("no_epilogues", PB_PRECISION_BF16) == "");
  CHECK(check_dense_cases("no_wide_results", PB_PRECISION_BF16) == "");
}

TEST_CASE("a heuristic of cuDNN that fails costs only its own engines and tuning says why") {
  setenv(doubles::failing_heuristic_variable, std::to_string(CUDNN_HEUR_MODE_B).c_str(), 1);
  Backend gpu = emulated_gpu();
  // A shape that no other test has had the back end remember.
  const Network network{{{"input", pb::float32, {8, 5, 11}}}, [](pb::Graph& g) {
                          g.output("y", g.conv(g.input("input"), 8, {3, 3}, pb::Spec("c")));
                        }};
  const auto choices =
      Session(gpu, network, {.phase = PB_PHASE_INFER, .prepare = false}).tune().properties;
  unsetenv(doubles::failing_heuristic_variable);
  int failures = 0;
  for (const auto& [key, text] : choices) {
    if (key.starts_with("failed ")) {
      ++failures;
      CHECK(text.find("CUDNN_STATUS_INTERNAL_ERROR") != std::string::npos);
      CHECK(choices.at(key.substr(7)).starts_with("cudnn eng"));
    }
  }
  CHECK(failures == 1);
}

TEST_CASE("only an fp32 result may hold the parts of a split sum") {
  const auto offers_output_type_sums = [](PbType type) {
    const engine::Tensor matrix{{16, 16}, type, {}, 0};
    gpu::MatrixProducts products;
    return std::ranges::any_of(
        products.candidates({matrix, matrix, {}, matrix}, {}),
        [](const engine::Candidate& each) { return each.name.ends_with("_reduce4"); });
  };
  CHECK(offers_output_type_sums(pb::float32));
  CHECK(!offers_output_type_sums(pb::bfloat16));
}

TEST_CASE("the double of cuDNN catches the mistakes that cuDNN lets pass") {
  const auto move_x = [](int floats) {
    return complaint_after(
        [=](auto& addresses) { addresses[0] = static_cast<float*>(addresses[0]) + floats; });
  };
  const auto is_in = [](const char* part, const std::string& complaint) {
    CHECK_MESSAGE(complaint.find(part) != std::string::npos, complaint);
  };
  CHECK(move_x(0) == "");
  is_in("misaligned", move_x(1));
  is_in("inside a device allocation", move_x(960));
  is_in("overlaps", complaint_after([](auto& addresses) { addresses[2] = addresses[0]; }));
}

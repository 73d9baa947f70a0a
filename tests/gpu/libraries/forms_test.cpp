// Each form in which a convolution reaches cuDNN, run against the double. The values are small
// whole numbers, so every precision must give exactly what the definition does.
#include <map>
#include <plugbench/random.hpp>
#include <set>

#include "plugins/backends/cuda/cudnn/candidates.hpp"
#include "tests/gpu/emulator/fresh_gpu.hpp"
#include "tests/gpu/libraries/elements.hpp"
#include "tests/gpu/libraries/layer.hpp"

using namespace testing;
using engine::Layout;
using engine::Tensor;

namespace {

using Values = std::vector<float>;  // row-major

float value_at(const Tensor& tensor, int64_t index) {
  return std::floor(pb::Random(tensor.buffer).uniform(index) * 3) - 1;
}

// The three results, by the definition.
std::map<engine::BufferId, Values> expected_of(const Passes& passes) {
  const engine::ConvForward& op = passes.forward;
  const auto [depth, height, width] = geometry_of(op.window, op.x.shape, op.y.shape);
  const int64_t inputs = op.w.shape[1];  // of each group
  const int64_t outputs = op.y.shape[1];
  const int64_t taps = op.w.count() / outputs / inputs;
  const int64_t positions = op.y.extent().positions;
  Values y(op.y.count());
  Values dx(op.x.count());
  Values dw(op.w.count());
  for (int64_t out = 0; out < op.y.count(); ++out) {
    const int64_t channel = out / positions % outputs;
    for (int64_t w = channel * inputs * taps; w < (channel + 1) * inputs * taps; ++w) {
      int64_t x = 0;
      int64_t stride = 1;
      int64_t place = out;
      int64_t tap = w;
      bool inside = true;
      size_t left = op.window.size.size();
      for (const engine::Axis& axis : {width, height, depth}) {
        const int64_t dilation = left > 0 ? op.window.dilation_of(--left) : 1;
        const int64_t at = axis.start(place % axis.output) + tap % axis.size * dilation;
        inside = inside && at >= 0 && at < axis.input;
        x += at * stride;
        stride *= axis.input;
        place /= axis.output;
        tap /= axis.size;
      }
      if (inside) {
        const int64_t group = channel / (outputs / op.window.groups);
        x += (place / outputs * op.x.shape[1] + group * inputs + tap % inputs) * stride;
        y[out] += value_at(op.x, x) * value_at(op.w, w);
        dx[x] += value_at(passes.data.dy, out) * value_at(op.w, w);
        dw[w] += value_at(passes.data.dy, out) * value_at(op.x, x);
      }
    }
    y[out] =
        activate(op.activation.kind, 1.0F, y[out] + (op.bias ? value_at(op.bias, channel) : 0));
  }
  return {{op.y.buffer, y}, {passes.data.dx.buffer, dx}, {passes.weights.dw.buffer, dw}};
}

struct Bench : FreshGpu {
  Bench() {
    REQUIRE(cudnnCreate(&handle) == CUDNN_STATUS_SUCCESS);
    REQUIRE(cudnnSetStream(handle, stream) == CUDNN_STATUS_SUCCESS);
  }
  ~Bench() { cudnnDestroy(handle); }

  [[nodiscard]] void* upload(const std::vector<uint8_t>& bytes) const {
    void* address = nullptr;
    must(cudaMalloc(&address, bytes.size()));
    must(cudaMemcpyAsync(address, bytes.data(), bytes.size(), cudaMemcpyHostToDevice, stream));
    must(cudaStreamSynchronize(stream));
    return address;
  }

  // The result is the last operand. It starts as NaN, as does the workspace.
  [[nodiscard]] Values run(const engine::Kernel& kernel, const engine::Tensors& operands) const {
    const Tensor& result = operands.back();
    std::vector<void*> addresses(7);
    std::vector<uint8_t> bytes;
    for (const Tensor& tensor : operands) {
      if (tensor) {
        bytes.assign(tensor.bytes(), 0xff);
        for (int64_t i = 0; &tensor != &result && i < tensor.count(); ++i) {
          doubles::store(bytes.data(), tensor.type, i,
                         value_at(tensor, tensor.extent().logical(i)));
        }
        addresses[tensor.buffer] = upload(bytes);
      }
    }
    engine::Frame frame{pb::serial_context(), nullptr, nullptr, addresses};
    frame.context.stream = stream;
    frame.context.workspace =
        upload(std::vector<uint8_t>(std::max<uint64_t>(kernel.workspace_bytes, 1), 0xff));
    kernel.run(frame);
    must(cudaMemcpyAsync(bytes.data(), frame.at(result), bytes.size(), cudaMemcpyDeviceToHost,
                         stream));
    must(cudaStreamSynchronize(stream));
    must(cudaFree(frame.context.workspace));
    Values values(result.count());
    for (int64_t i = 0; i < result.count(); ++i) {
      values[result.extent().logical(i)] = doubles::load(bytes.data(), result.type, i);
    }
    return values;
  }

  cudnnHandle_t handle = nullptr;
};

// Runs one engine of each form, and gives the forms' names, one on each line.
std::string check_forms(const Layer& layer, int64_t most_elements = gpu::cudnn::most_indexed) {
  std::string seen;
  const auto expected = expected_of(Passes(layer, PB_PRECISION_FP32, Layout::planar));
  for (const int32_t precision : {PB_PRECISION_FP32, PB_PRECISION_TF32, PB_PRECISION_BF16}) {
    for (const Layout layout : {Layout::channels_last, Layout::planar}) {
      const Bench bench;
      const auto check_pass = [&](const auto& op) {
        engine::Tensors operands = op.operands();
        std::erase_if(operands, std::logical_not<>());
        std::set<std::string> forms;
        for (const engine::Candidate& candidate :
             candidates_for(bench.handle, gpu::cudnn::problem_of(op), {.precision = precision},
                            most_elements)) {
          const std::string& name = candidate.name;
          const std::string form = name.substr(std::min(name.find_first_of(",+"), name.size()));
          engine::Kernel kernel;
          try {
            kernel = forms.contains(form) ? kernel : candidate.build();
          } catch (const pb::Unsupported&) {
            continue;
          }
          if (forms.insert(form).second) {
            INFO(name, ", precision ", precision, ", planar ", layout == Layout::planar);
            CHECK(bench.run(kernel, operands) == expected.at(operands.back().buffer));
            seen += form + "\n";
          }
        }
        CHECK(!forms.empty());
      };
      const Passes passes(layer, precision, layout);
      check_pass(passes.forward);
      check_pass(passes.data);
      check_pass(passes.weights);
    }
  }
  return seen;
}

bool has(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

}  // namespace

TEST_CASE("padded channels change no result whether fused or not") {
  const std::string seen = check_forms({{2, 3, 5, 6}, 10, same_padded({3, 3})});
  CHECK(has(seen, "+ bias + relu, padded channels"));
  CHECK(has(seen, "then bias + relu, padded channels"));
}

TEST_CASE("padded edges change no result in one two or three dimensions") {
  CHECK(has(check_forms({{2, 8, 11}, 5, same_padded({4})}), "padded edges"));
  CHECK(has(check_forms({{2, 2, 3, 4}, 3, {{2, 2}, {2, 1}, {3, 2}, {3, 0}}}), "padded edges"));
  CHECK(has(check_forms({{1, 3, 3, 4, 5}, 8, same_padded({2, 3, 2})}), "padded edges"));
}

TEST_CASE("groups and dilations hold in every form, and no form pads the channels of groups") {
  const std::string seen =
      check_forms({{2, 6, 7, 6}, 9, {{3, 2}, {1, 2}, {2, 4}, {1, 0}, {2, 3}, 3}});
  CHECK(has(seen, "padded edges"));
  CHECK(!has(seen, "padded channels"));
  check_forms({{2, 8, 9}, 8, {{3}, {2}, {2}, {2}, {2}, 8}});
}

TEST_CASE("axes of length one change no result") {
  check_forms({{1, 1, 4, 5}, 1, same_padded({1, 3}), engine::Function::none, false});
  check_forms({{3, 8, 1, 1}, 8, same_padded({1, 1}), engine::Function::relu, false});
  check_forms({{2, 4, 3, 3}, 6, {{3, 3}, {1, 1}, {0, 0}, {0, 0}}, engine::Function::none});
}

TEST_CASE("a batch in slices gives what the whole does even with samples left over") {
  // A sample has an odd number of elements, so that later slices are not aligned.
  CHECK(has(check_forms({{7, 3, 3, 5}, 5, same_padded({3, 2})}, 500), "3 samples at a time"));
  CHECK(has(check_forms({{4, 8, 4, 4}, 8, same_padded({3, 3})}, 256), "2 samples at a time"));
}

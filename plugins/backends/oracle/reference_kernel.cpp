#include "plugins/backends/oracle/reference_kernel.hpp"

#include "plugins/backends/graph/op.hpp"
#include "plugins/backends/host/host_device.hpp"
#include "plugins/backends/oracle/values.hpp"

namespace oracle {
namespace {

// Calls body(element, row-major index) for each element of a tensor in the host's memory.
template <class Body>
void for_each_element(const engine::Frame& frame, const Tensor& tensor, const Body& body) {
  const engine::Loops loops = engine::loops_over({Tensor{tensor.shape}, tensor});
  const int64_t run = loops.lengths.back();
  const int64_t stride = loops.strides[1].back();
  pb::dispatch<double, float, pb::Float16, pb::Bfloat16, uint8_t, int32_t, int64_t>(
      tensor.type, [&]<class T>(T) {
        for (int64_t first = 0, count = tensor.count(); first < count; first += run) {
          T* line = frame.at<T>(tensor) + engine::offset_of(first, loops.lengths, loops.strides[1]);
          for (int64_t i = 0; i < run; ++i) {
            body(line[i * stride], first + i);
          }
        }
      });
}

// The 16-bit types convert only from and to float.
template <class T>
using Widened = std::conditional_t<std::is_arithmetic_v<T>, double, float>;

engine::Operand loaded(const engine::Frame& frame, const Tensor& tensor) {
  if (!tensor) {
    return {};
  }
  std::vector<double> values(tensor.count());
  for_each_element(frame, tensor, [&]<class T>(const T& element, int64_t index) {
    values[index] = static_cast<Widened<T>>(element);
  });
  engine::Operand operand(tensor.shape, std::move(values));
  operand.bytes = [data = frame.at<uint8_t>(tensor)] { return data; };
  return operand;
}

void run_by_meaning(const engine::Call& call, const engine::Frame& frame) {
  std::vector<engine::Operand> inputs;
  inputs.reserve(call.inputs.size());
  for (const Tensor& input : call.inputs) {
    inputs.push_back(loaded(frame, input));
  }
  engine::Evaluator evaluator(call, std::move(inputs), engine::Precision(PB_PRECISION_FP64, false),
                              frame.block->state);
  for (size_t result = 0; result < call.results.size(); ++result) {
    if (call.results[result]) {
      for_each_element(frame, call.results[result], [&]<class T>(T& element, int64_t index) {
        element = T(static_cast<Widened<T>>(evaluator.at(result, index).value));
      });
    }
  }
  if (call.op->loss != nullptr) {
    frame.block->loss += call.op->loss(evaluator.operands()).value;
  }
}

}  // namespace

engine::Kernel reference_kernel(const engine::Call& call) {
  if (call.update) {
    throw pb::Unsupported("the reference makes no update within a product");
  }
  if (call.results.empty()) {
    return engine::visit_step_state(call, [](const auto& op) { return host::make_kernel(op); });
  }
  return {"fp64 loops", [call](const engine::Frame& frame) { run_by_meaning(call, frame); }};
}

}  // namespace oracle

#include "plugins/backends/cuda/cudnn/plan.hpp"

#include <optional>

#include "plugins/backends/cuda/cudnn/operation_graph.hpp"

namespace gpu::cudnn {
namespace {

using engine::Function;
using engine::Tensor;

// The last two never reach memory.
enum Uid : int64_t { x_uid = 1, w_uid, y_uid, bias_uid, product_uid, sum_uid };

// Each pass has its own names for the same attributes.
struct Names {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Attribute alpha, beta, convolution, x, w, y;
};

Names names_of(Pass pass) {
  if (pass == Pass::forward) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y};
  }
  if (pass == Pass::backward_data) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY};
}

std::optional<cudnnPointwiseMode_t> mode_of(engine::Activation activation) {
  switch (activation.kind) {
    case Function::relu: return CUDNN_POINTWISE_RELU_FWD;
    case Function::sigmoid: return CUDNN_POINTWISE_SIGMOID_FWD;
    case Function::tanh: return CUDNN_POINTWISE_TANH_FWD;
    case Function::elu:
      return activation.parameter == 1 ? std::optional(CUDNN_POINTWISE_ELU_FWD) : std::nullopt;
    default: return std::nullopt;
  }
}

Descriptor describe(const Problem& problem, const Tensor& tensor, Uid uid) {
  // Fusing engines take only fp32 between the operations.
  const bool is_virtual = uid >= product_uid;
  const cudnnDataType_t type = is_virtual ? CUDNN_DATA_FLOAT : data_type_of(tensor.type);
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, tensor.strides())
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, int64_t{uid})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT,
           uid == x_uid || uid == y_uid ? problem.alignment_bytes : full_alignment_bytes)
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_virtual)
      .finalize("describing a tensor");
}

// cuDNN infers the groups from the channels of x and w.
Descriptor convolution(const Problem& problem, const Descriptor& y) {
  const engine::Window& window = problem.window;
  Descriptor geometry(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  geometry.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{std::ssize(window.size)})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, window.before)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, window.after)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, window.dilation)
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, window.stride)
      .finalize("describing a window");
  const Names names = names_of(problem.pass);
  return Descriptor(names.operation)
      .set(names.x, describe(problem, problem.x, x_uid))
      .set(names.w, describe(problem, problem.w, w_uid))
      .set(names.y, y)
      .set(names.convolution, geometry)
      .set(names.alpha, 1.0F)
      .set(names.beta, 0.0F)
      .finalize("describing a convolution");
}

// Not finalised, so that a second input can be added.
Descriptor pointwise(cudnnPointwiseMode_t mode, const Descriptor& x, const Descriptor& y) {
  Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(CUDNN_ATTR_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_DATA_FLOAT);
  if (mode == CUDNN_POINTWISE_RELU_FWD) {
    function.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_PROPAGATE_NAN);
  }
  return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finalize("describing a function"))
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
}

}  // namespace

bool can_fuse(engine::Activation activation) {
  return !activation || mode_of(activation);
}

Descriptor graph_of(cudnnHandle_t handle, const Problem& problem) {
  const auto output = [&](Uid uid) { return describe(problem, problem.y, uid); };
  const std::optional<cudnnPointwiseMode_t> mode = mode_of(problem.activation);
  Descriptor last = output(problem.bias || mode ? product_uid : y_uid);
  std::vector<Descriptor> operations{convolution(problem, last)};
  if (problem.bias) {
    const Descriptor sum = output(mode ? sum_uid : y_uid);
    operations.push_back(
        pointwise(CUDNN_POINTWISE_ADD, last, sum)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, describe(problem, problem.bias, bias_uid))
            .finalize("describing a bias"));
    last = sum;
  }
  if (mode) {
    operations.push_back(
        pointwise(*mode, last, output(y_uid)).finalize("describing an activation"));
  }
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle)
      .finalize("building an operation graph");
}

Plan::Plan(cudnnHandle_t handle, const Descriptor& configuration)
    : handle_(handle), plan_(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
  plan_.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle)
      .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
  try {
    plan_.finalize("building a plan");
  } catch (const pb::Error& error) {
    // Engines refuse with many statuses, as when compiling fails, and another may yet work.
    throw error.status() == PB_FAILED ? pb::Error(error.what(), PB_UNSUPPORTED) : error;
  }
}

uint64_t Plan::workspace_bytes() const {
  return static_cast<uint64_t>(plan_.value<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
}

void Plan::queue(const Addresses& addresses) const {
  std::map<int64_t, void*> operands{
      {x_uid, addresses.x}, {w_uid, addresses.w}, {y_uid, addresses.y}};
  if (addresses.bias != nullptr) {
    operands[bias_uid] = addresses.bias;
  }
  queue(operands, addresses.workspace);
}

void Plan::queue(const std::map<int64_t, void*>& operands, void* workspace) const {
  std::vector<int64_t> uids;
  std::vector<void*> pointers;
  for (const auto& [uid, pointer] : operands) {
    uids.push_back(uid);
    pointers.push_back(pointer);
  }
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, uids)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
      .finalize("binding a plan's operands");
  check(cudnnBackendExecute(handle_, plan_.raw(), pack.raw()), "running a plan");
}

}  // namespace gpu::cudnn
